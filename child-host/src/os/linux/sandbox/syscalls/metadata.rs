//! Changes of mode, owner and times, which Landlock does not see.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::libc::{self, c_long};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::call::Call;
use crate::os::linux::files;

const SYS_FCHMODAT2: c_long = 452;

#[rustfmt::skip]
pub const CALLS: &[c_long] = &[
    libc::SYS_fchmod, libc::SYS_fchmodat, SYS_FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")] libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")] libc::SYS_chown,
    #[cfg(target_arch = "x86_64")] libc::SYS_lchown,
];

enum Attribute {
    /// With the index of its first argument.
    Mode(usize),
    Owner(usize),
    Times([TimeSpec; 2]),
}

/// Carries the call out, if its file is below one of `writable`.
pub(super) fn change(call: &Call, writable: &[PathBuf]) -> io::Result<()> {
    let (first, path) = (call.int(0), |index| call.path(index));
    let at = |flags| call.locate(first, &path(1)?, call.int(flags));
    let times = || times(call).map(Attribute::Times);
    #[cfg(target_arch = "x86_64")]
    let by_path = |flags| call.locate(libc::AT_FDCWD, &path(0)?, flags);
    let (file, attribute) = match call.number() {
        libc::SYS_fchmod => (call.descriptor(first)?, Attribute::Mode(1)),
        libc::SYS_fchmodat => (call.locate(first, &path(1)?, 0)?, Attribute::Mode(2)),
        SYS_FCHMODAT2 => (at(3)?, Attribute::Mode(2)),
        libc::SYS_fchown => (call.descriptor(first)?, Attribute::Owner(1)),
        libc::SYS_fchownat => (at(4)?, Attribute::Owner(2)),
        libc::SYS_utimensat if call.is_null(1) => (call.descriptor(first)?, times()?),
        libc::SYS_utimensat => (at(3)?, times()?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (by_path(0)?, Attribute::Mode(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (by_path(0)?, Attribute::Owner(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (by_path(libc::AT_SYMLINK_NOFOLLOW)?, Attribute::Owner(1)),
        _ => return Err(Errno::EPERM.into()),
    };
    call.check_waiting()?;
    let real = call.path_of(&file)?;
    if !writable.iter().any(|root| real.starts_with(root)) {
        return Err(Errno::EACCES.into());
    }
    // The name may be from a mount of the caller's own, so what it means here is what counts.
    let file = if file.metadata()?.nlink() == 0 { file } else { files::locate(&real)? };
    let (handle, word) = (handle(&file), |index| call.int(index).cast_unsigned());
    match attribute {
        Attribute::Mode(index) => {
            fs::set_permissions(handle, fs::Permissions::from_mode(word(index)))
        }
        Attribute::Owner(index) => chown(handle, Some(word(index)), Some(word(index + 1))),
        Attribute::Times([accessed, modified]) => {
            Ok(utimensat(AT_FDCWD, &handle, &accessed, &modified, UtimensatFlags::FollowSymlink)?)
        }
    }
}

fn times(call: &Call) -> io::Result<[TimeSpec; 2]> {
    if call.is_null(2) {
        return Ok([TimeSpec::UTIME_NOW; 2]);
    }
    let bytes = call.memory(2, 4 * size_of::<i64>())?;
    let words: [_; 4] = bytes.as_chunks().0.try_into().map_err(|_| Errno::EFAULT)?;
    let words = words.map(i64::from_ne_bytes);
    Ok([TimeSpec::new(words[0], words[1]), TimeSpec::new(words[2], words[3])])
}

/// A path that leads to exactly this file, even if it is a symlink.
fn handle(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
