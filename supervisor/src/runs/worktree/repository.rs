//! git's plumbing on one checkout, through a git directory that only brood has written.
//!
//! git then reads the repository's own config, and never a checkout's `.git` file, `commondir` or
//! `config.worktree`, which a run may have written. The user's index stays as it is.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use brood_child_host::common::git::{DotGit, common_directory};
use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::snapshot::GitDirectories;
use serde::{Deserialize, Serialize};

use super::git::{self, Git, failure};
use crate::base::panics;
use crate::policy::confinement;

const EMAIL: &str = "brood@localhost";

const SUBMODULE_MODE: &str = "160000";

/// Files on disk, and the repository that they belong to.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    pub root: PathBuf,
    pub git: GitDirectories,
}

impl Checkout {
    /// A checkout of the user's.
    pub fn at(root: &Path) -> Result<Self, Error> {
        Self::with(root, confinement::git::directories(root))
    }

    /// `linked` is set where `.git` is a file.
    pub fn with(root: &Path, linked: Option<GitDirectories>) -> Result<Self, Error> {
        let own = root.join(".git");
        let git = linked.unwrap_or_else(|| GitDirectories { common: own.clone(), own });
        if !git.common.is_dir() {
            let message = format!("{} is not a git repository", root.display());
            return Err(ErrorCode::WorktreeFailed.with(message));
        }
        Ok(Self { root: root.into(), git })
    }

    /// A submodule of a worktree, which has its repository inside it.
    pub fn nested(root: &Path) -> Self {
        let own = root.join(".git");
        Self { root: root.into(), git: GitDirectories { common: own.clone(), own } }
    }

    /// The submodule that is checked out at `path`. A run may have written its `.git` file, so that
    /// counts only if it names a part of this checkout or its repository.
    pub fn submodule(&self, path: &Path) -> Option<Self> {
        let root = self.root.join(path);
        let DotGit::Names(own) = DotGit::of(&root) else { return None };
        let common = common_directory(&own);
        let is_inside = |path: &Path| {
            let is_real = path.canonicalize().is_ok_and(|real| real == path);
            is_real && (path.starts_with(&self.root) || path.starts_with(&self.git.common))
        };
        (is_inside(&root) && is_inside(&own) && is_inside(&common))
            .then_some(Self { root, git: GitDirectories { own, common } })
    }

    /// git as the checkout's own user runs it, with leave only to read.
    pub fn git(&self, git: &Git) -> Git {
        git.at(&self.root).reading(&self.git.common)
    }
}

/// One path that differs between two trees.
pub struct Change {
    pub path: PathBuf,
    pub old: Option<TreeEntry>,
    pub new: Option<TreeEntry>,
}

pub struct TreeEntry {
    pub is_submodule: bool,
    pub id: String,
}

impl Change {
    pub fn is_of_submodule(&self) -> bool {
        self.old.iter().chain(&self.new).any(|entry| entry.is_submodule)
    }

    /// The commits that a submodule went from and to, unless it was added or removed.
    pub fn submodule_commits(&self) -> Option<(&str, &str)> {
        let (old, new) = self.old.as_ref().zip(self.new.as_ref())?;
        (old.is_submodule && new.is_submodule).then_some((&old.id, &new.id))
    }
}

pub struct Repository {
    /// It may read the files, and add objects.
    pub git: Git,
    root: PathBuf,
    directory: PathBuf,
}

impl Repository {
    /// The repository in `common`, with an empty index and the files in `root`.
    pub fn open(git: &Git, common: &Path, root: &Path) -> Result<Self, Error> {
        let directory = git.temporary_directory()?;
        fs::write(directory.join("HEAD"), "ref: refs/heads/brood/none\n").map_err(failure)?;
        fs::write(directory.join("commondir"), common.as_os_str().as_bytes()).map_err(failure)?;
        let mut git = git.at(root).reading(common);
        for name in ["objects", "lfs"] {
            git = git.writing(&common.join(name));
        }
        // Spelt from `common`, so that the user's `includeIf "gitdir:…"` settings apply.
        let depth = common.canonicalize().map_err(failure)?.components().count();
        let mut spelt = common.join("../".repeat(depth - 1));
        spelt.extend(directory.components().skip(1));
        git = git.with_variable("GIT_DIR", spelt).with_variable("GIT_WORK_TREE", root);
        Ok(Self { git, root: root.into(), directory })
    }

    /// The same, for commands that need no files.
    pub fn bare(git: &Git, common: &Path) -> Result<Self, Error> {
        Self::open(git, common, &git.temporary_directory()?)
    }

    /// Starts from a copy of the index in `own`, whose file times spare git from reading every file.
    pub async fn copy_index(&self, own: &Path) -> Result<(), Error> {
        let (git, own, directory) = (self.git.clone(), own.to_owned(), self.directory.clone());
        let copy = move || -> io::Result<()> {
            for entry in fs::read_dir(&own)? {
                let name = entry?.file_name();
                if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                    let (mut index, _) = git.reach().open(&own.join(&name))?;
                    let mut copy = File::create_new(directory.join(name))?;
                    io::copy(&mut index, &mut copy)?;
                    // git distrusts the times of files that are no older than the index.
                    copy.set_modified(index.metadata()?.modified()?)?;
                }
            }
            Ok(())
        };
        panics::blocking(copy).await?.map_err(|error| failure(format!("its index: {error}")))
    }

    /// Has the index hold each tracked file as it is on disk. Submodules keep their entries.
    pub async fn update_tracked(&self) -> Result<(), Error> {
        // These two flags hide a file's changes. A file outside a sparse checkout has not been removed.
        let listing = self.git.bytes(&["ls-files", "-v", "-z"]).await?;
        let (mut assumed, mut skipped) = (Vec::new(), Vec::new());
        for entry in git::entries(&listing) {
            let [tag, _, name @ ..] = entry else { continue };
            if tag.is_ascii_lowercase() {
                assumed.push(git::path(name));
            }
            if tag.eq_ignore_ascii_case(&b'S') && self.has(&git::path(name)) {
                skipped.push(git::path(name));
            }
        }
        self.git
            .feed(&["update-index", "--no-assume-unchanged", "-z", "--stdin"], &assumed)
            .await?;
        self.git.feed(&["update-index", "--no-skip-worktree", "-z", "--stdin"], &skipped).await?;

        let args = ["diff-files", "--raw", "-z", "--ignore-submodules=all"];
        let differing = parse_changes(&self.git.bytes(&args).await?);
        let (gone, present): (Vec<_>, Vec<_>) =
            differing.into_iter().map(|it| it.path).partition(|path| !self.has_file(path));
        self.git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &gone).await?;
        self.add(&present).await
    }

    /// Has the index hold these files as they are on disk, ignored or not.
    pub async fn add(&self, files: &[PathBuf]) -> Result<(), Error> {
        self.git.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], files).await
    }

    pub async fn write_tree(&self) -> Result<String, Error> {
        self.git.run(&["write-tree"]).await
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String, Error> {
        self.git.run(&["rev-parse", &format!("{commit}^{{tree}}")]).await
    }

    /// A commit that no branch names.
    pub async fn commit_tree(&self, tree: &str, parent: &str) -> Result<String, Error> {
        let mut git = self.git.clone();
        for who in ["AUTHOR", "COMMITTER"] {
            git = git.with_variable(&format!("GIT_{who}_NAME"), "brood");
            git = git.with_variable(&format!("GIT_{who}_EMAIL"), EMAIL);
        }
        git.run(&["commit-tree", "--no-gpg-sign", "-m", "Uncommitted work", "-p", parent, tree])
            .await
    }

    /// The parent of `commit`, if [`Self::commit_tree`] made that.
    pub async fn before_uncommitted(&self, commit: &str) -> Result<Option<String>, Error> {
        let args = ["rev-list", "-1", "--no-commit-header", "--format=%ae %P", commit];
        let line = self.git.run(&args).await?;
        Ok(line.split_once(' ').filter(|it| it.0 == EMAIL).map(|it| it.1.into()))
    }

    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>, Error> {
        let args = ["diff-tree", "-r", "--raw", "-z", "--ignore-submodules=none", from, to];
        Ok(parse_changes(&self.git.bytes(&args).await?))
    }

    /// The path and commit of each submodule in `commit`.
    pub async fn submodules(&self, commit: &str) -> Result<Vec<(PathBuf, String)>, Error> {
        // `-d` leaves out the files, and not the submodules.
        let listing = self.git.bytes(&["ls-tree", "-r", "-d", "-z", commit]).await?;
        let submodule = |entry: &[u8]| {
            let (fields, name) = entry.split_at(memchr::memchr(b'\t', entry)?);
            let id = str::from_utf8(fields).ok()?.strip_prefix("160000 commit ")?;
            Some((git::path(&name[1..]), id.to_owned()))
        };
        Ok(git::entries(&listing).filter_map(submodule).collect())
    }

    /// The first thing on the way to `path` that is not a directory.
    pub fn first_file_on(&self, path: &Path) -> Option<PathBuf> {
        let mut walked = PathBuf::new();
        for component in path {
            walked.push(component);
            if !self.root.join(&walked).symlink_metadata().ok()?.is_dir() {
                return Some(walked);
            }
        }
        None
    }

    pub fn has(&self, path: &Path) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    fn has_file(&self, path: &Path) -> bool {
        self.first_file_on(path).is_some_and(|file| file == path)
    }
}

/// Reads `--raw -z`, where each path follows `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`.
fn parse_changes(output: &[u8]) -> Vec<Change> {
    let entries: Vec<_> = git::entries(output).collect();
    let change = |pair: &[&[u8]]| {
        let fields: Vec<_> = str::from_utf8(pair[0]).ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _] = fields[..] else { return None };
        let entry = |mode: &str, id: &str| {
            (mode != "000000")
                .then(|| TreeEntry { is_submodule: mode == SUBMODULE_MODE, id: id.into() })
        };
        let (old, new) = (entry(old_mode, old_id), entry(new_mode, new_id));
        Some(Change { path: git::path(pair[1]), old, new })
    };
    entries.chunks_exact(2).filter_map(change).collect()
}
