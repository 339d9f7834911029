//! The steps that `write` and `edit` share: lock, read, decide, replace, and remember.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use super::Files;
use super::seen::{Extent, Unseen};
use crate::os::replace::{self, LockedFile};

pub const MAX_FILE_BYTES: usize = 64 << 20;
pub const TOO_LARGE: &str = "files of over 64 MiB are not changed";

/// How long other writers may hold a change up. It is well within a file tool's timeout, so that no
/// change is made after its call has failed.
const PATIENCE: Duration = Duration::from_secs(20);

/// A file as it is, under its lock.
pub struct Current<'a> {
    pub content: &'a [u8],
    pub unseen: Option<Unseen>,
}

pub struct Changed {
    pub bytes: usize,
    /// A sentence for the model if other paths changed too, or else nothing.
    pub note: String,
}

/// Gives the file at `path` the content that `decide` makes of it, or of its absence.
///
/// If another program changes the file meanwhile, `decide` is asked again.
pub fn change(
    files: Files<'_>,
    path: &str,
    extent: Extent,
    mut decide: impl FnMut(Option<Current<'_>>) -> io::Result<Vec<u8>>,
) -> io::Result<Changed> {
    let real = files.reach.writable(path.as_ref())?;
    if files.reach.0.borrowed.iter().any(|it| real.starts_with(&it.target)) {
        return Err(io::Error::other(
            "in a worktree, only a command can change installed packages",
        ));
    }
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let (new, links) = match LockedFile::open(&real, deadline)? {
            None => {
                let new = decide(None)?;
                let Ok(()) = replace::create(&real, &new)? else { continue };
                files.seen.record_change(&real, &new, extent);
                (new, 1)
            }
            Some(locked) => {
                let (old, links) = (read_all(&locked)?, locked.metadata.nlink());
                // Nobody else works in a run's scratch directory.
                let is_private = real.starts_with(&files.reach.0.scratch);
                let unseen =
                    files.seen.unseen(&real, &locked.metadata, &old).filter(|_| !is_private);
                let new = decide(Some(Current { content: &old, unseen }))?;
                if new != old {
                    let Ok(()) = locked.replace(&old, &new)? else { continue };
                }
                // An edit keeps another writer's change, but does not show it to the model.
                if matches!(
                    (extent, unseen),
                    (Extent::Whole, _) | (_, None | Some(Unseen::From(_)))
                ) {
                    files.seen.record_change(&real, &new, extent);
                }
                (new, links)
            }
        };
        let note = match links {
            0 | 1 => String::new(),
            _ => format!(" The file has {links} hard links, and all show the change."),
        };
        return Ok(Changed { bytes: new.len(), note });
    }
    Err(io::Error::other("another program keeps changing it"))
}

fn read_all(locked: &LockedFile<'_>) -> io::Result<Vec<u8>> {
    let (mut content, limit) = (Vec::new(), MAX_FILE_BYTES as u64);
    if locked.metadata.len() > limit
        || (&locked.file).take(limit + 1).read_to_end(&mut content)? > MAX_FILE_BYTES
    {
        return Err(io::Error::other(TOO_LARGE));
    }
    Ok(content)
}
