//! Which paths a run's file tools may touch.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use brood_protocol::snapshot::Confinement;

/// Checks paths after resolving symlinks and `..`. The supervisor reads AGENTS.md and a model's
/// attachments through this too.
pub struct Reach<'a>(pub &'a Confinement);

impl Reach<'_> {
    /// Opens a regular file for reading, and gives its real path.
    pub fn open(&self, path: &Path) -> io::Result<(File, PathBuf)> {
        let Confinement { cwd, workspace, scratch, attachments, read, write, hidden, .. } = self.0;
        let real = cwd.join(path).canonicalize()?;
        let mut roots = [workspace, scratch].into_iter().chain(read).chain(write);
        let granted = roots.any(|root| real.starts_with(root))
            && !hidden.iter().any(|root| real.starts_with(root));
        if !granted && !attachments.contains(&real) {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "outside this run's reach",
            ));
        }
        if !real.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        Ok((File::open(&real)?, real))
    }
}
