//! Measures a run's commands against its limits, for as long as any exists.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use brood_protocol::keeper::{Excess, RunOrders};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::sys::statvfs::statvfs;
use nix::sys::sysinfo::sysinfo;
use nix::unistd::{Pid, SysconfVar, getpgid, getpgrp, getpid, sysconf};

use super::{namespaces, sys};
use crate::linux::processes::{self, Listed, Process, Table};

const INTERVAL: Duration = Duration::from_millis(100);

/// More new processes than this between two looks may be a fork bomb.
const SURGE: usize = 64;

/// How many more threads a run may have than processes.
const SPARE_THREADS: u64 = 8192;

const NICENESS: i32 = 10;

pub fn max_memory(orders: &RunOrders) -> u64 {
    orders.max_memory.unwrap_or_else(|| sysinfo().map_or(u64::MAX, |it| it.ram_total() / 2))
}

/// Holds this process and its children back, so that they cannot outrun or starve the warden.
pub fn restrain(orders: &RunOrders) -> io::Result<()> {
    sys::lower_priority(NICENESS);
    // If memory runs out between two looks, the kernel should take a command and not brood.
    fs::write("/proc/self/oom_score_adj", "500").ok();
    // This counts threads, and without namespaces all the user's. Root is exempt.
    let others = sysinfo().map_or(0, |it| it.process_count());
    let most = u64::from(others) + u64::from(orders.max_processes) + 2 * SPARE_THREADS;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NPROC)?;
    Ok(setrlimit(Resource::RLIMIT_NPROC, soft.min(most), hard.min(most))?)
}

pub struct Usage<'a> {
    orders: &'a RunOrders,
    /// `/proc` and the temporary directories are the run's own.
    has_namespaces: bool,
    next_look: Option<Instant>,
    /// A process never moves from one of these to the other, and so is placed once.
    own: HashSet<Listed>,
    strangers: HashSet<Listed>,
}

impl<'a> Usage<'a> {
    pub fn new(orders: &'a RunOrders, has_namespaces: bool) -> Self {
        Self {
            orders,
            has_namespaces,
            next_look: None,
            own: HashSet::new(),
            strangers: HashSet::new(),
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
    pub fn look(&mut self) -> Option<Excess> {
        self.next_look.take_if(|due| *due <= Instant::now())?;
        let before = self.own.len();
        self.count();
        let (max_processes, max_memory) = (self.orders.max_processes, max_memory(self.orders));
        // The shell's process, and a command's watcher, are brood's.
        if self.own.len().saturating_sub(2) > max_processes as usize {
            return Some(Excess::Processes(max_processes));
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
        let total = |measure: fn(&Process) -> u64| processes.iter().map(measure).sum::<u64>();
        if total(|it| it.threads) > u64::from(max_processes) + SPARE_THREADS {
            return Some(Excess::Processes(max_processes));
        }
        let files = self.files_in_memory();
        // The first is quick, but counts shared pages for each process that has them.
        let is_over =
            files + total(resident) > max_memory && files + held_by(&processes) > max_memory;
        is_over.then_some(Excess::Memory(max_memory))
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

    fn files_in_memory(&self) -> u64 {
        let private = namespaces::TEMPORARY.iter().filter(|_| self.has_namespaces);
        let mounts = private.filter_map(|path| statvfs(*path).ok());
        // A directory that the run was granted in place of one of these has another size.
        let size = namespaces::temporary_bytes(self.orders);
        let own = mounts.filter(|it| it.blocks() == size.div_ceil(it.fragment_size()));
        own.map(|it| (it.blocks() - it.blocks_free()) * it.fragment_size()).sum()
    }
}

fn resident(process: &Process) -> u64 {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096);
    process.resident_pages * page.unsigned_abs()
}

/// The memory of these processes that no file on disk backs, with each page counted once.
fn held_by(processes: &[Process]) -> u64 {
    let shares: Vec<_> = processes.iter().map(|it| (it.pid, own_share(it.pid))).collect();
    // One that has ended meanwhile left its share to those that were read after it.
    let still_held = |(pid, share): (Pid, Option<u64>)| {
        Some(resident(&Process::read(pid)?).min(share.unwrap_or(u64::MAX)))
    };
    shares.into_iter().filter_map(still_held).sum()
}

fn own_share(pid: Pid) -> Option<u64> {
    let sums = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    let kilobytes = |line: &str| {
        let amount = line.strip_prefix("Pss_Anon:").or(line.strip_prefix("Pss_Shmem:"))?;
        amount.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    Some(sums.lines().filter_map(kilobytes).sum::<u64>() << 10)
}
