//! Keeps a writer's commands out of protected files, and lets git do its ordinary work there.
//!
//! Mounts cannot guard a file that does not exist yet, and Landlock cannot guard one inside a
//! writable directory at all. The guard refuses such writes by path. A caller that changes its path
//! while the guard looks gets past that, so mounts still cover what they can, and the keeper reports
//! every change.
//!
//! git must be able to replace tracked agent config, or a checkout would stop halfway. The guard
//! makes those writes for it and records them, and the keeper reviews them when the run ends.

mod hard_links;
mod mounts;
mod zones;

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use brood_protocol::snapshot::Confinement;
use nix::errno::Errno;
use nix::fcntl::{OFlag, readlinkat};
use nix::sys::stat::Mode;

use self::zones::{Zone, Zones};
use super::Outside;
use super::call::Call;
use super::changes::{Change, Operation};
use crate::common::git::{self, Repository};
use crate::common::reach::nearest;
use crate::os::linux::sandbox::review::{GitWrite, Version};
use crate::os::linux::sandbox::sys::Answer;
use crate::os::linux::sandbox::{Isolation, Setup};

const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// The forms of `git stash` that remove an entry.
const TAKES_STASH: [&str; 4] = ["branch", "clear", "drop", "pop"];

pub struct FileGuard<'a> {
    confinement: &'a Confinement,
    has_mounts: bool,
    /// Found at the first change, so that commands which only read pay nothing.
    zones: Option<Zones<'a>>,
    /// The commits that the refs named before the run could move any.
    tips: Option<Vec<String>>,
    /// The config files of repositories that the run made.
    new_configs: HashSet<PathBuf>,
    /// Writes that may still be going on, each with its thread.
    open: Vec<(u32, GitWrite)>,
    finished: Vec<GitWrite>,
    has_sent_tips: bool,
}

impl<'a> FileGuard<'a> {
    pub fn new(setup: Setup<'a>) -> Self {
        Self {
            confinement: &setup.spec.confinement,
            has_mounts: setup.isolation == Isolation::Namespaces,
            zones: None,
            tips: None,
            new_configs: HashSet::new(),
            open: Vec::new(),
            finished: Vec::new(),
            has_sent_tips: false,
        }
    }

    /// `None` leaves the change to the kernel.
    pub fn answer(&mut self, call: &Call, change: &Change) -> io::Result<Option<Answer>> {
        self.finish_writes(|thread| thread == call.caller());
        let Change { path, operation } = change;
        let zones = self.zones.get_or_insert_with(|| Zones::new(self.confinement));
        if matches!(operation, Operation::MakeDirectory { .. }) {
            zones.note_new_directory(path);
        }
        let (zone, source) = (zones.of(path), change.source().map(|from| zones.of(from)));
        if zone == Zone::Project || git::can_move_refs(&zones.common, path) {
            self.tips.get_or_insert_with(|| git::tips(&zones.own, &zones.common));
        }
        let is_refused = match operation {
            Operation::Rename { from, .. } if from.is_dir() => {
                zone != Zone::Free || zones.moves_guarded(from, path)
            }
            // A symlink or a `.git` file would lead to something unprotected.
            Operation::Open { .. }
            | Operation::Symlink { .. }
            | Operation::Link { .. }
            | Operation::Rename { .. } => zones.is_above_protected(path) && !path.is_dir(),
            _ => false,
        };
        let in_shared_repository = zones.is_linked_worktree() && path.starts_with(&zones.common);
        if is_refused || in_shared_repository && is_lock(path) && takes_stash(call) {
            return Err(Errno::EROFS.into());
        }

        // An overlay's top cannot go, and `rm -rf node_modules && npm install` needs it only empty.
        if *operation == Operation::RemoveDirectory
            && self.confinement.borrowed.iter().any(|it| it.target == *path)
            && fs::read_dir(path)?.next().is_none()
        {
            return Ok(Some(Answer::Return(0)));
        }

        let is_rename = matches!(operation, Operation::Rename { .. });
        match (zone, source, operation) {
            (Zone::Free, None, Operation::Open { .. } | Operation::Other)
                if self.is_plain_workspace_path(path) =>
            {
                hard_links::unshare(call.outside, path).map(|()| None)
            }
            (Zone::Free, None | Some(Zone::Free), _) => Ok(None),
            // `mkdir -p` tries each level, and an empty directory of hooks runs nothing.
            (_, _, Operation::MakeDirectory { .. }) if path.exists() || path.ends_with("hooks") => {
                if zone == Zone::Project && is_git(call) {
                    return change.carry_out(call).map(Some);
                }
                Ok(None)
            }
            (Zone::Config, _, Operation::Rename { from, .. })
                if *from == path.with_added_extension("lock") =>
            {
                self.save_config(call, from, path).map(Some)
            }
            // git gives its lock the mode of the config, which is written in place and keeps that.
            (Zone::Shared, _, Operation::SetMode) => Ok(Some(Answer::Return(0))),
            (Zone::Shared, None | Some(Zone::Shared), _) if is_git(call) => {
                change.carry_out(call).map(Some)
            }
            (Zone::Registration, None | Some(Zone::Registration), _)
                if is_upkeep(change) && is_git(call) =>
            {
                Ok(None)
            }
            (Zone::Project, None, _) if is_git(call) || is_huskys(path) => {
                self.write_for_git(call, change).map(Some)
            }
            // `git mv`. The handler could move any of the user's files, so both ends are checked.
            (Zone::Project | Zone::Free, Some(Zone::Project | Zone::Free), _)
                if is_rename && self.stays_in_workspace(change) && is_git(call) =>
            {
                self.write_for_git(call, change).map(Some)
            }
            _ => Err(Errno::EROFS.into()),
        }
    }

    /// The writes that have been finished since this was last asked.
    pub fn take_writes(&mut self, outside: &Outside) -> Vec<GitWrite> {
        self.finish_writes(|thread| readlinkat(&outside.proc, &*format!("{thread}/exe")).is_err());
        if let Some(first) = self.finished.first_mut().filter(|_| !self.has_sent_tips) {
            first.tips = self.tips.clone().unwrap_or_default();
            self.has_sent_tips = true;
        }
        std::mem::take(&mut self.finished)
    }

    /// git writes one file at a time, so a thread that has moved on or ended is done with it.
    fn finish_writes(&mut self, is_done: impl Fn(u32) -> bool) {
        let done = self.open.extract_if(.., |(thread, _)| is_done(*thread));
        self.finished.extend(done.map(|(_, write)| write.finish()));
    }

    fn is_plain_workspace_path(&self, path: &Path) -> bool {
        let Confinement { workspace, hidden, .. } = self.confinement;
        nearest([workspace], path) > nearest(hidden, path)
    }

    fn stays_in_workspace(&self, change: &Change) -> bool {
        self.is_plain_workspace_path(&change.path)
            && change.source().is_some_and(|it| self.is_plain_workspace_path(it) && !it.is_dir())
    }

    fn write_for_git(&mut self, call: &Call, change: &Change) -> io::Result<Answer> {
        let is_protected = self.zones.as_ref().is_some_and(|it| it.of(&change.path) != Zone::Free);
        match change.operation {
            // The directory is a mount point, and it is no loss that it stays.
            Operation::RemoveDirectory => match change.carry_out(call) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => Ok(Answer::Return(0)),
                answer => answer,
            },
            Operation::MakeDirectory { .. } => change.carry_out(call),
            _ if !is_protected => self.carry_out_past_mounts(call, change),
            _ => {
                let write = GitWrite::begin(change.path.clone(), Version::read(&change.path)?);
                let answer = self.carry_out_past_mounts(call, change)?;
                self.open.push((call.caller(), write));
                Ok(answer)
            }
        }
    }

    /// Files in a protected directory share its mount, which does not hold the guard back.
    fn carry_out_past_mounts(&self, call: &Call, change: &Change) -> io::Result<Answer> {
        let is_in_place =
            matches!(change.operation, Operation::Open { .. }) && change.path.exists();
        let zones = self.zones.as_ref().filter(|_| self.has_mounts && !is_in_place);
        let mut mounted: Vec<_> = change.source().into_iter().chain([&*change.path]).collect();
        mounted.retain(|path| zones.is_some_and(|it| it.was_protected(path)));
        for path in &mounted {
            mounts::uncover(path);
        }
        let answer = change.carry_out(call);
        for path in &mounted {
            mounts::cover(path)?;
        }
        answer
    }

    /// Takes the new config from git's lock file, if all that it changes is harmless.
    fn save_config(&mut self, call: &Call, lock: &Path, config: &Path) -> io::Result<Answer> {
        let outside = call.outside;
        let read = |path| {
            let file = outside.open_regular(path, OFlag::O_RDONLY, Mode::empty())?;
            if file.metadata()?.len() > MAX_CONFIG_BYTES {
                return Err(Errno::EFBIG.into());
            }
            io::read_to_string(file.take(MAX_CONFIG_BYTES))
        };
        let old = match read(config) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.new_configs.extend(config.ends_with("config").then(|| config.into()));
                String::new()
            }
            old => old?,
        };
        // git writes a submodule's first settings before the guard can tell it for a repository.
        let is_submodule = config.ancestors().any(|it| it.ends_with("modules"));
        let was_there = self.zones.as_ref().is_some_and(|it| it.was_protected(config));
        let repository = match (was_there && !self.new_configs.contains(config), is_submodule) {
            (true, _) => Repository::Users,
            (false, true) => Repository::NewSubmodule,
            (false, false) => Repository::New,
        };
        let new = read(lock)?;
        if !git::is_harmless_change(&old, &new, repository) {
            return Err(Errno::EROFS.into());
        }
        call.check_waiting()?;
        // Replacing the file would undo the mount that guards it. git's lock keeps other writers out.
        if new != old {
            let (flags, mode) = (OFlag::O_WRONLY | OFlag::O_CREAT, Mode::from_bits_truncate(0o666));
            let mut file = outside.open_regular(config, flags, mode)?;
            file.write_all(new.as_bytes())?;
            file.set_len(new.len() as u64)?;
        }
        Change { path: lock.into(), operation: Operation::RemoveFile }.carry_out(call)
    }
}

/// Any program can pass for git, which is why what it writes is reviewed.
fn is_git(call: &Call) -> bool {
    call.read_proc("comm").is_ok_and(|name| name == "git\n" || name.starts_with("git-"))
}

/// husky writes its own hooks again at each `npm install`.
fn is_huskys(path: &Path) -> bool {
    path.ancestors().any(|it| it.ends_with(".husky/_"))
}

fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "lock")
}

/// `git gc` and `git branch -m` replace another worktree's files by way of locks.
fn is_upkeep(change: &Change) -> bool {
    is_lock(change.source().unwrap_or(&change.path)) && !change.path.ends_with("gitdir")
}

/// Refused at its first lock, such a command has changed nothing yet.
fn takes_stash(call: &Call) -> bool {
    let line = call.read_proc("cmdline").unwrap_or_default();
    let mut rest = line.split('\0').skip_while(|word| *word != "stash").skip(1);
    rest.next().is_some_and(|action| TAKES_STASH.contains(&action))
}
