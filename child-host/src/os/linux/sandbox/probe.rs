//! Finds out how a shell is confined on this machine, by making its sandbox.

use std::io;
use std::os::unix::net::UnixStream;

use brood_protocol::keeper::{SandboxSpec, Support};
use nix::sys::wait::wait;

use super::{Isolation, Made, Sandbox};
use crate::os::linux::landlock::Landlock;
use crate::os::linux::scratch::Scratch;

/// Fails as a run in such a sandbox would. A keeper does this, and has no other children.
pub fn probe(spec: &SandboxSpec) -> io::Result<Support> {
    let _scratch = Scratch::create(&spec.confinement.scratch)?;
    let (_alarms, alarm) = UnixStream::pair()?;
    let support = examine(Sandbox::new(spec, alarm.into(), None));
    while wait().is_ok() {}
    support
}

fn examine(mut sandbox: Sandbox) -> io::Result<Support> {
    sandbox.make()?;
    let namespaces = match sandbox.attempt(Isolation::Namespaces)?.0 {
        Made::Ready { .. } => Ok(()),
        Made::NoNamespaces(why) | Made::Failed(why) => Err(why),
    };
    let landlock = Landlock::available(sandbox.spec.max_landlock_abi);
    Ok(Support {
        landlock_abi: landlock.0,
        namespaces,
        signals: landlock.covers_signals(),
        unix_sockets: landlock.covers_unix_sockets(),
        has_handler: matches!(
            sandbox.attempt(Isolation::Handler)?.0,
            Made::Ready { has_handler: true }
        ),
    })
}
