//! Watches processes by descriptor, so that a reused pid cannot pass for one.

use std::fmt;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use brood_child_host::os::processes::Table;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{PidfdFlags, pidfd_open};

use super::PATIENCE;

/// Some processes, as they were at one moment.
pub struct Processes(Vec<Watched>);

struct Watched {
    pid: u32,
    name: String,
    descriptor: OwnedFd,
}

impl Processes {
    /// A process and everything below it.
    pub fn from(root: u32) -> Self {
        let below = Table::read().below(Pid::from_raw(root.cast_signed()), &[]);
        let watch = |pid: i32| {
            let descriptor =
                pidfd_open(rustix::process::Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
            let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim().into();
            Some(Watched { pid: pid.cast_unsigned(), name, descriptor })
        };
        Self(
            [root.cast_signed()]
                .into_iter()
                .chain(below.iter().map(|it| it.pid.as_raw()))
                .filter_map(watch)
                .collect(),
        )
    }

    /// The pids of those with this name that are still alive.
    pub fn named(&self, name: &str) -> Vec<u32> {
        self.where_name(|it| it == name)
    }

    pub fn where_name(&self, fits: impl Fn(&str) -> bool) -> Vec<u32> {
        self.alive().filter(|process| fits(&process.name)).map(|process| process.pid).collect()
    }

    /// Checks that they have all ended already.
    #[track_caller]
    pub fn assert_gone(&self) {
        assert!(self.end_within(Duration::ZERO), "still there: {self:?}");
    }

    /// Waits until they have all ended.
    #[track_caller]
    pub fn assert_ending(&self) {
        assert!(self.end_within(PATIENCE), "still there: {self:?}");
    }

    pub(super) fn end_within(&self, patience: Duration) -> bool {
        self.0.iter().all(|process| is_readable(&process.descriptor, patience))
    }

    fn alive(&self) -> impl Iterator<Item = &Watched> {
        self.0.iter().filter(|process| !is_readable(&process.descriptor, Duration::ZERO))
    }
}

impl fmt::Debug for Processes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_map()
            .entries(self.alive().map(|process| (process.pid, &process.name)))
            .finish()
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

pub fn is_readable(source: &impl AsFd, patience: Duration) -> bool {
    let patience = patience.try_into().unwrap();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&patience)))
        .unwrap()
        > 0
}
