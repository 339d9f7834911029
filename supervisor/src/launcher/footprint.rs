//! How much memory a run's processes hold.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;

use brood_child_host::os::processes::{Process, Table};
use nix::unistd::{Pid, SysconfVar, sysconf};

/// Reads the process table once, for any number of runs.
#[derive(Default)]
pub struct Footprints(OnceCell<Table>);

impl Footprints {
    /// The bytes of everything below the keeper of this child.
    pub fn of(&self, child: u32, has_run_commands: bool) -> Option<u64> {
        if !has_run_commands {
            return private_memory(Pid::from_raw(child.cast_signed()));
        }
        let keeper = Process::read(Pid::from_raw(child.cast_signed()))?.parent;
        let processes = self.0.get_or_init(Table::read).below(keeper, &[]);
        Some(processes.iter().filter_map(|process| private_memory(process.pid)).sum())
    }
}

/// The bytes that a process has resident, without mapped files.
fn private_memory(pid: Pid) -> Option<u64> {
    // One read, where `read_to_string` makes three calls, since `status` does this for every run.
    let mut bytes = [0; 160];
    let length = File::open(format!("/proc/{pid}/statm")).ok()?.read(&mut bytes).ok()?;
    let statm = str::from_utf8(&bytes[..length]).ok()?;
    let mut pages = statm.split_ascii_whitespace().skip(1).map_while(|n| n.parse::<u64>().ok());
    let (resident, mapped) = (pages.next()?, pages.next()?);
    Some(resident.saturating_sub(mapped) * sysconf(SysconfVar::PAGE_SIZE).ok()??.unsigned_abs())
}
