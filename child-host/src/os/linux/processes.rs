//! The process table, for finding everything below a process.
//!
//! `/proc/PID/task/TID/children` would be quicker, but many kernels are built without it.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::DirEntryExt;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgrp};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    /// Clock ticks since boot. With the pid, this names a process for good.
    pub started: u64,
    pub threads: u64,
    pub resident_pages: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        Self::parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(pid: Pid, stat: &[u8]) -> Option<Self> {
        // A process chooses its own name, which may hold spaces, parentheses and any bytes.
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = after_name.split_ascii_whitespace();
        let parent = Pid::from_raw(fields.nth(1)?.parse().ok()?);
        let group = Pid::from_raw(fields.next()?.parse().ok()?);
        let threads = fields.nth(14)?.parse().ok()?;
        let started = fields.nth(1)?.parse().ok()?;
        Some(Self {
            pid,
            parent,
            group,
            started,
            threads,
            resident_pages: fields.nth(1)?.parse().ok()?,
        })
    }
}

/// An entry of `/proc`. A later process with the same pid has another inode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Listed {
    pub pid: Pid,
    inode: u64,
}

pub fn listed() -> impl Iterator<Item = Listed> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        Some(Listed { pid, inode: entry.ino() })
    })
}

/// Every process at one moment, by parent.
pub struct Table(HashMap<Pid, Vec<Process>>);

impl Table {
    pub fn read() -> Self {
        Self::of(listed().map(|it| it.pid))
    }

    pub(super) fn of(pids: impl Iterator<Item = Pid>) -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for process in pids.filter_map(Process::read) {
            children.entry(process.parent).or_default().push(process);
        }
        Self(children)
    }

    pub fn children(&self, parent: Pid) -> &[Process] {
        self.0.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// Everything below `root`, parents first, except for `spared` and what is below those.
    pub fn below(&self, root: Pid, spared: &[Pid]) -> Vec<Process> {
        let kept = |parent| self.children(parent).iter().filter(|it| !spared.contains(&it.pid));
        let mut found: Vec<Process> = kept(root).copied().collect();
        let mut visited = 0;
        while let Some(&Process { pid, .. }) = found.get(visited) {
            found.extend(kept(pid).filter(|it| it.pid != root));
            visited += 1;
        }
        found
    }

    /// Signals each process of [`Table::below`] once.
    pub fn signal_below(&self, root: Pid, spared: &[Pid], signal: Signal) {
        let (own_group, mut groups) = (getpgrp(), BTreeSet::new());
        for process in self.below(root, spared) {
            if process.group == own_group || process.group.as_raw() <= 1 {
                kill(process.pid, signal).ok();
            } else if groups.insert(process.group) {
                // This also reaches members that were forked after the table was read.
                killpg(process.group, signal).ok();
            }
        }
    }
}

/// The most memory that this process has held, in bytes. It needs no file.
pub fn peak_memory() -> usize {
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as usize * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = b"7 (x) S 1 1 \xff) S 40 41 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 999 0 5";
        let process = Process::parse(Pid::from_raw(7), stat).unwrap();
        assert_eq!(
            (process.parent.as_raw(), process.group.as_raw(), process.started),
            (40, 41, 999)
        );
    }
}
