//! Tells a model when the sandbox may be why a command failed, and what would allow it.
//!
//! The kernel refuses with ordinary errors, so all there is to go by is what the command printed.

use std::fmt;

use brood_protocol::refusal::Refusal;
use brood_protocol::snapshot::{Confinement, Network};

const DENIED: &[&str] = &["permission denied", "read-only file system", "eacces", "erofs"];
const OFFLINE: &[&str] = &[
    "network is unreachable",
    "name resolution",
    "resolve host",
    "connection refused",
    "couldn't connect",
    "could not connect",
    "failed to connect",
    "eai_again",
    "enetunreach",
    "econnrefused",
];
const CARGO_OFFLINE: &[&str] = &["--offline was specified", "offline mode"];
const SOCKET: &[&str] = &[".sock", "unix://", "af_unix", "connect to bus", "connecting to agent"];
const STASH_FAILED: &[&str] = &["Cannot save the current status", "could not write index"];

/// A command that succeeded may have quoted anything, but can end with a step that failed.
const LAST_LINES: usize = 3;

pub struct Hint {
    cause: &'static str,
    /// The settings that would allow the command.
    pub refusals: &'static [Refusal],
}

impl fmt::Display for Hint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.cause)?;
        self.refusals.iter().try_for_each(|refusal| write!(formatter, ". {}", refusal.advice()))
    }
}

pub fn explain(output: &str, succeeded: bool, confinement: &Confinement) -> Vec<Hint> {
    if confinement.unsandboxed {
        return Vec::new();
    }
    if let Some(cause) = about_git(output, confinement) {
        return vec![Hint { cause, refusals: &[] }];
    }
    let lines = output.lines().rev().take(if succeeded { LAST_LINES } else { usize::MAX });
    let output = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|it| output.contains(it));
    let mut hints = Vec::new();
    if says(OFFLINE) && confinement.network != Network::On {
        let by_role = confinement.read_only || confinement.network == Network::Forbidden;
        let refusals = if by_role { &[Refusal::RoleNetwork] } else { &[Refusal::Network] };
        let cause = match confinement.may_be_online() {
            true => "This shell reaches hosts only through $https_proxy, and has no DNS",
            false => "This shell has no network",
        };
        hints.push(Hint { cause, refusals });
    } else if says(CARGO_OFFLINE) && confinement.hosts.may_grow && !confinement.is_online() {
        let cause = "cargo starts offline here, to keep the user's builds. To download crates, run \
            it with CARGO_NET_OFFLINE=false CARGO_HOME=$TMPDIR/cargo-home";
        hints.push(Hint { cause, refusals: &[] });
    }
    if says(SOCKET) && (says(DENIED) || says(OFFLINE) || !succeeded) {
        hints
            .push(Hint { cause: "The machine's sockets are closed", refusals: &[Refusal::Socket] });
    } else if says(DENIED) && confinement.builds_in_place() {
        let cause = "This run can write only in $TMPDIR and below the directory that commands start \
            in, which may be a copy of the project, so use relative paths";
        hints.push(Hint { cause, refusals: &[Refusal::Read] });
    } else if says(DENIED) && confinement.read_only {
        let cause = "This run is read-only, and can write only in $TMPDIR. To build or test, \
            copy the project there";
        hints.push(Hint { cause, refusals: &[Refusal::Read] });
    } else if says(DENIED) {
        let cause = "This shell is confined to its workspace and $TMPDIR, and cannot change git's \
            or agents' config";
        hints.push(Hint { cause, refusals: &[Refusal::Read, Refusal::Write] });
    }
    hints
}

/// git may print these anywhere in its output, go on, and succeed.
fn about_git(output: &str, confinement: &Confinement) -> Option<&'static str> {
    let refused = |what: &str| {
        let is_refusal =
            |line: &&str| line.contains("Read-only file system") || line.contains("busy");
        !confinement.read_only && output.lines().filter(is_refusal).any(|line| line.contains(what))
    };
    let is_linked = confinement.git.as_ref().is_some_and(|git| git.own != git.common);
    let is_stash = refused("stash")
        || refused("index.lock")
        || STASH_FAILED.iter().any(|it| output.contains(it));
    if refused("could not write config file") {
        Some(
            "The sandbox refused that change to git's config, which is as it was. Pass the setting \
             with `git -c`, or give a URL in place of a remote's name",
        )
    } else if is_linked && is_stash {
        Some(
            "The sandbox refused that, since all worktrees share the user's stash. To put work \
             aside, commit it, or use `git stash create` and `git stash apply ID`",
        )
    } else if refused(".git/worktrees/") {
        Some(
            "The sandbox refused to change a worktree that this run did not add, and left it as it was",
        )
    } else if refused("unable to unlink") {
        Some(
            "The sandbox refused to let git replace the files named above, so they are out of date \
             and show as modified. Leave them out of every commit, and say so in your report",
        )
    } else {
        None
    }
}
