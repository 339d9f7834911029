//! Files in a workspace that git or an agent will later run unconfined.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use brood_protocol::snapshot::Confinement;

use crate::common::git::Config;
use crate::common::read_settings;
use crate::os::files::{self, Stamp};

pub const IN_PROJECT: &[&str] = &[
    ".agents",
    ".brood",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".githooks",
    ".github/agents",
    ".github/mcp.json",
    ".husky",
    ".mcp.json",
    ".opencode",
    ".pi",
    ".vscode/mcp.json",
    "opencode.json",
    "opencode.jsonc",
];

/// `commondir` would send git elsewhere for the other three.
pub const IN_GIT_DIRECTORY: &[&str] = &["commondir", "config", "config.worktree", "hooks"];

/// The most entries of one tree that are looked at, nearest first.
const MAX_ENTRIES: usize = 10_000;

/// The most changes that are named one by one.
const MAX_LISTED: usize = 1000;

/// The most that a file's time can be behind the clock: one tick of the kernel.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

/// They need not exist, and may be symlinks.
pub fn paths(confinement: &Confinement) -> Vec<PathBuf> {
    let Confinement { cwd, workspace, git, .. } = confinement;
    let projects = cwd.ancestors().take_while(|it| it.starts_with(workspace));
    let mut paths: Vec<_> =
        projects.flat_map(|it| IN_PROJECT.iter().map(|name| it.join(name))).collect();
    paths.extend_from_slice(&confinement.protected);
    let dot_git = workspace.join(".git");
    let mut directories = match git {
        Some(git) => VecDeque::from([git.own.clone()]),
        None => VecDeque::from([dot_git.clone()]),
    };
    let common = git.as_ref().map_or(&dot_git, |git| &git.common);
    paths.extend(moved_hooks(&common.join("config")).map(|hooks| workspace.join(hooks)));
    if dot_git.is_file() {
        paths.push(dot_git);
    }
    for _ in 0..MAX_ENTRIES {
        let Some(directory) = directories.pop_front() else { break };
        if directory.ends_with(".git") || directory.join("HEAD").exists() {
            paths.extend(IN_GIT_DIRECTORY.iter().map(|name| directory.join(name)));
            directories.extend(
                ["modules", "worktrees"].into_iter().flat_map(|it| entries(&directory.join(it))),
            );
        } else {
            // A submodule's name may have slashes.
            directories.extend(entries(&directory));
        }
    }
    paths
}

/// The directory that `core.hooksPath` names.
fn moved_hooks(config: &Path) -> Option<PathBuf> {
    let config = Config::read([config.into()], None);
    let path = Path::new(config.last("core.hookspath")?);
    // The workspace itself cannot be protected.
    path.file_name().map(|_| path.into())
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// How the protected files were at one moment.
pub struct Fingerprints(BTreeMap<PathBuf, (u64, Stamp)>);

impl Fingerprints {
    pub fn take(confinement: &Confinement) -> Self {
        let mut files = BTreeMap::new();
        // A credential store that does not exist yet cannot be masked.
        let unmade = confinement.hidden.iter().filter(|it| it.starts_with(&confinement.workspace));
        for path in unmade.filter(|it| it.exists()) {
            files.insert(path.clone(), Default::default());
        }
        visit(confinement, |path, own, file| {
            files.insert(path, (own.ino(), Stamp::of(file)));
        });
        Self(files)
    }

    /// The files that have been made, changed or removed since, with `others`.
    pub fn changes(&self, confinement: &Confinement, others: Vec<PathBuf>) -> Vec<PathBuf> {
        let now = Self::take(confinement);
        let all: BTreeSet<_> = self.0.keys().chain(now.0.keys()).collect();
        let changed = all.into_iter().filter(|path| self.0.get(*path) != now.0.get(*path));
        list(changed.cloned().chain(others).collect(), confinement)
    }
}

/// The files that were made or changed after `time`, for when the fingerprints are lost.
pub fn changed_since(confinement: &Confinement, time: SystemTime) -> Vec<PathBuf> {
    let (mut changed, time) = (Vec::new(), time - FILE_CLOCK_LAG);
    visit(confinement, |path, own, file| {
        if files::changed_at(own).max(files::changed_at(file)) > time {
            changed.push(path);
        }
    });
    list(changed, confinement)
}

/// Gives each protected file with its own metadata, and that of its target if it is a symlink.
///
/// A directory stands for what cannot be seen in it, because it is unreadable or too large.
fn visit(confinement: &Confinement, mut found: impl FnMut(PathBuf, &Metadata, &Metadata)) {
    for root in paths(confinement) {
        let (mut pending, mut room) = (VecDeque::from([root.clone()]), MAX_ENTRIES);
        while let Some(path) = pending.pop_front() {
            let Ok(own) = path.symlink_metadata() else { continue };
            let target = if own.is_symlink() { path.metadata().ok() } else { None };
            let file = target.as_ref().unwrap_or(&own);
            if !file.is_dir() {
                found(path, &own, file);
                continue;
            }
            // Agents keep whole checkouts in their directories.
            let inside = if path != root && is_checkout(&path) {
                Some(Vec::new())
            } else {
                entries_within(&path, room)
            };
            if inside.is_none() || own.is_symlink() {
                found(path, &own, if inside.is_none() { file } else { &own });
            }
            room -= inside.as_ref().map_or(0, Vec::len);
            pending.extend(inside.into_iter().flatten());
        }
    }
}

/// A directory's entries, unless they are more than `room` or cannot be examined.
fn entries_within(directory: &Path, room: usize) -> Option<Vec<PathBuf>> {
    let listing = fs::read_dir(directory.join(".")).ok()?.flatten().take(room + 1);
    let inside: Vec<_> = listing.map(|entry| directory.join(entry.file_name())).collect();
    (inside.len() <= room).then_some(inside)
}

/// Changes as a report can carry them: as text, and past [`MAX_LISTED`] as their protected roots.
fn list(mut changed: Vec<PathBuf>, confinement: &Confinement) -> Vec<PathBuf> {
    changed.retain(|path| !is_plain_worktree_link(path));
    // Settings lie near the top, and must not be crowded out by a deep tree.
    changed.sort_by_cached_key(|path| path.components().count());
    if changed.len() > MAX_LISTED {
        let roots: BTreeSet<_> = paths(confinement).into_iter().collect();
        for path in &mut changed[MAX_LISTED..] {
            *path = path.ancestors().find(|it| roots.contains(*it)).unwrap_or(path).into();
        }
    }
    let as_text: BTreeSet<_> = changed.iter().map(|path| path.to_string_lossy()).collect();
    as_text.into_iter().map(|path| PathBuf::from(&*path)).collect()
}

fn is_checkout(directory: &Path) -> bool {
    directory.parent().is_some_and(|parent| parent.ends_with("worktrees"))
}

/// What git writes, or removes, for any worktree that comes or goes meanwhile.
fn is_plain_worktree_link(file: &Path) -> bool {
    file.ends_with("commondir")
        && file.parent().is_some_and(is_checkout)
        && (!file.exists() || read_settings(file).is_some_and(|text| text == "../..\n"))
}
