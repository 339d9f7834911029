//! Changes a file's content without losing another writer's change or the file's attributes.
//!
//! Every writer in every supervisor locks the file itself, so two paths to one file share a lock.
//! Other programs take no lock, so the file is checked once more just before it is replaced.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, geteuid, linkat, unlinkat};
use rustix::fs::{
    RenameFlags, XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr, ioctl_getflags,
    renameat_with,
};

use super::files::{self, Stamp};
use crate::common::is_shared_package_file;

const LOCK_RETRY: Duration = Duration::from_millis(1);

/// The kernel's limit on a list of extended attributes, and on the value of one.
const MAX_XATTR_BYTES: usize = 64 << 10;

const SET_ID_BITS: u32 = 0o6000;

/// Another writer came first, and nothing was changed. The caller starts over.
pub struct Overtaken;

/// A regular file that no other run changes while this value lives.
pub struct LockedFile<'a> {
    real: &'a Path,
    pub file: File,
    pub metadata: Metadata,
}

impl<'a> LockedFile<'a> {
    /// Waits for the lock until `deadline`. `None` means that there is no such file.
    pub fn open(real: &'a Path, deadline: Instant) -> io::Result<Option<Self>> {
        loop {
            // A rename would ask only for the directory, and so replace a read-only file.
            let file = match files::open_regular(real, OFlag::O_RDWR) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                opened => opened?,
            };
            let is_locked = match file.try_lock() {
                Ok(()) => true,
                Err(TryLockError::WouldBlock) => false,
                Err(TryLockError::Error(error)) => {
                    return Err(io::Error::other(format!("it cannot be locked: {error}")));
                }
            };
            let locked = Self { real, metadata: file.metadata()?, file };
            // The last holder of the lock may have put another file at this path.
            if is_locked && locked.is_unchanged() {
                return Ok(Some(locked));
            }
            if Instant::now() >= deadline {
                return Err(io::Error::other("another program keeps it locked"));
            }
            sleep(LOCK_RETRY);
        }
    }

    /// Replaces `old`, which is the file's whole content, with `new`.
    ///
    /// A rename does that in one step. Where a new file cannot be just like the old one, the old
    /// one is overwritten instead, and the draft holds the whole content until that is done.
    pub fn replace(self, old: &[u8], new: &[u8]) -> io::Result<Result<(), Overtaken>> {
        let (parent, name) = files::split(self.real)?;
        let draft = match Draft::write(files::make_directory(parent)?, 0o600, new) {
            Ok(draft) => Some(draft),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            Err(error) => return Err(error),
        };
        let is_alike = |draft: &&Draft| {
            let may_rename = self.metadata.nlink() == 1 || is_shared_package_file(self.real);
            may_rename && self.copy_attributes(&draft.file).unwrap_or(false)
        };
        let alike = draft.as_ref().filter(is_alike);
        if let Some(draft) = &draft {
            // Some file systems report a full disk only now.
            draft.file.sync_data()?;
        }
        if !self.is_unchanged() {
            return Ok(Err(Overtaken));
        }
        match alike.map(|draft| renameat(&draft.directory, &*draft.name, &draft.directory, name)) {
            // A file that is a mount point cannot be renamed over.
            None | Some(Err(Errno::EBUSY)) => self.overwrite(old, new).map(Ok),
            Some(renamed) => Ok(Ok(renamed?)),
        }
    }

    fn is_unchanged(&self) -> bool {
        self.real.symlink_metadata().is_ok_and(|now| Stamp::of(&now) == Stamp::of(&self.metadata))
    }

    /// Gives `draft` this file's owner, extended attributes and mode, and says if it is now alike.
    fn copy_attributes(&self, draft: &File) -> io::Result<bool> {
        fchown(draft, Some(self.metadata.uid()), Some(self.metadata.gid()))?;
        // The directory may have given the draft an ACL or a label.
        let (wanted, given) = (xattrs(&self.file)?, xattrs(draft)?);
        for name in given.keys().filter(|name| !wanted.contains_key(*name)) {
            fremovexattr(draft, &name[..])?;
        }
        for (name, value) in wanted.iter().filter(|(name, value)| given.get(*name) != Some(value)) {
            fsetxattr(draft, &name[..], value, XattrFlags::empty())?;
        }
        // Last, since a change of owner clears the set-id bits.
        draft.set_permissions(self.metadata.permissions())?;
        Ok(draft.metadata()?.mode() == self.metadata.mode()
            && ioctl_getflags(draft).ok() == ioctl_getflags(&self.file).ok())
    }

    fn overwrite(&self, old: &[u8], new: &[u8]) -> io::Result<()> {
        let has_set_id = self.metadata.mode() & SET_ID_BITS != 0;
        if has_set_id && self.metadata.uid() != geteuid().as_raw() {
            return Err(io::Error::other("it is another user's, and would lose its set-id bit"));
        }
        let put = |content: &[u8]| {
            self.file.write_all_at(content, 0)?;
            self.file.set_len(content.len() as u64)?;
            self.file.sync_data()
        };
        let written = put(new).map_err(|error| match put(old) {
            Ok(()) => error,
            Err(_) => io::Error::other(format!("{error}, and it may be left half written")),
        });
        if has_set_id {
            self.file.set_permissions(self.metadata.permissions())?;
        }
        written
    }
}

/// Makes a file, and the directories above it, unless another writer makes it first.
pub fn create(real: &Path, content: &[u8]) -> io::Result<Result<(), Overtaken>> {
    let (parent, name) = files::split(real)?;
    let draft = Draft::write(files::make_directory(parent)?, 0o666, content)?;
    match draft.publish_as(name) {
        Err(Errno::EEXIST) => Ok(Err(Overtaken)),
        published => Ok(Ok(published?)),
    }
}

/// New content under a temporary name, beside its file. The name is removed on drop.
struct Draft {
    directory: OwnedFd,
    name: String,
    file: File,
}

impl Draft {
    fn write(directory: OwnedFd, mode: u32, content: &[u8]) -> io::Result<Self> {
        // The name is never used twice, so removing it after a rename cannot hit another's draft.
        let name = format!(".brood-draft-{:016x}", getrandom::u64()?);
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let file = openat(&directory, &*name, flags, Mode::from_bits_truncate(mode))?.into();
        let mut draft = Self { directory, name, file };
        draft.file.write_all(content)?;
        Ok(draft)
    }

    fn publish_as(&self, name: &OsStr) -> nix::Result<()> {
        let (directory, draft) = (&self.directory, &*self.name);
        // glibc has no such function before 2.28, so rustix makes the system call.
        let renamed = renameat_with(directory, draft, directory, name, RenameFlags::NOREPLACE);
        match renamed.map_err(|errno| Errno::from_raw(errno.raw_os_error())) {
            // NFS lacks the flag, and a link never replaces a file either.
            Err(Errno::EINVAL) => linkat(directory, draft, directory, name, AtFlags::empty()),
            renamed => renamed,
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        unlinkat(&self.directory, &*self.name, UnlinkatFlags::NoRemoveDir).ok();
    }
}

/// A file's extended attributes, which include its ACL.
fn xattrs(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut buffer = vec![0; MAX_XATTR_BYTES];
    let names = match flistxattr(file, &mut buffer[..]) {
        Err(rustix::io::Errno::NOTSUP) => Vec::new(),
        length => buffer[..length?].to_vec(),
    };
    let mut xattrs = BTreeMap::new();
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let length = fgetxattr(file, name, &mut buffer[..])?;
        xattrs.insert(name.to_vec(), buffer[..length].to_vec());
    }
    Ok(xattrs)
}
