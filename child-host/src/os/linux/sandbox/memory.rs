//! How much memory a run's commands hold.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use brood_protocol::keeper::SandboxSpec;
use nix::sys::statvfs::statvfs;
use nix::unistd::{Pid, SysconfVar, sysconf};

use super::namespaces;
use crate::os::linux::processes::Process;

/// One look at some processes.
pub struct Memory<'a> {
    processes: &'a [Process],
    /// The bytes of each memfd that they have open, by inode.
    memfds: HashMap<u64, u64>,
    /// The bytes in the run's own temporary directories and System V segments.
    stored: u64,
}

impl<'a> Memory<'a> {
    pub fn of(processes: &'a [Process], spec: &SandboxSpec, has_namespaces: bool) -> Self {
        let stored = if has_namespaces { temporary_files(spec) + idle_segments() } else { 0 };
        let memfds = processes.iter().flat_map(|it| memfds(it.pid)).collect();
        Self { processes, memfds, stored }
    }

    /// Quick, but counts a shared page for each process that has it.
    pub fn at_most(&self) -> u64 {
        self.in_files() + self.processes.iter().map(resident).sum::<u64>()
    }

    /// All that no file on disk backs, with each page counted once.
    pub fn held(&self) -> u64 {
        let shares: Vec<_> = self.processes.iter().map(|it| (it.pid, self.share(it.pid))).collect();
        // One that has ended meanwhile left its share to those that were read after it.
        let still_held = |(pid, share): (Pid, Option<u64>)| {
            Some(resident(&Process::read(pid)?).min(share.or_else(|| unbacked(pid))?))
        };
        self.in_files() + shares.into_iter().filter_map(still_held).sum::<u64>()
    }

    fn in_files(&self) -> u64 {
        self.stored + self.memfds.values().sum::<u64>()
    }

    /// A process's share of the pages that it maps, without those of `memfds`.
    fn share(&self, pid: Pid) -> Option<u64> {
        let sums = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        let sum = |name| sums.lines().find_map(|line| field(line, name)).unwrap_or(0);
        let mut shared = sum("Pss_Shmem:");
        if shared > 0 && !self.memfds.is_empty() {
            shared = shared.min(self.shared_beside_memfds(pid));
        }
        Some(sum("Pss_Anon:") + shared)
    }

    /// Its share of the shared mappings that are not of `memfds`.
    fn shared_beside_memfds(&self, pid: Pid) -> u64 {
        let maps = fs::read(format!("/proc/{pid}/smaps")).unwrap_or_default();
        let (mut bytes, mut counts) = (0, false);
        for line in String::from_utf8_lossy(&maps).lines() {
            if let Some(share) = field(line, "Pss:") {
                bytes += if counts { share } else { 0 };
            } else if let [range, access, _, _, inode, name @ ..] =
                &line.split_whitespace().take(6).collect::<Vec<_>>()[..]
                && !range.ends_with(':')
            {
                let is_memfd = name.first().is_some_and(|name| name.starts_with("/memfd:"))
                    && inode.parse().is_ok_and(|inode| self.memfds.contains_key(&inode));
                counts = access.ends_with('s') && !is_memfd;
            }
        }
        bytes
    }
}

/// The bytes of a line such as `Pss: 12 kB`.
fn field(line: &str, name: &str) -> Option<u64> {
    Some(line.strip_prefix(name)?.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}

fn resident(process: &Process) -> u64 {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096);
    process.resident_pages * page.unsigned_abs()
}

/// For a process that forbids tracing, as the shell's own do: its resident pages without its code.
fn unbacked(pid: Pid) -> Option<u64> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let bytes = |line: &str| field(line, "RssAnon:").or_else(|| field(line, "RssShmem:"));
    Some(String::from_utf8_lossy(&status).lines().filter_map(bytes).sum())
}

/// The inode and the bytes of each. What is written to a memfd is in no process's resident set.
fn memfds(pid: Pid) -> impl Iterator<Item = (u64, u64)> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| {
        let path = descriptor.path();
        path.read_link()
            .ok()
            .filter(|it| it.as_os_str().as_encoded_bytes().starts_with(b"/memfd:"))?;
        let metadata = path.metadata().ok()?;
        Some((metadata.ino(), metadata.blocks() * 512))
    })
}

fn temporary_files(spec: &SandboxSpec) -> u64 {
    let mounts = namespaces::TEMPORARY.iter().filter_map(|path| statvfs(*path).ok());
    // A directory that the run was granted in place of one of these has another size.
    let size = namespaces::temporary_bytes(spec);
    let own = mounts.filter(|it| it.blocks() == size.div_ceil(it.fragment_size()));
    own.map(|it| (it.blocks() - it.blocks_free()) * it.fragment_size()).sum()
}

/// The bytes of the System V segments that no process has attached.
fn idle_segments() -> u64 {
    const ATTACHED: usize = 6;
    const RESIDENT: usize = 14;
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let idle = table.lines().filter_map(|row| {
        let column = |index| row.split_whitespace().nth(index)?.parse::<u64>().ok();
        column(RESIDENT).filter(|_| column(ATTACHED) == Some(0))
    });
    idle.sum()
}
