//! Finds the processes of a supervisor that died together with its keepers.
//!
//! They all inherit a mark from the fork server: a soft `RLIMIT_LOCKS`, which Linux has not
//! enforced since 2.4. Unlike a session or a variable it survives `setsid` and `env -i`, and unlike
//! a list of pids it costs a run nothing and cannot be out of date.

use std::io;
use std::time::{Duration, Instant};

use brood_child_host::os::processes::listed;
use brood_protocol::api::SupervisorId;
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, getrlimit, pidfd_open, pidfd_send_signal, prlimit,
};

/// Keepers that are still alive finish their own cleaning within this.
const GRACE: Duration = Duration::from_millis(700);
/// A process that outlasts SIGKILL for so long is stuck in the kernel, and can do nothing more.
const PATIENCE: Duration = Duration::from_millis(1500);
const INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessTag(u64);

impl ProcessTag {
    pub fn of(supervisor: &SupervisorId) -> Self {
        let mix = |number: u64, byte| number.wrapping_mul(131).wrapping_add(u64::from(byte));
        // Far above any limit that someone would set, and below the one that means none.
        Self(supervisor.as_str().bytes().fold(0, mix) % (1 << 62) + (1 << 62))
    }

    pub(super) fn put_on(self, pid: u32) -> io::Result<()> {
        let limit = Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) };
        Ok(prlimit(Pid::from_raw(pid.cast_signed()), Resource::Locks, limit).map(drop)?)
    }

    /// Blocks until no process has any of these marks.
    pub fn stop_all(tags: &[Self]) {
        let began = Instant::now();
        let mut signals = &[Signal::TERM, Signal::CONT][..];
        while !tags.is_empty() && signal_all(tags, signals) && began.elapsed() < PATIENCE {
            signals = if began.elapsed() < GRACE { &[] } else { &[Signal::KILL] };
            std::thread::sleep(INTERVAL);
        }
    }

    /// A zombie has its limits still, but no memory.
    fn on(pid: Pid) -> Option<Self> {
        let read =
            |file| std::fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_pid())).ok();
        let limits = read("limits")?;
        let locks = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
        let soft = locks.split_whitespace().next()?.parse().ok()?;
        (!read("statm")?.starts_with("0 ")).then_some(Self(soft))
    }
}

/// Says whether any process has one of these marks.
fn signal_all(tags: &[ProcessTag], signals: &[Signal]) -> bool {
    let is_tagged = |pid| ProcessTag::on(pid).is_some_and(|tag| tags.contains(&tag));
    let tagged =
        listed().filter_map(|it| Pid::from_raw(it.pid.as_raw())).filter(|&it| is_tagged(it));
    let mut found = false;
    for pid in tagged {
        // Checked again with the process held, since its pid could have gone to another.
        if let Ok(process) = pidfd_open(pid, PidfdFlags::empty())
            && is_tagged(pid)
        {
            found = true;
            for &signal in signals {
                pidfd_send_signal(&process, signal).ok();
            }
        }
    }
    found
}
