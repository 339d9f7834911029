//! The steps that `write` and `edit` share: lock, read, decide, replace, and remember.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use super::Files;
use crate::linux::replace::{self, LockedFile};

pub const MAX_FILE_BYTES: usize = 64 << 20;
pub const TOO_LARGE: &str = "files of over 64 MiB are not changed";

/// How long other writers may hold a change up. It is well within a file tool's timeout, so that no
/// change is made after its call has failed.
const PATIENCE: Duration = Duration::from_secs(20);

/// A file as it is, under its lock.
pub struct Current<'a> {
    pub content: &'a [u8],
    /// Fails if the file holds a change that this run has not seen.
    pub seen: io::Result<()>,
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
    mut decide: impl FnMut(Option<Current<'_>>) -> io::Result<Vec<u8>>,
) -> io::Result<Changed> {
    let real = files.reach.writable(path.as_ref())?;
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let (new, links, is_seen, outcome) = match LockedFile::open(&real, deadline)? {
            None => {
                let new = decide(None)?;
                let outcome = replace::create(&real, &new)?;
                (new, 1, true, outcome)
            }
            Some(locked) => {
                let old = read_all(&locked)?;
                // Nobody else works in a run's scratch directory.
                let seen = if real.starts_with(&files.reach.0.scratch) {
                    Ok(())
                } else {
                    files.seen.check(&real, &locked.metadata, &old)
                };
                let (is_seen, links) = (seen.is_ok(), locked.metadata.nlink());
                let new = decide(Some(Current { content: &old, seen }))?;
                let outcome = if new == old { Ok(()) } else { locked.replace(&old, &new)? };
                (new, links, is_seen, outcome)
            }
        };
        if outcome.is_ok() {
            // An edit keeps another writer's change, but does not show it to the model.
            if is_seen {
                files.seen.record_written(&real, &new);
            }
            let note = match links {
                0 | 1 => String::new(),
                _ => format!(" The file has {links} hard links, and all show the change."),
            };
            return Ok(Changed { bytes: new.len(), note });
        }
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
