//! A run's own checkout, and the way back for its work.

use std::fmt;
use std::path::PathBuf;

use super::methods::params;
use super::{FileDiff, RunId, wire};

/// The most paths that a sentence names.
const MAX_NAMED: usize = 200;

params! {
    /// A worktree run's work so far, committed or not.
    pub struct RunDiff {
        pub run_id: RunId,
        /// Gives `diffs` in place of the patch.
        #[serde(default)]
        pub rendered: bool,
    }

    /// Merges an ended worktree run's work into the files of a checkout: all of it, or none.
    pub struct RunApply {
        pub run_id: RunId,
        /// If this is in a checkout of the run's repository, that gets the work. Otherwise the
        /// checkout of the run's session does.
        pub cwd: Option<PathBuf>,
        /// A person lets it change files that git or an agent runs unconfined.
        #[serde(default)]
        pub allow_protected: bool,
    }

    /// Removes an ended run's checkout and branch, with whatever work is in them.
    pub struct RunDiscard {
        pub run_id: RunId,
    }
}

wire! {
    #[derive(Copy, Eq, PartialOrd, Ord, Default)]
    pub enum Isolation {
        #[default]
        None,
        Worktree,
    }

    /// A run's own checkout. Each list holds at most 200 paths.
    #[derive(Default)]
    pub struct Worktree {
        /// It is deleted with the checkout if it has no new commit.
        pub branch: String,
        /// The commit that it began at.
        pub base: String,
        /// If it began at another run's work: the commit that that work began at.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub origin: Option<String>,
        /// That other run, whose installed packages it gets too.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base_run: Option<RunId>,
        /// The branch's last commit.
        pub head: String,
        /// Null, with `head` and `changed` out of date, if its end was not seen, as after a crash.
        pub commits: Option<u32>,
        /// The files that differ from `base`, or from the commit that it has rebased onto.
        pub changed: Vec<String>,
        /// Ignored files and directories that the run made. They stay in `path`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub ignored: Vec<String>,
        /// The parent's uncommitted files, which the run did not see.
        pub unseen: Vec<String>,
        /// Null once it is removed. After a run's end, it is there only if it holds uncommitted work.
        pub path: Option<PathBuf>,
        /// A commit with its work as it was last applied.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub applied: Option<String>,
        /// A commit with work that was discarded and never applied. It lasts until git prunes it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub discarded: Option<String>,
    }

    pub struct Patch {
        /// In git's format, with binary files.
        pub patch: String,
        /// The exact bytes, if they are not UTF-8.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub patch_base64: Option<String>,
        pub files: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub diffs: Option<Vec<FileDiff>>,
    }

    pub struct Applied {
        pub outcome: ApplyOutcome,
        /// The files that were changed, or else those that stood in the way.
        pub files: Vec<String>,
        pub checkout: PathBuf,
    }

    #[derive(Copy, Eq)]
    pub enum ApplyOutcome {
        Applied,
        /// Nothing was changed, since the work conflicts with the checkout.
        Conflict,
        /// Nothing was changed, since the work changes files that git or an agent runs unconfined.
        Protected,
    }
}

impl Worktree {
    /// The commit that its patch starts from, which takes in any work that it built on.
    pub fn origin(&self) -> &str {
        self.origin.as_ref().unwrap_or(&self.base)
    }

    /// Whether a diff or an apply may have anything to bring.
    pub fn may_have_work(&self) -> bool {
        self.commits.is_none() || !self.changed.is_empty()
    }
}

impl fmt::Display for Worktree {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let branch = &self.branch;
        match self.commits {
            Some(0) if self.path.is_none() => write!(formatter, "Its worktree holds no work.")?,
            Some(1) => write!(formatter, "The branch {branch} has 1 new commit.")?,
            Some(commits) => write!(formatter, "The branch {branch} has {commits} new commits.")?,
            None => write!(formatter, "The branch {branch} may have new commits.")?,
        }
        if !self.changed.is_empty() {
            write!(formatter, " Changed: {}.", list(&self.changed))?;
        }
        if !self.ignored.is_empty() {
            write!(formatter, " Ignored by git, and so never applied: {}.", list(&self.ignored))?;
        }
        if let Some(path) = &self.path {
            write!(formatter, " Work that is not on the branch is kept in {}.", path.display())?;
        }
        if !self.unseen.is_empty() {
            write!(
                formatter,
                " It did not see the uncommitted changes to: {}.",
                list(&self.unseen)
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (checkout, files) = (self.checkout.display(), list(&self.files));
        match self.outcome {
            ApplyOutcome::Applied if self.files.is_empty() => {
                write!(formatter, "There was nothing that {checkout} does not have already.")
            }
            ApplyOutcome::Applied => {
                write!(formatter, "Applied to {checkout}, uncommitted: {files}.")
            }
            ApplyOutcome::Conflict => write!(formatter, "Nothing was applied. Conflicts: {files}."),
            ApplyOutcome::Protected => write!(
                formatter,
                "Nothing was applied. It changes files that git or an agent runs unconfined: {files}."
            ),
        }
    }
}

fn list(paths: &[String]) -> String {
    match paths.split_at_checked(MAX_NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}
