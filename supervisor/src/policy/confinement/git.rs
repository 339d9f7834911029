//! Where a checkout's repository is, found without running git.

use std::path::Path;

use brood_child_host::common::git::{Config, DotGit, common_directory, follow};
use brood_child_host::common::read_settings;
use brood_protocol::snapshot::GitDirectories;

use crate::base::git_root;

/// The directories that a `.git` file names.
///
/// A run may have written that file, so it counts only if the repository names this checkout too.
pub fn directories(workspace: &Path) -> Option<GitDirectories> {
    let dot_git = Some(workspace.join(".git")).filter(|it| it.is_file())?;
    let DotGit::Names(own) = DotGit::of(workspace) else { return None };
    if !git_root::is_usable(workspace, &own) {
        return None;
    }
    let common = common_directory(&own);
    let is_named_back = match read_settings(&own.join("gitdir")) {
        Some(back) => own.parent()? == common.join("worktrees") && follow(&own, &back)? == dot_git,
        None => {
            let config = Config::read([own.join("config")], None);
            own == common && follow(&own, config.last("core.worktree")?)? == workspace
        }
    };
    is_named_back.then_some(GitDirectories { own, common })
}
