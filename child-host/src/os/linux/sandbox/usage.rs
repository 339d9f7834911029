//! Measures a run's commands against its limits, for as long as any exists.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use brood_protocol::keeper::{Excess, SandboxSpec};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::sys::sysinfo::sysinfo;
use nix::unistd::{Pid, getpgid, getpgrp, getpid, setpgid, setsid};

use super::memory::Memory;
use super::{Isolation, Measured, sys};
use crate::os::linux::processes::{self, Listed, Process, Table};

const INTERVAL: Duration = Duration::from_millis(100);

/// More new processes than this between two looks may be a fork bomb.
const SURGE: usize = 64;

/// How many more threads a run may have than processes.
const SPARE_THREADS: u64 = 8192;

/// A smaller change in memory is not reported.
const MEMORY_STEP: u64 = 1 << 20;

/// Writing to a page that was shared takes memory, and does not show in the quick figure.
const LOOKS_PER_WEIGHING: u32 = 10;

const NICENESS: i32 = 10;

pub fn max_memory(spec: &SandboxSpec) -> u64 {
    spec.max_memory.unwrap_or_else(|| sysinfo().map_or(u64::MAX, |it| it.ram_total() / 2))
}

/// Holds this process and its children back, so that they cannot outrun or starve the warden.
pub fn restrain(spec: &SandboxSpec, isolation: Isolation) -> io::Result<()> {
    if isolation == Isolation::Handler {
        // In a shared session, a command could join another run's process group and signal it.
        setsid()?;
        // The kernel takes ten of these a second from all ordinary users.
        fs::write("/proc/self/autogroup", NICENESS.to_string()).ok();
    } else {
        setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    }
    sys::lower_priority(NICENESS);
    // If memory runs out between two looks, the kernel should take a command and not brood.
    fs::write("/proc/self/oom_score_adj", "500").ok();
    // This counts threads, and without namespaces all the user's. Root is exempt.
    let others = sysinfo().map_or(0, |it| it.process_count());
    let most = u64::from(others) + u64::from(spec.max_processes) + 2 * SPARE_THREADS;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NPROC)?;
    Ok(setrlimit(Resource::RLIMIT_NPROC, soft.min(most), hard.min(most))?)
}

pub struct Usage<'a> {
    spec: &'a SandboxSpec,
    /// `/proc` and the temporary directories are the run's own.
    has_namespaces: bool,
    next_look: Option<Instant>,
    /// A process never moves from one of these to the other, and so is placed once.
    own: HashSet<Listed>,
    strangers: HashSet<Listed>,
    weighed: Weighed,
}

/// The last time that memory was measured exactly.
#[derive(Default)]
struct Weighed {
    /// The quick figure at that time.
    at_most: u64,
    looks_ago: u32,
    /// The last figure that the keeper was told.
    reported: u64,
}

impl<'a> Usage<'a> {
    pub fn new(spec: &'a SandboxSpec, has_namespaces: bool) -> Self {
        Self {
            spec,
            has_namespaces,
            next_look: None,
            own: HashSet::new(),
            strangers: HashSet::new(),
            weighed: Weighed::default(),
        }
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.next_look
    }

    /// A command has started.
    pub fn wake(&mut self) {
        self.next_look.get_or_insert_with(|| Instant::now() + INTERVAL);
    }

    /// Measures, if it is time to.
    pub fn look(&mut self) -> Option<Measured> {
        self.next_look.take_if(|due| *due <= Instant::now())?;
        let before = self.own.len();
        self.count();
        let max_processes = self.spec.max_processes;
        // The shell's process, and a command's watcher, are brood's.
        if self.own.len().saturating_sub(2) > max_processes as usize {
            return Some(Measured::Excess(Excess::Processes(max_processes)));
        }
        if self.own.len() > before + SURGE {
            // Reading each of them would give them time to multiply.
            self.next_look = Some(Instant::now() + INTERVAL / 10);
            return None;
        }
        // Twice, since a process is missed if its parent ends just as the table is read.
        if self.own.len() > 1 || before != 1 {
            self.wake();
        }
        let processes: Vec<_> = self.own.iter().filter_map(|it| Process::read(it.pid)).collect();
        let threads: u64 = processes.iter().map(|it| it.threads).sum();
        if threads > u64::from(max_processes) + SPARE_THREADS {
            return Some(Measured::Excess(Excess::Processes(max_processes)));
        }
        self.weigh(&Memory::of(&processes, self.spec, self.has_namespaces))
    }

    /// Gives the memory that the commands hold, if that is too much or is news.
    fn weigh(&mut self, memory: &Memory<'_>) -> Option<Measured> {
        let (limit, at_most) = (max_memory(self.spec), memory.at_most());
        let Weighed { at_most: before, looks_ago, reported } = &mut self.weighed;
        *looks_ago += 1;
        // The exact figure walks every page table, so it is taken only when it may have moved.
        let has_moved = at_most.abs_diff(*before) > MEMORY_STEP.max(*before / 64);
        if at_most <= limit && !has_moved && *looks_ago < LOOKS_PER_WEIGHING {
            return None;
        }
        (*before, *looks_ago) = (at_most, 0);
        let held = memory.held();
        if held > limit {
            return Some(Measured::Excess(Excess::Memory(limit)));
        }
        if held.abs_diff(*reported) <= MEMORY_STEP {
            return None;
        }
        *reported = held;
        Some(Measured::Memory(held))
    }

    /// Kills by groups, which also reaches what was forked since the last look.
    pub fn kill(&self) {
        // A pid from the run's own `/proc` means another process here.
        let own = self.own.iter().filter(|_| !self.has_namespaces);
        for group in own.filter_map(|it| getpgid(Some(it.pid)).ok()).filter(|&it| it != getpgrp()) {
            killpg(group, Signal::SIGKILL).ok();
        }
    }

    /// Brings `own` up to date.
    fn count(&mut self) {
        let listed: HashSet<_> = processes::listed().collect();
        if self.has_namespaces {
            self.own = listed;
            return;
        }
        self.own.retain(|it| listed.contains(it));
        self.strangers.retain(|it| listed.contains(it));
        let is_new = |it: &&Listed| !self.own.contains(it) && !self.strangers.contains(it);
        let new: Vec<_> = listed.iter().filter(is_new).copied().collect();
        let table = Table::of(new.iter().map(|it| it.pid));
        let warden = getpid();
        let place = |known: &mut HashSet<Listed>, top: Pid| {
            let roots = known.iter().map(|it| it.pid).chain([top]);
            let below: HashSet<_> =
                roots.flat_map(|it| table.below(it, &[warden])).map(|it| it.pid).collect();
            known.extend(new.iter().filter(|it| below.contains(&it.pid)));
        };
        place(&mut self.own, warden);
        place(&mut self.strangers, Pid::from_raw(0));
    }
}
