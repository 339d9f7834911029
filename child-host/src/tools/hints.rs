//! Tells a model when the sandbox may be why a command failed, and what would allow it.
//!
//! The kernel refuses with ordinary errors, so all there is to go by is what the command printed.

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

pub fn explain(output: &str, succeeded: bool, confinement: &Confinement) -> Vec<String> {
    // git says this, goes on, and succeeds.
    let is_stale = |line: &str| {
        line.contains("unable to unlink")
            && (line.contains("Read-only file system") || line.contains("busy"))
    };
    if !confinement.read_only && output.lines().any(is_stale) {
        return vec![
            "git could not replace the protected files named above, so they are out of date and show as \
             modified. Leave them out of every commit, amend any commit that took them in, and say so in your report"
                .into(),
        ];
    }
    let lines = output.lines().rev().take(if succeeded { LAST_LINES } else { usize::MAX });
    let output = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let says =
        |signs: &[&str]| !confinement.unsandboxed && signs.iter().any(|it| output.contains(it));
    let mut hints = Vec::new();
    if says(OFFLINE) && confinement.network != Network::On {
        let by_role = confinement.read_only || confinement.network == Network::Forbidden;
        let refusal = if by_role { Refusal::RoleNetwork } else { Refusal::Network };
        hints.push(format!("This shell has no network. {}", refusal.advice()));
    }
    if says(&["packed-refs.lock"]) && confinement.git.is_some() {
        hints
            .push("In this worktree git can commit despite that error, but not delete refs, so `git status` may go on naming a cherry-pick or a revert that is over".into());
    } else if says(SOCKET) && (says(DENIED) || says(OFFLINE) || !succeeded) {
        hints.push(format!("The machine's sockets are closed. {}", Refusal::Socket.advice()));
    } else if says(DENIED) {
        let read = Refusal::Read.advice();
        hints.push(if confinement.read_only {
            format!("This run is read-only, and can write only in $TMPDIR. {read}")
        } else {
            format!(
                "This shell is confined to its workspace and $TMPDIR, and cannot change git's or \
                 agents' config. {read}. {}",
                Refusal::Write.advice()
            )
        });
    }
    hints
}
