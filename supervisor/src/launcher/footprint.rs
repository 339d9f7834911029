//! How much memory a process holds.

use std::fs::File;
use std::io::Read;

use nix::unistd::{SysconfVar, sysconf};

/// The bytes that a process has resident, without mapped files.
pub fn private_memory(pid: u32) -> Option<u64> {
    // One read, where `read_to_string` makes three calls, since `status` does this for every run.
    let mut bytes = [0; 160];
    let length = File::open(format!("/proc/{pid}/statm")).ok()?.read(&mut bytes).ok()?;
    let statm = str::from_utf8(&bytes[..length]).ok()?;
    let mut pages = statm.split_ascii_whitespace().skip(1).map_while(|n| n.parse::<u64>().ok());
    let (resident, mapped) = (pages.next()?, pages.next()?);
    Some(resident.saturating_sub(mapped) * sysconf(SysconfVar::PAGE_SIZE).ok()??.unsigned_abs())
}
