//! Pseudo-terminals where no `/dev/pts` of the run's own can be mounted.
//!
//! Landlock lets the run make them, and open none in `/dev/pts`, where the user's are too. The
//! handler opens one for a caller that holds its other end.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;

use super::call::Call;
use super::changes::{Change, Operation};
use crate::os::linux::sandbox::sys::Answer;

/// `None` if the change is not the opening of a pseudo-terminal.
pub fn open(call: &Call, change: &Change) -> io::Result<Option<Answer>> {
    let index = change.path.strip_prefix("/dev/pts").ok().and_then(|it| it.to_str()?.parse().ok());
    let (Some(index), Operation::Open { flags, .. }) = (index, &change.operation) else {
        return Ok(None);
    };
    check_holds_master(call, index)?;
    let terminal =
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&change.path)?;
    // Until it was open, its index could have passed to a terminal of the user's.
    check_holds_master(call, index)?;
    call.give(&terminal.into(), flags.contains(OFlag::O_CLOEXEC)).map(Some)
}

fn check_holds_master(call: &Call, index: u32) -> io::Result<()> {
    let is_master = |line: &str| {
        line.strip_prefix("tty-index:").is_some_and(|it| it.trim().parse() == Ok(index))
    };
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", call.caller()))?.flatten();
    let mut facts = descriptors.flat_map(|descriptor| fs::read_to_string(descriptor.path()));
    if facts.any(|it| it.lines().any(is_master)) { Ok(()) } else { Err(Errno::EACCES.into()) }
}
