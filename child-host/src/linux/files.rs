//! Opens and replaces files by their real paths.
//!
//! No symlink is followed here, so a path that was resolved and checked cannot be turned to
//! somewhere else before it is used.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat, openat2, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{AccessFlags, UnlinkatFlags, eaccess, unlinkat};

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

/// Gives the file this content in one step, with the mode and owner of `old`.
pub fn replace(real: &Path, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    let (parent, name) = split(real)?;
    if old.is_some() {
        // A rename asks only for the directory, and so would overwrite a read-only file.
        eaccess(real, AccessFlags::W_OK)?;
    }
    let directory = make_directory(parent)?;
    let (mut file, draft) = create_draft(&directory, if old.is_some() { 0o600 } else { 0o666 })?;
    let mut publish = || {
        file.write_all(content)?;
        if let Some(old) = old {
            // Only root may give a file away. The mode comes second, as this clears set-id bits.
            fchown(&file, Some(old.uid()), Some(old.gid())).ok();
            file.set_permissions(old.permissions())?;
        }
        Ok(renameat(&directory, draft.as_str(), &directory, name)?)
    };
    publish().inspect_err(|_| {
        unlinkat(&directory, draft.as_str(), UnlinkatFlags::NoRemoveDir).ok();
    })
}

fn split(real: &Path) -> io::Result<(&Path, &OsStr)> {
    Ok(real.parent().zip(real.file_name()).ok_or(Errno::EISDIR)?)
}

fn make_directory(real: &Path) -> io::Result<OwnedFd> {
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

fn create_draft(directory: impl AsFd, mode: u32) -> io::Result<(File, String)> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let mut attempt = 0;
    loop {
        let name = format!(".brood-draft-{attempt}");
        match openat(&directory, name.as_str(), flags, Mode::from_bits_truncate(mode)) {
            Err(Errno::EEXIST) => attempt += 1,
            created => return Ok((created?.into(), name)),
        }
    }
}
