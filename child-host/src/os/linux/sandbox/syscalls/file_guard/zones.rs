//! What each path is to the guard.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use brood_protocol::snapshot::Confinement;

use crate::common::protected::{self, IN_GIT_DIRECTORY};
use crate::common::reach::nearest;

/// What git writes at the top of the main repository for a linked worktree too. Neither a mount nor
/// Landlock can open these alone.
#[rustfmt::skip]
const SHARED_FILES: &[&str] = &[
    "config.lock", "packed-refs", "packed-refs.lock", "packed-refs.new", "shallow", "shallow.lock",
];

/// All worktrees have the one stash.
const STASH: &[&str] = &["refs/stash", "refs/stash.lock", "logs/refs/stash"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    /// Landlock and the mounts decide.
    Free,
    Closed,
    /// Agent config or hooks among the project's files, which a commit may hold.
    Project,
    /// A repository's config.
    Config,
    /// One of [`SHARED_FILES`].
    Shared,
    /// The record of another worktree.
    Registration,
}

pub struct Zones<'a> {
    confinement: &'a Confinement,
    /// The protected paths, and those that they lead to.
    roots: Vec<PathBuf>,
    /// The git directories of this checkout, and of all checkouts.
    pub own: PathBuf,
    pub common: PathBuf,
    /// The records of the worktrees that the run added.
    added: HashSet<PathBuf>,
}

impl<'a> Zones<'a> {
    pub fn new(confinement: &'a Confinement) -> Self {
        let mut roots = protected::paths(confinement);
        roots.extend(roots.clone().iter().filter_map(|root| root.canonicalize().ok()));
        let dot_git = confinement.workspace.join(".git");
        let (own, common) = match &confinement.git {
            Some(git) => (git.own.clone(), git.common.clone()),
            None => (dot_git.clone(), dot_git),
        };
        roots.push(common.join("config"));
        Self { confinement, roots, own, common, added: HashSet::new() }
    }

    pub fn is_linked_worktree(&self) -> bool {
        self.own != self.common
    }

    pub fn note_new_directory(&mut self, path: &Path) {
        if self.registration(path) == Some(path) && !path.exists() {
            self.added.insert(path.into());
        }
    }

    pub fn of(&self, path: &Path) -> Zone {
        let Confinement { workspace, protected, hidden, .. } = self.confinement;
        if let Ok(inside) = path.strip_prefix(&self.common) {
            return self.in_repository(path, inside);
        }
        let Some(root) = self.roots.iter().find(|root| path.starts_with(root)) else {
            return Zone::Free;
        };
        if nearest([workspace], path) <= nearest(hidden, path)
            || nearest(protected, path).is_some()
            || root.ends_with(".git")
        {
            Zone::Closed
        } else if path.starts_with(root.join("worktrees")) {
            // Agents keep whole checkouts in their directories.
            Zone::Free
        } else {
            Zone::Project
        }
    }

    fn in_repository(&self, path: &Path, inside: &Path) -> Zone {
        let is_one_of = |names: &[&str]| names.iter().any(|name| inside == Path::new(name));
        if self.is_linked_worktree() && is_one_of(STASH) {
            return Zone::Closed;
        }
        if self.is_linked_worktree() && is_one_of(SHARED_FILES) {
            return Zone::Shared;
        }
        let registration = self.registration(path).filter(|it| *it != self.own);
        if registration.is_some_and(|it| self.added.contains(it)) {
            return Zone::Free;
        }
        let is_setting = |it: &&Path| {
            IN_GIT_DIRECTORY.iter().any(|name| it.ends_with(name))
                && it.parent().is_some_and(|parent| self.is_git_directory(parent))
        };
        match path.ancestors().find(is_setting) {
            Some(it) if it.ends_with("config") || it.ends_with("config.worktree") => Zone::Config,
            // `git init` copies these, and git never runs them.
            Some(_) if path.extension().is_some_and(|it| it == "sample") => Zone::Free,
            Some(_) => Zone::Closed,
            None if registration.is_some() => Zone::Registration,
            None => Zone::Free,
        }
    }

    /// The directory in `.git/worktrees` that holds `path`.
    fn registration<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let all = self.common.join("worktrees");
        path.ancestors().find(|it| it.parent() == Some(&all))
    }

    /// A remote's refs have a `HEAD` too, and a branch may be called `config`.
    fn is_git_directory(&self, directory: &Path) -> bool {
        directory.strip_prefix(&self.common).is_ok_and(|inside| {
            directory == self.common
                || !inside.iter().any(|it| it == "refs") && directory.join("HEAD").exists()
        })
    }

    /// Whether `path` was among the protected ones before the run changed anything.
    pub fn was_protected(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| root == path)
    }

    /// Whether something protected lies, or would lie, below `path`.
    pub fn is_above_protected(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| root != path && root.starts_with(path))
    }

    /// Whether renaming a directory would take something guarded away, or put it in place.
    pub fn moves_guarded(&self, from: &Path, to: &Path) -> bool {
        let stash = STASH.iter().filter(|_| self.is_linked_worktree());
        let others: Vec<_> = stash.chain(&["worktrees"]).map(|it| self.common.join(it)).collect();
        self.roots.iter().chain(&others).any(|root| {
            let below = root.strip_prefix(from).or_else(|_| root.strip_prefix(to));
            below.is_ok_and(|below| from.join(below).symlink_metadata().is_ok())
        })
    }
}
