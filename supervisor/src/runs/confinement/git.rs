//! Where a checkout's repository is, found without running git.

use std::path::{Path, PathBuf};

use brood_child_host::read_settings;
use brood_protocol::snapshot::GitDirectories;

/// The directories that a `.git` file names.
///
/// A run may have written that file, so it counts only if the repository names this checkout too.
pub fn directories(workspace: &Path) -> Option<GitDirectories> {
    let dot_git = workspace.join(".git");
    let own = follow(workspace, read_settings(&dot_git)?.strip_prefix("gitdir:")?)?;
    if let Some(back) = read_settings(&own.join("gitdir")) {
        let common = own.parent().filter(|it| it.ends_with("worktrees"))?.parent()?.to_owned();
        return (follow(&own, &back)? == dot_git).then_some(GitDirectories { own, common });
    }
    let config = read_settings(&own.join("config"))?;
    let back = config.lines().find_map(|line| line.trim().strip_prefix("worktree ="))?;
    (follow(&own, back)? == workspace).then(|| GitDirectories { common: own.clone(), own })
}

fn follow(from: &Path, path: &str) -> Option<PathBuf> {
    from.join(path.trim()).canonicalize().ok()
}
