//! What a run has seen of each file, so that `write` never drops text that it has not.
//!
//! A change by the run's own shell counts as unseen: nothing tells it from the user's saving the
//! file while a command runs, and the model has not seen what a formatter made of it either.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brood_protocol::keeper::FileHistory;
use parking_lot::Mutex;

use crate::common::Reach;
use crate::os::files::{self, Stamp};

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

    fn matches(self, metadata: &Metadata, content: &[u8]) -> bool {
        match self {
            Self::Hash(_) => self == Self::hash(content),
            Self::Stamp(stamp) => stamp == Stamp::of(metadata),
        }
    }

    fn hash(content: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(content);
        Self::Hash(hasher.finish())
    }
}

/// A line and a column, both from 1.
pub type Position = (usize, usize);

pub const WHOLE_FILE: Range<Position> = (1, 1)..(usize::MAX, 1);

enum Sight {
    /// With the parts of it that the model knows, in the order of their starts.
    Version(Version, Vec<Range<Position>>),
    /// An earlier process of this run saw it, as it was at this time.
    At(SystemTime),
}

pub struct Seen {
    began: SystemTime,
    workspace: PathBuf,
    files: Mutex<HashMap<PathBuf, Sight>>,
    /// This turn's reads. The model made the turn's other calls before it had their results.
    unsent: Mutex<Vec<Read>>,
}

/// Who made a call. Code has its result at once, and the model at its next turn.
#[derive(Clone, Copy)]
pub enum Reader {
    Model,
    Code,
}

pub struct Read {
    pub real: PathBuf,
    pub version: Version,
    pub part: Range<Position>,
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
        Self {
            began: history.began,
            workspace: reach.0.workspace.clone(),
            files,
            unsent: Mutex::default(),
        }
    }

    pub fn record_read(&self, reader: Reader, read: Read) {
        match reader {
            Reader::Model => self.unsent.lock().push(read),
            Reader::Code => self.learn(read),
        }
    }

    /// The model has now been sent all that it read.
    pub fn begin_turn(&self) {
        self.unsent.lock().drain(..).for_each(|read| self.learn(read));
    }

    fn learn(&self, Read { real, version, part }: Read) {
        let mut files = self.files.lock();
        match files.get_mut(&real) {
            Some(Sight::Version(known, parts)) if *known == version => {
                parts.insert(parts.partition_point(|it| it.start <= part.start), part);
            }
            _ => drop(files.insert(real, Sight::Version(version, vec![part]))),
        }
    }

    /// The run has just given the file this content. After an edit, it knows no more of it than before.
    pub fn record_change(&self, real: &Path, content: &[u8], extent: Extent) {
        let version = if content.len() as u64 <= MAX_HASHED_BYTES {
            Version::hash(content)
        } else {
            let Ok(metadata) = real.symlink_metadata() else { return };
            Version::Stamp(Stamp::of(&metadata))
        };
        self.unsent.lock().extract_if(.., |read| read.real == real).for_each(|it| self.learn(it));
        let mut files = self.files.lock();
        match (files.get_mut(real), extent) {
            (Some(Sight::Version(known, _)), Extent::Part) => *known = version,
            _ => drop(files.insert(real.into(), Sight::Version(version, vec![WHOLE_FILE]))),
        }
    }

    /// What the model does not know of the file, which now has this metadata and content.
    pub fn unseen(&self, real: &Path, metadata: &Metadata, content: &[u8]) -> Option<Unseen> {
        match self.files.lock().get(real) {
            Some(Sight::Version(version, parts)) if version.matches(metadata, content) => {
                let reach = |reached: Position, part: &Range<Position>| {
                    if part.start <= reached { reached.max(part.end) } else { reached }
                };
                let reached = parts.iter().fold(WHOLE_FILE.start, reach);
                (reached < WHOLE_FILE.end).then_some(Unseen::From(reached))
            }
            Some(Sight::At(time)) if files::changed_at(metadata) <= *time => None,
            Some(_) => Some(Unseen::ChangeSinceSight),
            // An empty file, as from `touch`, has nothing to lose.
            None if content.is_empty() => None,
            None if files::changed_at(metadata) <= self.began && !self.has_moved(real) => None,
            None => Some(Unseen::ChangeSinceStart),
        }
    }

    /// Whether a directory above the file was renamed, which changes that directory's ctime alone.
    fn has_moved(&self, real: &Path) -> bool {
        let is_inside = |it: &&Path| it.starts_with(&self.workspace) && *it != self.workspace;
        real.ancestors().skip(1).take_while(is_inside).flat_map(Path::metadata).any(|directory| {
            let changed = files::changed_at(&directory);
            changed > self.began && directory.modified().is_ok_and(|it| it != changed)
        })
    }
}

/// How much of a file a change gives anew.
#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    Part,
}

/// What replacing a whole file would lose.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Unseen {
    #[error("it has changed since you last saw it, {READ_AGAIN}")]
    ChangeSinceSight,
    #[error("it has changed since this run began, {READ_AGAIN}")]
    ChangeSinceStart,
    #[error(
        "you have read only part of it, and the rest would be lost. Use `edit`, or read on with \
         offset={} and column={}", .0.0, .0.1
    )]
    From(Position),
}

const READ_AGAIN: &str =
    "by a command, another run or a person. Read it again, and keep what has changed";
