//! Finds the processes of a supervisor that died together with its keepers.
//!
//! They all inherit a mark from the fork server: a soft `RLIMIT_LOCKS`, which Linux has not
//! enforced since 2.4. Unlike a session or a variable it survives `setsid` and `env -i`, and unlike
//! a list of pids it costs a run nothing and cannot be out of date.

use std::io;
use std::time::{Duration, Instant};

use brood_child_host::linux::processes::listed;
use brood_protocol::api::SupervisorId;
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, getrlimit, pidfd_open, pidfd_send_signal, prlimit,
};

/// Keepers that are still alive finish their own cleaning within this.
const GRACE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub struct Mark(u64);

impl Mark {
    pub fn of(supervisor: &SupervisorId) -> Self {
        let mix = |number: u64, byte| number.wrapping_mul(131).wrapping_add(u64::from(byte));
        // Far above any limit that someone would set, and below the one that means none.
        Self(supervisor.as_str().bytes().fold(0, mix) % (1 << 62) + (1 << 62))
    }

    pub(super) fn put_on(self, pid: u32) -> io::Result<()> {
        let limit = Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) };
        Ok(prlimit(Pid::from_raw(pid.cast_signed()), Resource::Locks, limit).map(drop)?)
    }

    /// Blocks until no process has this mark.
    pub fn stop_all(self) {
        let began = Instant::now();
        let mut signals = &[Signal::TERM, Signal::CONT][..];
        while self.signal_all(signals) && began.elapsed() < PATIENCE {
            signals = if began.elapsed() < GRACE { &[] } else { &[Signal::KILL] };
            std::thread::sleep(INTERVAL);
        }
    }

    /// Says whether there were any.
    fn signal_all(self, signals: &[Signal]) -> bool {
        let marked =
            listed().filter_map(|it| Pid::from_raw(it.pid.as_raw())).filter(|&pid| self.is_on(pid));
        // Checked again with the process held, since its pid could have gone to another.
        let held = marked.filter_map(|pid| {
            pidfd_open(pid, PidfdFlags::empty()).ok().filter(|_| self.is_on(pid))
        });
        held.inspect(|process| {
            signals.iter().for_each(|&signal| _ = pidfd_send_signal(process, signal))
        })
        .count()
            > 0
    }

    /// A zombie has its limits still, but no memory.
    fn is_on(self, pid: Pid) -> bool {
        let read = |file| {
            std::fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_pid()))
                .unwrap_or_default()
        };
        let limits = read("limits");
        let locks = limits
            .lines()
            .find_map(|line| line.strip_prefix("Max file locks")?.split_whitespace().next());
        locks.and_then(|soft| soft.parse().ok()) == Some(self.0) && !read("statm").starts_with("0 ")
    }
}
