//! Which paths a run's file tools may touch.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use brood_protocol::refusal::Refusal;
use brood_protocol::snapshot::Confinement;
use nix::fcntl::OFlag;

use super::failure::OutOfReach;
use crate::common::protected;
use crate::os::files;

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

/// The kernel takes no longer one.
const MAX_PATH_BYTES: usize = 4096;

/// Checks paths after resolving symlinks and `..`. The supervisor reads AGENTS.md and a model's
/// attachments through this too.
///
/// A checked path is then opened without following any symlink, so swapping one in gains nothing.
#[derive(Clone, Copy)]
pub struct Reach<'a>(pub &'a Confinement);

impl Reach<'_> {
    /// Opens a regular file for reading, and gives its real path.
    pub fn open(&self, path: &Path) -> io::Result<(File, PathBuf)> {
        let real = self.readable(path)?;
        Ok((files::open_regular(&real, OFlag::O_RDONLY)?, real))
    }

    /// The same for a path whose links are resolved already.
    pub fn open_real(&self, real: &Path) -> io::Result<File> {
        files::open_regular(&self.if_readable(real.into())?, OFlag::O_RDONLY)
    }

    /// The real path, which need not exist or be within reach.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            let reason = format!("its path is over {MAX_PATH_BYTES} bytes");
            return Err(io::Error::new(ErrorKind::InvalidFilename, reason));
        }
        let path =
            match ["$TMPDIR", "${TMPDIR}"].iter().find_map(|name| path.strip_prefix(name).ok()) {
                Some(rest) => self.0.scratch.join(rest),
                // Taken as it stands, this would make a directory that is dangerous to remove.
                None if path.starts_with("~") || path.starts_with("$HOME") => {
                    return Err(io::Error::new(
                        ErrorKind::InvalidInput,
                        "give the home directory's full path",
                    ));
                }
                None => self.0.cwd.join(path),
            };
        resolve(&path, MAX_SYMLINKS)
    }

    /// The real path, if the run may read it.
    pub(crate) fn readable(&self, path: &Path) -> io::Result<PathBuf> {
        self.if_readable(self.resolve(path)?)
    }

    fn if_readable(&self, real: PathBuf) -> io::Result<PathBuf> {
        let Confinement { workspace, scratch, attachments, read, write, .. } = self.0;
        let roots = [workspace, scratch].into_iter().chain(read).chain(write);
        if self.grants(roots, &real) || attachments.contains(&real) {
            return Ok(real);
        }
        Err(self.refusal(&real, Refusal::Read))
    }

    /// The real path, if the run may write it. It need not exist.
    pub(crate) fn writable(&self, path: &Path) -> io::Result<PathBuf> {
        let real = self.resolve(path)?;
        let Confinement { workspace, scratch, write, read_only, .. } = self.0;
        if real.starts_with(scratch) {
            Ok(real)
        } else if *read_only {
            let scratch = scratch.display();
            Err(denied(format!("this run is read-only, and can write only in {scratch}")))
        } else if !self.grants(write.iter().chain([workspace]), &real) {
            Err(self.refusal(&real, Refusal::Write))
        } else if self.protects(&real) {
            Err(denied("it is protected, since git or an agent would run it unconfined".into()))
        } else {
            Ok(real)
        }
    }

    /// Whether the file tools would refuse to write this path in the workspace.
    pub fn guards(&self, real: &Path) -> bool {
        !self.grants([&self.0.workspace], real) || self.protects(real)
    }

    fn protects(&self, real: &Path) -> bool {
        let holds =
            |path: PathBuf| resolve(&path, MAX_SYMLINKS).is_ok_and(|it| real.starts_with(it));
        // Where there is no repository, a `.git` file would name one.
        let is_named = |path: &Path| protected::IN_PROJECT.iter().any(|name| path.ends_with(name));
        let inside = real.strip_prefix(&self.0.workspace).unwrap_or(Path::new(""));
        !self.0.unsandboxed
            && (real.ends_with(".git")
                || inside.ancestors().any(is_named)
                || protected::paths(self.0).into_iter().any(holds))
    }

    /// The nearest of the roots and hidden paths above `real` decides, and a tie hides.
    fn grants<'r>(&self, roots: impl IntoIterator<Item = &'r PathBuf>, real: &Path) -> bool {
        nearest(roots, real) > nearest(&self.0.hidden, real)
    }

    fn refusal(&self, real: &Path, refusal: Refusal) -> io::Error {
        if nearest(&self.0.hidden, real).is_some() {
            return denied("credentials and brood's own files are outside this run's reach".into());
        }
        io::Error::new(ErrorKind::PermissionDenied, OutOfReach(refusal))
    }
}

/// The length of the longest of `roots` that holds `real`.
pub(crate) fn nearest<'r>(
    roots: impl IntoIterator<Item = &'r PathBuf>,
    real: &Path,
) -> Option<usize> {
    let above = roots.into_iter().filter(|root| real.starts_with(root));
    above.map(|root| root.components().count()).max()
}

fn denied(reason: String) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, reason)
}

/// Resolves symlinks and `..` in an absolute path whose end need not exist.
fn resolve(path: &Path, symlinks_left: usize) -> io::Result<PathBuf> {
    let mut missing = Vec::new();
    let mut known = path;
    let real = loop {
        match (known.canonicalize(), known.parent().zip(known.file_name())) {
            (Ok(real), _) => break real,
            (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
                if let (Ok(target), 1..) = (known.read_link(), symlinks_left) {
                    break resolve(&parent.join(target), symlinks_left - 1)?;
                }
                missing.push(name);
                known = parent;
            }
            (Err(error), _) => return Err(error),
        }
    };
    Ok(missing.into_iter().rfold(real, |real, name| real.join(name)))
}
