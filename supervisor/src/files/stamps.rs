//! Whether any of the files that were read has changed since.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

/// The kernel's file clock ticks at least this often. A second write within a tick leaves no trace.
const CLOCK_TICK: Duration = Duration::from_millis(12);

/// A watch takes milliseconds to close, so it is only for many files that are asked about often.
const WATCH_FROM_FILES: usize = 32;
const WATCH_FROM_CHECKS: u32 = 8;

#[derive(Default)]
pub struct Stamps {
    /// Checked every time, since no watch sees a path appear or a folder above it swapped.
    roots: Vec<Stamp>,
    /// What lies below the roots.
    leaves: Vec<Stamp>,
    /// Something was written so lately that its stamp may not be its last.
    unsettled: bool,
    checks: u32,
    watch: Option<Inotify>,
}

struct Stamp {
    path: PathBuf,
    version: Option<Version>,
}

#[derive(PartialEq)]
struct Version {
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        let since = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
        Self { inode: metadata.ino(), size: metadata.len(), changed: UNIX_EPOCH + since }
    }
}

impl Stamp {
    fn holds(&self) -> bool {
        fs::metadata(&self.path).ok().as_ref().map(Version::of) == self.version
    }
}

impl Stamps {
    /// Call this before reading `path`, so that a write in between is seen as a change.
    pub(super) fn note(&mut self, path: &Path, metadata: Option<&Metadata>, is_root: bool) {
        let version = metadata.map(Version::of);
        let is_fresh = |it: &Version| it.changed.elapsed().is_ok_and(|age| age < CLOCK_TICK);
        self.unsettled |= version.as_ref().is_some_and(is_fresh);
        let list = if is_root || version.is_none() { &mut self.roots } else { &mut self.leaves };
        list.push(Stamp { path: path.into(), version });
    }

    /// Once this has said no, the files are to be read again, for new stamps.
    pub fn hold(&mut self) -> bool {
        if self.unsettled || !self.roots.iter().all(Stamp::holds) {
            return false;
        }
        if let Some(watch) = &self.watch {
            return matches!(watch.read_events(), Err(Errno::EAGAIN));
        }
        self.checks = self.checks.saturating_add(1);
        if self.checks == WATCH_FROM_CHECKS && self.leaves.len() >= WATCH_FROM_FILES {
            // If the user is out of watches, the stamps go on doing the job.
            self.watch = self.watch_leaves().ok();
        }
        self.leaves.iter().all(Stamp::holds)
    }

    fn watch_leaves(&self) -> nix::Result<Inotify> {
        let changes = AddWatchFlags::IN_ALL_EVENTS
            - (AddWatchFlags::IN_ACCESS | AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE_NOWRITE);
        let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        for leaf in &self.leaves {
            watch.add_watch(&leaf.path, changes)?;
        }
        Ok(watch)
    }
}
