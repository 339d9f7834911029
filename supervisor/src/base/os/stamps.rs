//! Whether any of the files that were read has changed since.

use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::statfs::statfs;
use tokio::net::unix::pipe::Receiver;

/// The kernel's file clock ticks at least this often. A second write within a tick leaves no trace.
const CLOCK_TICK: Duration = Duration::from_millis(12);

const CHANGES: AddWatchFlags = AddWatchFlags::IN_ALL_EVENTS
    .difference(AddWatchFlags::IN_ACCESS)
    .difference(AddWatchFlags::IN_OPEN)
    .difference(AddWatchFlags::IN_CLOSE_NOWRITE);

/// A watch takes milliseconds to close, so it is only for many files that are asked about often.
const WATCH_FROM_FILES: usize = 32;
const WATCH_FROM_CHECKS: u32 = 8;

/// More than the fixed folders that one scan looks for.
const RECENT_ROOTS: usize = 96;

/// ext4, btrfs, XFS, ZFS, F2FS, tmpfs and overlayfs.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x9123_683e, 0x5846_5342, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

/// How often a wait looks, where no watch can be had.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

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

#[derive(Debug, PartialEq)]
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
    pub fn of(path: &Path) -> Self {
        let mut stamps = Self::default();
        stamps.note(path, fs::metadata(path).ok().as_ref(), true);
        stamps
    }

    /// Call this before reading `path`, so that a write in between is seen as a change.
    pub fn note(&mut self, path: &Path, metadata: Option<&Metadata>, is_root: bool) {
        let version = metadata.map(Version::of);
        let is_fresh = |it: &Version| it.changed.elapsed().is_ok_and(|age| age < CLOCK_TICK);
        self.unsettled |= version.as_ref().is_some_and(is_fresh);
        if version.is_some() {
            let list = if is_root { &mut self.roots } else { &mut self.leaves };
            return list.push(Stamp { path: path.into(), version });
        }
        // One folder that is missing stands for all that would be in it.
        let missing = path.ancestors().skip(1).take_while(|it| !it.exists()).last().unwrap_or(path);
        if !self.is_missing(missing) {
            self.roots.push(Stamp { path: missing.into(), version });
        }
    }

    /// Whether `path` is, or is in, something that was noted as missing, and so needs no lookup.
    pub fn is_missing(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        let missing = self.roots.iter().rev().take(RECENT_ROOTS).filter(|it| it.version.is_none());
        let mut rests =
            missing.filter_map(|it| path.strip_prefix(it.path.as_os_str().as_encoded_bytes()));
        rests.any(|rest| rest.first().is_none_or(|it| *it == b'/'))
    }

    /// Text that differs whenever one of the files does.
    pub fn revision(&self) -> String {
        let stamps = self.roots.iter().chain(&self.leaves);
        crate::base::files::digest(
            stamps.map(|Stamp { path, version }| format!("{path:?} {version:?}")),
        )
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
            // Where no watch can be had, the stamps go on doing the job.
            self.watch = self.watch_leaves().ok();
        }
        self.leaves.iter().all(Stamp::holds)
    }

    /// Sleeps until the files are to be read again.
    pub async fn changed(mut self) {
        if self.sleep_on_watch().await.is_err() {
            while self.hold() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
    }

    async fn sleep_on_watch(&self) -> io::Result<()> {
        let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        let events = Receiver::from_owned_fd_unchecked(watch.as_fd().try_clone_to_owned()?)?;
        let all = || self.roots.iter().chain(&self.leaves);
        // Several paths may share a folder, and a watch that is added again must lose nothing.
        let also = AddWatchFlags::from_bits_retain(nix::libc::IN_MASK_ADD);
        let arrivals = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO | also;
        loop {
            for Stamp { path, version } in all() {
                if version.is_some() {
                    add(&watch, path, CHANGES | also)?;
                } else if let Some(folder) = path.ancestors().find(|it| it.is_dir()) {
                    add(&watch, folder, arrivals)?;
                }
            }
            if self.unsettled || !all().all(Stamp::holds) {
                return Ok(());
            }
            events.readable().await?;
            // A busy folder must not keep this busy too.
            tokio::time::sleep(10 * CLOCK_TICK).await;
            while events.try_read(&mut [0; 4096]).is_ok() {}
        }
    }

    fn watch_leaves(&self) -> nix::Result<Inotify> {
        let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        for leaf in &self.leaves {
            add(&watch, &leaf.path, CHANGES)?;
        }
        Ok(watch)
    }
}

/// Refuses a file system that another machine can change, which no watch would see.
fn add(watch: &Inotify, path: &Path, changes: AddWatchFlags) -> nix::Result<()> {
    if !LOCAL_FILE_SYSTEMS.contains(&(statfs(path)?.filesystem_type().0 as u32)) {
        return Err(Errno::EOPNOTSUPP);
    }
    watch.add_watch(path, changes).map(drop)
}
