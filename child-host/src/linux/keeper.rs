//! A keeper starts one payload and outlives everything that the payload starts.
//!
//! It is a subreaper, so a process that detaches by `setsid` or a double fork is still below it.
//! When the payload ends or the supervisor closes its socket, it stops in this order:
//!
//! 1. SIGTERM to everything below it. A child host has nothing to save, and gets SIGKILL.
//! 2. After [`GRACE`], SIGKILL to what is left, until it has no children.
//! 3. It removes the run's scratch directory, and exits.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::time::{Duration, Instant};

use brood_protocol::keeper::{CommandOrders, Exit, Orders, Report, RunOrders};
use brood_protocol::link::{read_frame, write_frame};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getpid, setsid};

use super::processes::Table;
use super::{child, sys};

const GRACE: Duration = Duration::from_millis(500);

/// How often to look again for processes that were forked while the last ones were killed.
const KILL_INTERVAL: Duration = Duration::from_millis(10);

/// A keeper's whole life. The first descriptor is its socket, and the rest are the payload's.
pub fn keep(mut descriptors: Vec<OwnedFd>) -> i32 {
    let control = UnixStream::from(descriptors.remove(0));
    // The supervisor may be gone, which changes nothing about what has to be done.
    let report = |report| drop(write_frame(&control, &report));

    report(Report::Keeping { pid: process::id() });
    let kept = Keeper::new(&control).and_then(|keeper| {
        match read_frame(&control).map_err(io::Error::other)? {
            Orders::Run(orders) => keeper.keep_run(&orders, descriptors),
            Orders::Command(orders) => keeper.keep_command(orders, descriptors),
        }
    });
    if let Err(error) = &kept {
        report(Report::Failed(error.to_string()));
    }
    report(Report::Clean);
    kept.is_err().into()
}

struct Keeper<'a> {
    control: &'a UnixStream,
    signals: SignalFd,
}

impl<'a> Keeper<'a> {
    fn new(control: &'a UnixStream) -> io::Result<Self> {
        setsid()?;
        prctl::set_name(c"brood-keeper")?;
        prctl::set_child_subreaper(true)?;
        sys::reap_automatically(false)?;
        let watched = Signal::SIGCHLD | Signal::SIGTERM | Signal::SIGINT | Signal::SIGHUP;
        watched.thread_block()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self { control, signals: SignalFd::with_flags(&watched, flags)? })
    }

    fn keep_run(&self, orders: &RunOrders, link: Vec<OwnedFd>) -> io::Result<()> {
        let scratch = &orders.confinement.scratch;
        DirBuilder::new().mode(0o700).create(scratch).map_err(|error| {
            io::Error::other(format!("cannot create {}: {error}", scratch.display()))
        })?;
        let keeper = getpid();
        let kept = sys::fork(link, |link| child::host(keeper, link)).map(|host| {
            if self.watch(host).is_none() {
                kill(host, Signal::SIGKILL).ok();
                waitpid(host, None).ok();
            }
            self.stop_all();
        });
        fs::remove_dir_all(scratch).ok();
        kept
    }

    fn keep_command(&self, orders: CommandOrders, stdio: Vec<OwnedFd>) -> io::Result<()> {
        let [stdin, stdout, stderr] = stdio.try_into().map_err(|_| Errno::EBADF)?;
        let mut command = Command::new(orders.program);
        let payload = sys::die_with_parent(&mut command)
            .args(orders.args)
            .current_dir(orders.cwd)
            .envs(orders.environment.0)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0)
            .spawn()?;
        self.watch(Pid::from_raw(payload.id().cast_signed()));
        self.stop_all();
        Ok(())
    }

    /// Waits until the payload ends, which gives its exit, or until it is time to stop.
    fn watch(&self, payload: Pid) -> Option<Exit> {
        write_frame(self.control, &Report::Started { pid: payload.as_raw().cast_unsigned() }).ok();
        loop {
            let mut sources = [self.control.as_fd(), self.signals.as_fd()].map(readable);
            if matches!(poll(&mut sources, PollTimeout::NONE), Err(errno) if errno != Errno::EINTR)
                || sources[0].any() != Some(false)
                || self.told_to_stop()
            {
                return None;
            }
            if let Some((_, exit)) = reaped().find(|&(pid, _)| pid == payload) {
                write_frame(self.control, &Report::Exited(exit)).ok();
                return Some(exit);
            }
        }
    }

    /// Takes the pending signals, and says whether any was more than a child's end.
    fn told_to_stop(&self) -> bool {
        let pending = std::iter::from_fn(|| self.signals.read_signal().ok().flatten());
        pending.filter(|signal| signal.ssi_signo != Signal::SIGCHLD as u32).count() > 0
    }

    fn stop_all(&self) {
        let (mut signal, mut patience) = (Signal::SIGTERM, GRACE);
        // Most runs leave nothing, and so never pay for reading the process table.
        while has_children() {
            Table::read().signal_below(getpid(), &[], signal);
            self.wait_for_children(patience);
            (signal, patience) = (Signal::SIGKILL, KILL_INTERVAL);
        }
    }

    fn wait_for_children(&self, patience: Duration) {
        let deadline = Instant::now() + patience;
        while has_children()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            // Rounded up, since `poll` counts whole milliseconds.
            let timeout = PollTimeout::try_from(left + Duration::from_millis(1));
            poll(&mut [readable(self.signals.as_fd())], timeout.unwrap_or(PollTimeout::MAX)).ok();
            self.told_to_stop();
        }
    }
}

fn readable(descriptor: BorrowedFd<'_>) -> PollFd<'_> {
    PollFd::new(descriptor, PollFlags::POLLIN)
}

/// Reaps the children that have ended.
fn reaped() -> impl Iterator<Item = (Pid, Exit)> {
    std::iter::from_fn(|| sys::reap_one().ok().flatten())
}

/// Reaps the children that have ended, and says whether any is left.
fn has_children() -> bool {
    reaped().for_each(drop);
    sys::reap_one() != Err(Errno::ECHILD)
}
