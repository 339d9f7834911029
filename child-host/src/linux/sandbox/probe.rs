//! Finds out how a shell is confined on this machine, by making its sandbox.

use std::io;
use std::os::unix::net::UnixStream;

use brood_protocol::keeper::RunOrders;
use nix::sys::signal::{SigmaskHow, Signal};
use nix::sys::wait::wait;

use super::{Isolation, Made, Sandbox};
use crate::linux::landlock::Landlock;
use crate::linux::scratch::Scratch;

pub struct Support {
    pub landlock_abi: u8,
    /// Or why there are none.
    pub namespaces: Result<(), String>,
    /// Landlock itself covers these.
    pub signals: bool,
    pub unix_sockets: bool,
    /// False where another program already answers for this one's system calls.
    pub broker: bool,
}

/// Fails as a run with these orders would. The process must have one thread and no children.
pub fn probe(orders: &RunOrders) -> io::Result<Support> {
    // No keeper would clean up after it, so a signal waits until it has.
    let stops = Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP;
    let before = stops.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let support = probe_in_scratch(orders);
    before.thread_set_mask()?;
    support
}

fn probe_in_scratch(orders: &RunOrders) -> io::Result<Support> {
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
