//! pnpm and uv install packages as hard links to their stores, so a write to one would reach the
//! store and every other project. Such a file is replaced by a copy before it is written.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, renameat};
use nix::sys::stat::Mode;

use crate::common::is_shared_package_file;
use crate::os::linux::files;
use crate::os::linux::sandbox::syscalls::Outside;

/// The warden measures nothing while it copies.
const MAX_BYTES: u64 = 256 << 20;

pub fn unshare(outside: &Outside, path: &Path) -> io::Result<()> {
    if !is_shared_package_file(path) {
        return Ok(());
    }
    // Under an overlay there is no such file outside, and the kernel makes the copy.
    let Ok(mut original) = outside.open_regular(path, OFlag::O_RDONLY, Mode::empty()) else {
        return Ok(());
    };
    let metadata = original.metadata()?;
    if metadata.len() > MAX_BYTES {
        return Err(Errno::EROFS.into());
    }
    let draft = path.with_file_name(format!(".brood-{:x}", getrandom::u64().unwrap_or(0)));
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let mode = Mode::from_bits_truncate(metadata.mode() & 0o777);
    io::copy(&mut original, &mut outside.open_regular(&draft, flags, mode)?)?;
    let (directory, name) = outside.parent_of(path)?;
    Ok(renameat(&directory, files::split(&draft)?.1, &directory, name)?)
}
