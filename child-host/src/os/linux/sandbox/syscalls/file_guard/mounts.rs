//! The read-only mount over one protected file.
//!
//! Nothing can replace a file that is a mount point. So the mount is taken off for the instant in
//! which the guard removes or renames the file for git, and whatever git puts there gets a new one.

use std::io;
use std::path::Path;

use nix::mount::{MntFlags, umount2};

use crate::os::linux::files;
use crate::os::linux::sandbox::sys;

/// A mask is no regular file, and stays.
pub fn uncover(path: &Path) {
    if is_regular(path) {
        // A file that someone else has replaced has lost its mount already.
        umount2(path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW).ok();
    }
}

pub fn cover(path: &Path) -> io::Result<()> {
    if !is_regular(path) {
        return Ok(());
    }
    let file = files::locate(path)?;
    let tree = sys::copy_tree(&file)?;
    sys::seal(&tree, false)?;
    sys::attach_tree(&tree, &file)
}

fn is_regular(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file())
}
