//! Where the file tools find a path. Outside the shell, a borrowed directory is in two layers.

use std::io;
use std::path::{Path, PathBuf};

use crate::common::Reach;
use crate::os::upper_layer::{hides_lower, is_whiteout};

/// Real paths.
#[derive(Clone)]
pub struct Layers {
    pub top: PathBuf,
    /// The user's directory, where the run has added to it.
    pub below: Option<PathBuf>,
}

impl Layers {
    pub fn of(reach: Reach<'_>, path: &str) -> io::Result<Self> {
        let real = reach.readable(path.as_ref())?;
        let mut borrowed = reach.0.borrowed.iter();
        let Some((borrowed, inside)) =
            borrowed.find_map(|it| Some((it, real.strip_prefix(&it.target).ok()?)))
        else {
            return Ok(Self { top: real, below: None });
        };
        let changes = borrowed.changes();
        // The model may give back a path as a search showed it.
        if real.starts_with(&changes) {
            return Ok(Self { top: real, below: None });
        }
        let (upper, lower) = (changes.join(inside), borrowed.source.join(inside));
        if inside.ancestors().any(|it| hides_lower(&changes.join(it))) || !lower.exists() {
            let upper = reach.readable(&upper)?;
            return Ok(Self { top: upper, below: None });
        }
        let lower = reach.readable(&lower)?;
        Ok(match upper.exists() {
            true => Self { top: reach.readable(&upper)?, below: Some(lower) },
            false => Self { top: lower, below: None },
        })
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
