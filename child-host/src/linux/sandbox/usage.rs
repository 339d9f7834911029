//! Measures a run's commands against its limits, for as long as any exists.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant};

use brood_protocol::keeper::{Excess, RunOrders};
use nix::sys::statvfs::statvfs;
use nix::sys::sysinfo::sysinfo;
use nix::unistd::{Pid, SysconfVar, sysconf};

use super::namespaces;
use crate::linux::processes::{self, Process, Table};

const INTERVAL: Duration = Duration::from_millis(100);

pub fn max_memory(orders: &RunOrders) -> u64 {
    orders.max_memory.unwrap_or_else(|| sysinfo().map_or(u64::MAX, |it| it.ram_total() / 2))
}

pub struct Usage<'a> {
    orders: &'a RunOrders,
    /// The parent of the shell's process.
    root: Pid,
    next_look: Option<Instant>,
    /// Processes that are not the run's never will be, and so are read once.
    strangers: HashSet<(Pid, u64)>,
}

impl<'a> Usage<'a> {
    pub fn new(orders: &'a RunOrders, root: Pid) -> Self {
        Self { orders, root, next_look: None, strangers: HashSet::new() }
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
        let processes = self.processes();
        // The shell's process, and a command's watcher, are brood's.
        if processes.len() > 1 {
            self.wake();
        }
        let (max_processes, max_memory) = (self.orders.max_processes, max_memory(self.orders));
        if processes.len().saturating_sub(2) > max_processes as usize {
            return Some(Excess::Processes(max_processes));
        }
        let files = self.files_in_memory();
        let over = |measure: fn(&Process) -> u64| {
            files + processes.iter().map(measure).sum::<u64>() > max_memory
        };
        // The first is quick, but counts shared pages for each process that has them.
        (over(resident) && over(own_share)).then_some(Excess::Memory(max_memory))
    }

    fn processes(&mut self) -> Vec<Process> {
        let listed: HashSet<_> = processes::listed().collect();
        self.strangers.retain(|stranger| listed.contains(stranger));
        let unknown: Vec<_> = listed.difference(&self.strangers).copied().collect();
        let table = Table::of(unknown.iter().map(|&(pid, _)| pid));
        let own = table.below(self.root, &[]);
        // Being absent from `own` proves nothing, since a parent can end while the table is read.
        let known: Vec<_> = self.strangers.iter().map(|&(pid, _)| pid).collect();
        let roots = known.into_iter().chain([Pid::from_raw(0)]).filter(|&it| it != self.root);
        let others: HashSet<_> =
            roots.flat_map(|it| table.below(it, &[self.root])).map(|it| it.pid).collect();
        self.strangers.extend(unknown.into_iter().filter(|(pid, _)| others.contains(pid)));
        own
    }

    fn files_in_memory(&self) -> u64 {
        let private = namespaces::TEMPORARY.iter().filter(|_| self.root.as_raw() == 0);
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

/// Its share of the memory that no file on disk backs.
fn own_share(process: &Process) -> u64 {
    let Ok(sums) = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)) else {
        return resident(process);
    };
    let kilobytes = |line: &str| {
        let amount = line.strip_prefix("Pss_Anon:").or(line.strip_prefix("Pss_Shmem:"))?;
        amount.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    sums.lines().filter_map(kilobytes).sum::<u64>() << 10
}
