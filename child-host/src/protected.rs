//! Files in a workspace that git or an agent will later run unconfined.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brood_protocol::snapshot::Confinement;

use crate::read_settings;

pub const IN_PROJECT: &[&str] = &[
    ".agents",
    ".brood",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".githooks",
    ".github/agents",
    ".husky",
    ".mcp.json",
    ".opencode",
    ".pi",
    ".vscode/mcp.json",
    "opencode.json",
    "opencode.jsonc",
];

/// `commondir` would send git elsewhere for the other three.
const IN_GIT_DIRECTORY: &[&str] = &["commondir", "config", "config.worktree", "hooks"];

/// The most entries of one tree that are looked at, nearest first.
const MAX_ENTRIES: usize = 10_000;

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
    let config = read_settings(config)?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    let (_, path) = settings.rfind(|(key, _)| key.trim().eq_ignore_ascii_case("hookspath"))?;
    let path = Path::new(path.trim().trim_matches('"'));
    // The workspace itself cannot be protected.
    path.file_name().map(|_| path.into())
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// How the protected files were at one moment. No process can set a change time back.
pub struct Fingerprints(BTreeMap<PathBuf, (u64, u64, i64, i64)>);

impl Fingerprints {
    pub fn take(confinement: &Confinement) -> Self {
        // A credential store that does not exist yet cannot be masked.
        let unmade = confinement.hidden.iter().filter(|it| it.starts_with(&confinement.workspace));
        let mut files = BTreeMap::new();
        for path in unmade.filter(|it| it.exists()) {
            files.insert(path.clone(), Default::default());
        }
        for root in paths(confinement) {
            let mut pending = VecDeque::from([root]);
            for visited in 0..MAX_ENTRIES {
                let Some(path) = pending.pop_front() else { break };
                let Ok(own) = path.symlink_metadata() else { continue };
                let target = if own.is_symlink() { path.metadata().ok() } else { None };
                let file = target.as_ref().unwrap_or(&own);
                // Agents keep whole checkouts in their directories.
                if file.is_dir() && (visited == 0 || !is_checkout(&path)) {
                    pending.extend(entries(&path));
                }
                if !file.is_dir() {
                    files.insert(path, (own.ino(), file.size(), file.ctime(), file.ctime_nsec()));
                } else if own.is_symlink() {
                    files.insert(path, (own.ino(), 0, own.ctime(), own.ctime_nsec()));
                }
            }
        }
        Self(files)
    }

    /// The files that have been made, changed or removed since.
    pub fn changes(&self, confinement: &Confinement) -> Vec<PathBuf> {
        let now = Self::take(confinement);
        let all: BTreeSet<_> = self.0.keys().chain(now.0.keys()).collect();
        let changed = all.into_iter().filter(|path| self.0.get(*path) != now.0.get(*path));
        changed.filter(|path| !is_plain_worktree_link(path)).cloned().collect()
    }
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
