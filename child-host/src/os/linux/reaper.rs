//! Waits for a process's descendants, and stops them all.
//!
//! The process is a subreaper, so one that detaches by `setsid` or a double fork is still below it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use brood_protocol::keeper::Exit;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid};

use super::processes::Table;
use super::sys;

pub const GRACE: Duration = Duration::from_millis(500);

/// How often to look again for processes that were forked while the last ones were killed.
const KILL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Reaper {
    signals: SignalFd,
}

impl Reaper {
    pub fn new() -> io::Result<Self> {
        prctl::set_child_subreaper(true)?;
        sys::reap_automatically(false)?;
        let watched = Signal::SIGCHLD | Signal::SIGTERM | Signal::SIGINT | Signal::SIGHUP;
        watched.thread_block()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self { signals: SignalFd::with_flags(&watched, flags)? })
    }

    /// Waits for a child's end, a readable source or the deadline, and says which sources are
    /// readable. `None` means that this process was told to stop.
    pub fn wait<const N: usize>(
        &self,
        sources: [BorrowedFd<'_>; N],
        deadline: Option<Instant>,
    ) -> Option<[bool; N]> {
        let all = sources.into_iter().chain([self.signals.as_fd()]);
        let mut all: Vec<_> = all.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
            // Rounded up, since `poll` counts whole milliseconds.
            let left = deadline.saturating_duration_since(Instant::now());
            (left + Duration::from_millis(1)).try_into().unwrap_or(PollTimeout::MAX)
        });
        let failed = poll(&mut all, timeout).is_err_and(|errno| errno != Errno::EINTR);
        let readable = std::array::from_fn(|index| all[index].any() != Some(false));
        (!self.told_to_stop() && !failed).then_some(readable)
    }

    /// Waits until `payload` ends, which gives its exit, or until `stop` is readable.
    pub fn watch(&self, payload: Pid, stop: BorrowedFd<'_>) -> Option<Exit> {
        while self.wait([stop], None)? == [false] {
            if let Some((_, exit)) = self.reaped().find(|&(pid, _)| pid == payload) {
                return Some(exit);
            }
        }
        None
    }

    /// Reaps the children that have ended.
    pub fn reaped(&self) -> impl Iterator<Item = (Pid, Exit)> {
        std::iter::from_fn(|| sys::reap_one().ok().flatten())
    }

    /// Sends SIGTERM to everything below this process, and after [`GRACE`] kills what is left.
    pub fn stop_all(&self) {
        // Most runs leave nothing, and so never pay for reading the process table.
        if self.has_children() {
            let table = Table::read();
            table.signal_below(getpid(), &[], Signal::SIGTERM);
            // A stopped process acts on nothing but SIGKILL.
            table.signal_below(getpid(), &[], Signal::SIGCONT);
            self.wait_for_children(GRACE);
            self.kill_all();
        }
    }

    /// Sends SIGKILL to everything below this process, until nothing is left.
    pub fn kill_all(&self) {
        while self.has_children() {
            Table::read().signal_below(getpid(), &[], Signal::SIGKILL);
            self.wait_for_children(KILL_INTERVAL);
        }
    }

    pub fn wait_for_children(&self, patience: Duration) {
        let deadline = Instant::now() + patience;
        while self.has_children() && Instant::now() < deadline {
            self.wait([], Some(deadline));
        }
    }

    /// Reaps the children that have ended, and says whether any is left.
    fn has_children(&self) -> bool {
        loop {
            match sys::reap_one() {
                Ok(Some(_)) => {}
                left => return left != Err(Errno::ECHILD),
            }
        }
    }

    /// Takes the pending signals, and says whether any was more than a child's end.
    fn told_to_stop(&self) -> bool {
        let pending = std::iter::from_fn(|| self.signals.read_signal().ok().flatten());
        pending.filter(|signal| signal.ssi_signo != Signal::SIGCHLD as u32).count() > 0
    }
}
