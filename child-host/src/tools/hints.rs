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
const SOCKET: &[&str] = &[".sock", "unix://", "af_unix", "connect to bus", "connecting to agent"];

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
    // git says this, goes on, and succeeds.
    let is_stale = |line: &str| {
        line.contains("unable to unlink")
            && (line.contains("Read-only file system") || line.contains("busy"))
    };
    if !confinement.read_only && output.lines().any(is_stale) {
        let cause = "git could not replace the protected files named above, so they are out of date \
            and show as modified. Leave them out of every commit, amend any commit that took them \
            in, and say so in your report";
        return vec![Hint { cause, refusals: &[] }];
    }
    let lines = output.lines().rev().take(if succeeded { LAST_LINES } else { usize::MAX });
    let output = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let says =
        |signs: &[&str]| !confinement.unsandboxed && signs.iter().any(|it| output.contains(it));
    let mut hints = Vec::new();
    if says(OFFLINE) && confinement.network != Network::On {
        let by_role = confinement.read_only || confinement.network == Network::Forbidden;
        let refusals = if by_role { &[Refusal::RoleNetwork] } else { &[Refusal::Network] };
        hints.push(Hint { cause: "This shell has no network", refusals });
    }
    if says(&["packed-refs.lock"]) && confinement.git.is_some() {
        let cause = "In this worktree git can commit despite that error, but not delete refs, so \
            `git status` may go on naming a cherry-pick or a revert that is over";
        hints.push(Hint { cause, refusals: &[] });
    } else if says(SOCKET) && (says(DENIED) || says(OFFLINE) || !succeeded) {
        hints
            .push(Hint { cause: "The machine's sockets are closed", refusals: &[Refusal::Socket] });
    } else if says(DENIED) && confinement.read_only {
        let cause = "This run is read-only, and can write only in $TMPDIR";
        hints.push(Hint { cause, refusals: &[Refusal::Read] });
    } else if says(DENIED) {
        let cause = "This shell is confined to its workspace and $TMPDIR, and cannot change git's \
            or agents' config";
        hints.push(Hint { cause, refusals: &[Refusal::Read, Refusal::Write] });
    }
    hints
}
