//! Has a keeper try the sandbox. This process may have threads, and so cannot fork one itself.
//!
//! No supervisor is started for it, since the doctor must work where one cannot start.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use brood_child_host::os::fork_server;
use brood_protocol::keeper::{Orders, Report, SandboxSpec, Support};
use brood_protocol::link::{read_frame, write_frame};
use nix::sys::signal::{SigmaskHow, Signal};

/// Fails as a run with these orders would.
pub fn probe(orders: SandboxSpec) -> io::Result<Support> {
    // A signal waits until the keeper has cleaned up, so that nothing outlasts the command.
    let stops = Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP;
    let before = stops.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let support = fork_server::start().and_then(|(mut server, requests)| {
        let support = UnixStream::pair().and_then(|(control, theirs)| {
            fork_server::request_keeper(requests.as_fd(), &[theirs.into()])?;
            ask(&control, orders)
        });
        drop(requests);
        server.wait()?;
        support
    });
    before.thread_set_mask()?;
    support
}

/// Returns once the keeper has exited.
fn ask(keeper: &UnixStream, orders: SandboxSpec) -> io::Result<Support> {
    write_frame(keeper, &Orders::Probe(Box::new(orders))).map_err(io::Error::other)?;
    let mut outcome = Err(io::Error::other("its keeper was killed"));
    while let Ok(report) = read_frame(keeper) {
        match report {
            Report::Probed(support) => outcome = Ok(support),
            Report::Failed(reason) => outcome = Err(io::Error::other(reason)),
            _ => {}
        }
    }
    outcome
}
