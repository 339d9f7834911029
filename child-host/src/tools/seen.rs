//! What a run has seen of each file, so that `write` never overwrites a change that it has not.
//!
//! A change by the run's own shell counts as unseen: nothing tells it from the user's saving the
//! file while a command runs, and the model has not seen what a formatter made of it either.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brood_protocol::keeper::FileHistory;
use parking_lot::Mutex;

use crate::Reach;
use crate::linux::files::{self, Stamp};

/// A larger file is known by its metadata, so that reading one page does not cost the whole file.
const MAX_HASHED_BYTES: u64 = 1 << 20;

/// One state of a file. Content is preferred, since two quick changes can have the same times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Hash(u64),
    Stamp(Stamp),
}

impl Version {
    pub fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.len() > MAX_HASHED_BYTES {
            return Ok(Self::Stamp(Stamp::of(&metadata)));
        }
        let mut content = vec![0; metadata.len() as usize];
        let length = file.read_at(&mut content, 0)?;
        Ok(Self::hash(&content[..length]))
    }

    fn hash(content: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(content);
        Self::Hash(hasher.finish())
    }
}

#[derive(Clone, Copy)]
enum Sight {
    Version(Version),
    /// An earlier process of this run saw it, as it was at this time.
    At(SystemTime),
}

pub struct Seen {
    began: SystemTime,
    files: Mutex<HashMap<PathBuf, Sight>>,
}

impl Seen {
    pub fn new(history: &FileHistory, reach: Reach<'_>) -> Self {
        let mut seen: Vec<_> = history.seen.iter().collect();
        // Of two paths to one file, the later sight wins.
        seen.sort_by_key(|(_, time)| *time);
        let sight = |(path, time): &(String, SystemTime)| {
            Some((reach.resolve(path.as_ref()).ok()?, Sight::At(*time)))
        };
        let files = Mutex::new(seen.into_iter().filter_map(sight).collect());
        Self { began: history.began, files }
    }

    pub fn record(&self, real: PathBuf, version: Version) {
        self.files.lock().insert(real, Sight::Version(version));
    }

    /// The run has just given the file this content.
    pub fn record_written(&self, real: &Path, content: &[u8]) {
        if content.len() as u64 <= MAX_HASHED_BYTES {
            self.record(real.into(), Version::hash(content));
        } else if let Ok(metadata) = real.symlink_metadata() {
            self.record(real.into(), Version::Stamp(Stamp::of(&metadata)));
        }
    }

    /// Fails if the file, which now has this metadata and content, holds an unseen change.
    pub fn check(&self, real: &Path, metadata: &Metadata, content: &[u8]) -> io::Result<()> {
        let sight = self.files.lock().get(real).copied();
        let is_seen = match sight {
            Some(Sight::Version(Version::Stamp(stamp))) => stamp == Stamp::of(metadata),
            Some(Sight::Version(hash)) => hash == Version::hash(content),
            Some(Sight::At(time)) => files::changed_at(metadata) <= time,
            // An empty file, as from `touch`, has nothing to lose.
            None => content.is_empty() || files::changed_at(metadata) <= self.began,
        };
        if is_seen {
            return Ok(());
        }
        let since = if sight.is_some() { "you last saw it" } else { "this run began" };
        Err(io::Error::other(format!(
            "it has changed since {since}, by a command, another run or a person. Read it again, \
             and keep what has changed"
        )))
    }
}
