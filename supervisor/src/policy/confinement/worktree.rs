//! Where a run's own checkout is. It is made when the run starts.

use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode, RunId};
use brood_protocol::snapshot::{Confinement, GitDirectories};

use crate::base::places::Places;

pub struct PlannedWorktree {
    pub branch: String,
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub git: GitDirectories,
}

/// The worktree of a run that would otherwise have `shared`.
pub fn plan(
    shared: &Confinement,
    places: &Places,
    run: &RunId,
    has_pod: bool,
) -> Result<PlannedWorktree, Error> {
    let Confinement { cwd, workspace, git, .. } = shared;
    let common = git.as_ref().map_or_else(|| workspace.join(".git"), |git| git.common.clone());
    if !common.is_dir() {
        let so = if has_pod { "cannot be sent to a cluster" } else { "can have no worktree" };
        let message = format!("{} is not a git repository, so it {so}", workspace.display());
        return Err(ErrorCode::WorktreeFailed.with(message));
    }
    let path = super::hidden::real(&places.state).join("worktrees").join(run.as_str());
    let inside = path.join(cwd.strip_prefix(workspace).unwrap_or(Path::new("")));
    Ok(PlannedWorktree {
        branch: branch(run),
        cwd: inside.components().collect(),
        workspace: path,
        git: GitDirectories { own: common.join("worktrees").join(run.as_str()), common },
    })
}

pub fn branch(run: &RunId) -> String {
    format!("brood/{run}")
}
