//! A `/dev/shm` of the run's own where none can be mounted, for POSIX semaphores and shared memory.

use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::libc::{self, c_long};

use super::changes::{Change, Operation};
use crate::os::linux::files;
use crate::os::linux::sandbox::{Isolation, Setup};

/// What the C library calls in `/dev/shm`, besides opening a file to read and write it.
#[cfg(target_arch = "x86_64")]
pub const CALLS: &[c_long] = &[libc::SYS_link, libc::SYS_unlink];
#[cfg(target_arch = "aarch64")]
pub const CALLS: &[c_long] = &[libc::SYS_linkat, libc::SYS_unlinkat];

pub(super) struct SharedMemory {
    machines: PathBuf,
    /// In scratch.
    own: PathBuf,
}

impl SharedMemory {
    pub fn if_needed(setup: Setup) -> Option<Self> {
        let confinement = &setup.spec.confinement;
        let machines = (setup.isolation == Isolation::Handler)
            .then(|| fs::canonicalize("/dev/shm").ok())??;
        let is_granted = !confinement.read_only && confinement.write.contains(&machines);
        (!is_granted).then(|| Self { machines, own: confinement.scratch.join(".shm") })
    }

    /// The same change in the run's own directory, if this one is to a file in the machine's.
    pub fn map(&self, change: &Change) -> Option<io::Result<Change>> {
        let path = self.own_path(&change.path)?;
        let operation = match &change.operation {
            Operation::Link { from } => self.own_path(from).map(|from| Operation::Link { from }),
            it @ (Operation::Open { .. } | Operation::RemoveFile) => Some(it.clone()),
            _ => None,
        };
        let operation = operation.ok_or(Errno::EACCES.into());
        Some(
            files::make_directory(&self.own)
                .and(operation)
                .map(|operation| Change { path, operation }),
        )
    }

    fn own_path(&self, path: &Path) -> Option<PathBuf> {
        (path.parent()? == self.machines).then_some(self.own.join(path.file_name()?))
    }
}
