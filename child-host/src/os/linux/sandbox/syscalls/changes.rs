//! The calls that make, write, move or remove a file, in one form.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2, renameat};
use nix::libc::{self, AT_FDCWD, c_long};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, linkat, symlinkat, unlinkat};

use super::Outside;
use super::call::Call;
use crate::os::linux::files;
use crate::os::linux::sandbox::sys::Answer;

/// Each with the index of its flags. Only those with [`WRITING`] are held back.
pub const OPENS: &[(c_long, usize)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

pub const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

#[rustfmt::skip]
pub const CALLS: &[c_long] = &[
    libc::SYS_openat2, libc::SYS_mkdirat, libc::SYS_unlinkat, libc::SYS_symlinkat, libc::SYS_linkat,
    libc::SYS_renameat2, libc::SYS_mknodat, libc::SYS_truncate, SYS_RENAMEAT,
    #[cfg(target_arch = "x86_64")] libc::SYS_creat,
    #[cfg(target_arch = "x86_64")] libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")] libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")] libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_link,
    #[cfg(target_arch = "x86_64")] libc::SYS_rename,
];

/// The call behind the C library's `chmod`.
#[cfg(target_arch = "x86_64")]
pub const CHMOD: c_long = libc::SYS_chmod;
#[cfg(target_arch = "aarch64")]
pub const CHMOD: c_long = libc::SYS_fchmodat;

#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: c_long = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;

pub(super) struct Change {
    /// A real path.
    pub path: PathBuf,
    pub operation: Operation,
}

#[derive(Clone, PartialEq)]
pub(super) enum Operation {
    Open {
        flags: OFlag,
        mode: Mode,
    },
    MakeDirectory {
        mode: Mode,
    },
    RemoveFile,
    RemoveDirectory,
    Symlink {
        target: PathBuf,
    },
    Link {
        from: PathBuf,
    },
    Rename {
        from: PathBuf,
        flags: i32,
    },
    SetMode,
    /// `truncate` or `mknod`.
    Other,
}

impl Change {
    /// `None` if the call is not one of these, or only reads.
    pub fn of(call: &Call) -> io::Result<Option<Self>> {
        // A path is named by the index of its argument, and by that of its directory if it has one.
        let real = |directory: Option<usize>, path, follows| {
            let directory = directory.map_or(AT_FDCWD, |index| call.int(index));
            call.real_path(directory, &call.path(path)?, follows)
        };
        let at = |directory| real(Some(directory), directory + 1, false);
        #[cfg(target_arch = "x86_64")]
        let plain = |path| real(None, path, false);
        let mode = |bits: i32| Mode::from_bits_truncate(bits.cast_unsigned() & 0o777);
        let open = |directory, path, flags: i32, bits| {
            let follows = flags & (libc::O_NOFOLLOW | libc::O_EXCL) == 0;
            let operation =
                Operation::Open { flags: OFlag::from_bits_retain(flags), mode: mode(bits) };
            io::Result::Ok((real(directory, path, follows)?, operation))
        };
        let (path, operation) = match call.number() {
            libc::SYS_openat => open(Some(0), 1, call.int(2), call.int(3))?,
            libc::SYS_openat2 => {
                let how = call.memory(2, 2 * size_of::<u64>())?;
                let [flags, bits] = how.as_chunks().0 else { return Ok(None) };
                let [flags, bits] = [flags, bits].map(|it| u64::from_ne_bytes(*it) as i32);
                if flags & WRITING == 0 {
                    return Ok(None);
                }
                open(Some(0), 1, flags, bits)?
            }
            libc::SYS_mkdirat => (at(0)?, Operation::MakeDirectory { mode: mode(call.int(2)) }),
            libc::SYS_unlinkat if call.int(2) == 0 => (at(0)?, Operation::RemoveFile),
            libc::SYS_unlinkat => (at(0)?, Operation::RemoveDirectory),
            libc::SYS_symlinkat => (at(1)?, Operation::Symlink { target: call.path(0)? }),
            libc::SYS_linkat => {
                let from = real(Some(0), 1, call.int(4) & libc::AT_SYMLINK_FOLLOW != 0)?;
                (at(2)?, Operation::Link { from })
            }
            SYS_RENAMEAT => (at(2)?, Operation::Rename { from: at(0)?, flags: 0 }),
            libc::SYS_renameat2 => (at(2)?, Operation::Rename { from: at(0)?, flags: call.int(4) }),
            libc::SYS_mknodat => (at(0)?, Operation::Other),
            libc::SYS_truncate => (real(None, 0, true)?, Operation::Other),
            libc::SYS_fchmodat => (real(Some(0), 1, true)?, Operation::SetMode),
            #[cfg(target_arch = "x86_64")]
            number => match number {
                libc::SYS_open => open(None, 0, call.int(1), call.int(2))?,
                libc::SYS_creat => open(None, 0, WRITING & !libc::O_RDWR, call.int(1))?,
                libc::SYS_mkdir => {
                    (plain(0)?, Operation::MakeDirectory { mode: mode(call.int(1)) })
                }
                libc::SYS_rmdir => (plain(0)?, Operation::RemoveDirectory),
                libc::SYS_unlink => (plain(0)?, Operation::RemoveFile),
                libc::SYS_symlink => (plain(1)?, Operation::Symlink { target: call.path(0)? }),
                libc::SYS_link => (plain(1)?, Operation::Link { from: plain(0)? }),
                libc::SYS_rename => (plain(1)?, Operation::Rename { from: plain(0)?, flags: 0 }),
                libc::SYS_chmod => (real(None, 0, true)?, Operation::SetMode),
                _ => return Ok(None),
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return Ok(None),
        };
        Ok(Some(Self { path, operation }))
    }

    /// The file that is linked or renamed.
    pub fn source(&self) -> Option<&Path> {
        match &self.operation {
            Operation::Link { from } | Operation::Rename { from, .. } => Some(from),
            _ => None,
        }
    }

    /// Makes the change for the caller, past its mounts and rules. No symlink is followed.
    pub fn carry_out(&self, call: &Call) -> io::Result<Answer> {
        call.check_waiting()?;
        let (directory, name) = call.outside.parent_of(&self.path)?;
        match &self.operation {
            Operation::Open { flags, mode } => {
                let file = call.outside.open_regular(&self.path, *flags, *mode)?;
                return call.give(&file.into(), flags.contains(OFlag::O_CLOEXEC));
            }
            Operation::MakeDirectory { mode } => mkdirat(directory, name, *mode)?,
            Operation::RemoveFile => unlinkat(directory, name, UnlinkatFlags::NoRemoveDir)?,
            Operation::RemoveDirectory => unlinkat(directory, name, UnlinkatFlags::RemoveDir)?,
            Operation::Symlink { target } => symlinkat(target, directory, name)?,
            Operation::Link { from } => {
                let (old_directory, old_name) = call.outside.parent_of(from)?;
                linkat(old_directory, old_name, directory, name, AtFlags::empty())?;
            }
            Operation::Rename { from, flags: 0 } => {
                let (old_directory, old_name) = call.outside.parent_of(from)?;
                renameat(old_directory, old_name, directory, name)?;
            }
            Operation::Rename { .. } | Operation::SetMode | Operation::Other => {
                return Err(Errno::EROFS.into());
            }
        }
        Ok(Answer::Return(0))
    }
}

impl Outside {
    /// The directory of a real path, and its name there.
    pub(super) fn parent_of<'p>(&self, real: &'p Path) -> io::Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = files::split(real)?;
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_DIRECTORY)
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_SYMLINKS);
        Ok((openat2(&self.root, parent, how)?, name))
    }

    /// A directory's descriptor would lead the caller past its mounts, so only a file will do.
    pub(super) fn open_regular(&self, real: &Path, flags: OFlag, mode: Mode) -> io::Result<File> {
        let (directory, name) = self.parent_of(real)?;
        let kept = OFlag::from_bits_retain(WRITING) | OFlag::O_EXCL | OFlag::O_APPEND;
        let flags = flags & kept | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let file = File::from(openat(directory, name, flags, mode)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(Errno::EACCES.into()) }
    }
}
