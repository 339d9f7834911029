//! Finds out how a shell is confined on this machine, by making its sandbox.

use std::io;
use std::os::unix::net::UnixStream;

use brood_protocol::keeper::{RunOrders, Support};
use nix::sys::wait::wait;

use super::{Isolation, Made, Sandbox};
use crate::linux::landlock::Landlock;
use crate::linux::scratch::Scratch;

/// Fails as a run with these orders would. A keeper does this, and has no other children.
pub fn probe(orders: &RunOrders) -> io::Result<Support> {
    let _scratch = Scratch::create(&orders.confinement.scratch)?;
    let (_alarms, alarm) = UnixStream::pair()?;
    let support = examine(Sandbox::new(orders, alarm.into()));
    while wait().is_ok() {}
    support
}

fn examine(mut sandbox: Sandbox) -> io::Result<Support> {
    sandbox.make()?;
    let namespaces = match sandbox.attempt(Isolation::Namespaces)?.0 {
        Made::Ready { .. } => Ok(()),
        Made::NoNamespaces(why) | Made::Failed(why) => Err(why),
    };
    let landlock = Landlock::available(sandbox.orders.max_landlock_abi);
    Ok(Support {
        landlock_abi: landlock.0,
        namespaces,
        signals: landlock.covers_signals(),
        unix_sockets: landlock.covers_unix_sockets(),
        broker: matches!(sandbox.attempt(Isolation::Broker)?.0, Made::Ready { brokered: true }),
    })
}
