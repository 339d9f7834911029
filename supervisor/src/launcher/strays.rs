//! Cleans up after a keeper that was killed.
//!
//! The supervisor is a subreaper, so what such a keeper leaves becomes the supervisor's children.

use std::sync::Arc;
use std::time::Duration;

use brood_child_host::os::processes::Table;
use dashmap::DashSet;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpid, getsid};

const KILL_INTERVAL: Duration = Duration::from_millis(2);

/// The processes that are meant to be there: the fork server and the live keepers.
#[derive(Default)]
pub struct KnownPids(DashSet<Pid>);

/// A place in the [`KnownPids`], given up on drop.
pub struct KnownPid {
    pid: Pid,
    known: Arc<KnownPids>,
}

impl KnownPids {
    pub fn enrol(self: &Arc<Self>, pid: Pid) -> KnownPid {
        self.0.insert(pid);
        KnownPid { pid, known: Arc::clone(self) }
    }

    /// Returns when no stray is left.
    pub async fn kill_strays(self: Arc<Self>) {
        while let Ok(table) = tokio::task::spawn_blocking(Table::read).await {
            // The shell that started brood may have left it children, such as a `tee`. Those are in
            // its session, which nothing below a keeper can be.
            let (spared, strays): (Vec<Pid>, Vec<Pid>) = (table.children(getpid()).iter())
                .map(|child| child.pid)
                .partition(|&pid| self.0.contains(&pid) || getsid(Some(pid)) == getsid(None));
            if strays.is_empty() {
                return;
            }
            table.signal_below(getpid(), &spared, Signal::SIGKILL);
            tokio::time::sleep(KILL_INTERVAL).await;
            strays.into_iter().for_each(reap);
        }
    }
}

impl KnownPid {
    pub fn get(&self) -> Pid {
        self.pid
    }

    pub fn known(&self) -> Arc<KnownPids> {
        Arc::clone(&self.known)
    }
}

impl Drop for KnownPid {
    fn drop(&mut self) {
        self.known.0.remove(&self.pid);
    }
}

/// Reaps a process if it has ended and is the supervisor's child.
pub fn reap(pid: Pid) {
    waitpid(pid, Some(WaitPidFlag::WNOHANG)).ok();
}
