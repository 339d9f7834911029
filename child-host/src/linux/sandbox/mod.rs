//! The shell sandbox, which a keeper makes for a run's first command, and again if it has died.

mod commands;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use brood_protocol::keeper::RunOrders;

use super::sys;

/// The keeper's handle. Dropping it ends the sandbox.
pub struct Sandbox<'a> {
    orders: &'a RunOrders,
    requests: Option<OwnedFd>,
}

impl<'a> Sandbox<'a> {
    pub fn new(orders: &'a RunOrders) -> Self {
        Self { orders, requests: None }
    }

    /// Starts the command that these descriptors stand for, or answers why it cannot.
    pub fn start(&mut self, command: Vec<OwnedFd>) {
        let send = |requests: &OwnedFd| sys::send_descriptors(requests.as_fd(), &command);
        if self.requests.as_ref().is_none_or(|requests| send(requests).is_err())
            && let Err(error) = self.make().and_then(|made| send(self.requests.insert(made)))
        {
            commands::refuse(command, &error);
        }
    }

    fn make(&self) -> io::Result<OwnedFd> {
        let (ours, theirs) = sys::packet_pair()?;
        sys::fork(vec![theirs], |requests| {
            commands::serve(&requests[0], self.orders).is_err().into()
        })?;
        Ok(ours)
    }
}
