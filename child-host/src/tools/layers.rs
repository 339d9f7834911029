//! Where the file tools find a path. Outside the shell, a borrowed directory is in two layers.

use std::io;
use std::path::{Component, Path, PathBuf};

use brood_protocol::snapshot::Borrowed;
use nix::errno::Errno;

use crate::common::Reach;
use crate::os::upper_layer::{hides_lower, is_whiteout};

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

/// Real paths.
#[derive(Clone)]
pub struct Layers {
    pub top: PathBuf,
    /// The user's directory, where the run has added to it.
    pub below: Option<PathBuf>,
}

impl Layers {
    pub fn of(reach: Reach<'_>, path: &str) -> io::Result<Self> {
        let mut path = PathBuf::from(path);
        for _ in 0..MAX_SYMLINKS {
            let real = reach.readable(&path)?;
            let is_in =
                |it: &&Borrowed| real.starts_with(&it.target) && !real.starts_with(it.changes());
            let Some(borrowed) = reach.0.borrowed.iter().find(is_in) else {
                return Ok(Self { top: real, below: None });
            };
            let inside = real.strip_prefix(&borrowed.target).unwrap_or(&real);
            match follow_first_link(borrowed, inside) {
                Some(next) => path = next,
                None => return Self::at(borrowed, inside).checked(reach),
            }
        }
        Err(Errno::ELOOP.into())
    }

    fn at(borrowed: &Borrowed, inside: &Path) -> Self {
        let changes = borrowed.changes();
        let (upper, lower) = (changes.join(inside), borrowed.source.join(inside));
        if inside.ancestors().any(|it| hides_lower(&changes.join(it)))
            || lower.symlink_metadata().is_err()
        {
            Self { top: upper, below: None }
        } else if upper.exists() {
            Self { top: upper, below: Some(lower) }
        } else {
            Self { top: lower, below: None }
        }
    }

    fn checked(self, reach: Reach<'_>) -> io::Result<Self> {
        let below = self.below.map(|it| reach.readable(&it)).transpose()?;
        Ok(Self { top: reach.readable(&self.top)?, below })
    }

    pub fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.top].into_iter().chain(&self.below)
    }

    /// Whether the shell would not see this entry of one of the layers.
    pub fn hide(&self, entry: &Path) -> bool {
        let Some(below) = &self.below else { return false };
        match entry.strip_prefix(below) {
            Ok(inside) => hides_lower(&self.top.join(inside)),
            Err(_) => is_whiteout(entry),
        }
    }
}

/// The same path past its first symlink, which may lead from one layer into the other.
fn follow_first_link(borrowed: &Borrowed, inside: &Path) -> Option<PathBuf> {
    let steps: Vec<_> = inside.ancestors().collect();
    steps.into_iter().rev().find_map(|step| {
        let target = Layers::at(borrowed, step).top.read_link().ok()?;
        let mut path = borrowed.target.join(step.parent()?);
        // The directories on the way are not on disk, so the kernel cannot take these steps up.
        for component in target.components() {
            match component {
                Component::ParentDir => drop(path.pop()),
                other => path.push(other),
            }
        }
        Some(path.join(inside.strip_prefix(step).ok()?))
    })
}
