//! Reads git's files by git's rules, so that no git process is needed.

mod config;
mod harmless;
mod index;
mod refs;
pub(crate) mod reftable;

use std::fs;
use std::path::{Path, PathBuf};

pub use config::Config;
pub(crate) use harmless::{Repository, is_harmless_change};
pub(crate) use index::Index;
pub(crate) use refs::{can_move_refs, tips};

use crate::common::read_settings;

/// What `.git` is in one directory.
#[derive(Debug, PartialEq, Eq)]
pub enum DotGit {
    /// There is none, or a directory that is no repository. git looks further up.
    Absent,
    /// A file that names no repository. git gives up.
    Broken,
    /// The repository's directory for this checkout: `.git` itself, or the one that it names.
    Names(PathBuf),
}

impl DotGit {
    pub fn of(checkout: &Path) -> Self {
        let dot_git = checkout.join(".git");
        match dot_git.metadata() {
            Ok(it) if it.is_file() => {
                let named = read_settings(&dot_git)
                    .and_then(|text| follow(checkout, text.strip_prefix("gitdir: ")?));
                named.filter(|it| is_git_directory(it)).map_or(Self::Broken, Self::Names)
            }
            Ok(it) if it.is_dir() && is_git_directory(&dot_git) => Self::Names(dot_git),
            _ => Self::Absent,
        }
    }
}

/// The directory with the objects, refs and config. Only for a linked worktree is it another one.
pub fn common_directory(git_directory: &Path) -> PathBuf {
    read_settings(&git_directory.join("commondir"))
        .and_then(|path| follow(git_directory, &path))
        .unwrap_or_else(|| git_directory.into())
}

/// The real path of one that git wrote in a file.
pub fn follow(from: &Path, path: &str) -> Option<PathBuf> {
    from.join(path.trim_end_matches(['\r', '\n'])).canonicalize().ok()
}

fn is_git_directory(directory: &Path) -> bool {
    let common = common_directory(directory);
    is_head(&directory.join("HEAD"))
        && ["objects", "refs"].iter().all(|it| common.join(it).is_dir())
}

/// `HEAD` names a ref, in its text or as a symlink, or else a commit.
fn is_head(file: &Path) -> bool {
    if let Ok(target) = fs::read_link(file) {
        return target.starts_with("refs");
    }
    read_settings(file).is_some_and(|head| match head.strip_prefix("ref:") {
        Some(name) => name.trim_start().starts_with("refs/"),
        None => head.bytes().take_while(u8::is_ascii_hexdigit).count() >= 40,
    })
}
