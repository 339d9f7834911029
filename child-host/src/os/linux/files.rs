//! Opens files by their real paths.
//!
//! No symlink is followed here, so a path that was resolved and checked cannot be turned to
//! somewhere else before it is used.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, mkdirat};
use serde::{Deserialize, Serialize};

fn open(real: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
    let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC);
    openat2(AT_FDCWD, real, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
}

/// A handle that only names the file. If the last component is a symlink, it names the symlink.
pub fn locate(real: &Path) -> io::Result<File> {
    Ok(open(real, OFlag::O_PATH | OFlag::O_NOFOLLOW)?.into())
}

/// Opens for reading. Neither this nor a read waits if the path has become a FIFO.
pub fn open_to_read(real: &Path) -> io::Result<File> {
    Ok(open(real, OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)?.into())
}

/// Opens a regular file, and refuses any other kind.
pub fn open_regular(real: &Path, access: OFlag) -> io::Result<File> {
    // Opening a device can act on it, so the first look is from outside.
    check_regular(&fs::symlink_metadata(real)?)?;
    let file = File::from(open(real, access | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)?);
    check_regular(&file.metadata()?)?;
    Ok(file)
}

fn check_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::new(ErrorKind::IsADirectory, "it is a directory")),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

/// The names in a directory, each with whether it is a directory.
pub fn list(real: &Path) -> io::Result<impl Iterator<Item = io::Result<(Vec<u8>, bool)>>> {
    let entries = Dir::from_fd(open(real, OFlag::O_RDONLY | OFlag::O_DIRECTORY)?)?.into_iter();
    let named = entries.map(|entry| {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        // Some file systems do not say.
        let ask =
            || real.join(OsStr::from_bytes(name)).symlink_metadata().is_ok_and(|it| it.is_dir());
        Ok((name.to_vec(), entry.file_type().map_or_else(ask, |it| it == Type::Directory)))
    });
    Ok(named.filter(|entry| !matches!(entry, Ok((name, _)) if name == b"." || name == b"..")))
}

pub fn split(real: &Path) -> io::Result<(&Path, &OsStr)> {
    Ok(real.parent().zip(real.file_name()).ok_or(Errno::EISDIR)?)
}

/// Opens a directory, after making it and those above it if they are missing.
pub fn make_directory(real: &Path) -> io::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY;
    match open(real, flags) {
        Err(Errno::ENOENT) => {
            let (parent, name) = split(real)?;
            match mkdirat(make_directory(parent)?, name, Mode::from_bits_truncate(0o777)) {
                Ok(()) | Err(Errno::EEXIST) => Ok(open(real, flags)?),
                Err(errno) => Err(errno.into()),
            }
        }
        opened => Ok(opened?),
    }
}

/// Differs after any change to a file, unless that came within one tick of the file system's clock.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Self { inode: metadata.ino(), size: metadata.size(), changed }
    }
}

/// When a file was last changed or moved. No process can set this time back.
pub fn changed_at(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32)
}

/// Has every later change to any file carry a time after the present.
///
/// File times come from a clock that lags by some milliseconds. From Linux 6.13 on, it catches up
/// when a file is changed right after its times were read.
pub fn advance_clock(own_directory: &Path) -> io::Result<()> {
    fs::set_permissions(own_directory, own_directory.metadata()?.permissions())
}
