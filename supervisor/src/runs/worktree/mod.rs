//! `isolation: worktree`: a checkout and a branch of a run's own.
//!
//! A run can write to its repository, so every git command here runs in a sandbox too.

mod git;

use std::fs;
use std::io::Write;
use std::sync::Arc;

use brood_child_host::common::read_settings;
use brood_protocol::api::{Error, ErrorCode, WaitReason, Worktree};
use brood_protocol::snapshot::{Confinement, GitDirectories};
use tokio_util::sync::CancellationToken;

use self::git::Git;
use super::RunHandle;
use crate::base::panics;
use crate::base::places::create_directory;
use crate::policy::confinement;
use crate::policy::confinement::worktree::branch;

/// The most paths that a result lists.
const MAX_LISTED: usize = 200;

/// Makes the worktree, or for a resumed run brings it back.
pub async fn open(run: &Arc<RunHandle>, stop: &CancellationToken) -> Result<(), Error> {
    let _wait = run.wait(WaitReason::Worktree);
    let own = &run.spec.snapshot.confinement;
    let path = own.workspace.clone();
    let earlier =
        run.record.read(|it| it.worktree.clone()).map(|it| Worktree { commits: None, ..it });
    if let Some(kept) = earlier.as_ref().filter(|it| it.path.is_some())
        && is_kept(own)?
    {
        run.record.set_worktree(kept.clone());
        return Ok(());
    }
    remove_files(own, stop).await;
    create_directory(&path)?;
    let mut source = own.clone();
    match &run.parent {
        Some(parent) => {
            let above = &parent.spec.snapshot.confinement;
            (source.workspace, source.git) = (above.workspace.clone(), above.git.clone());
        }
        None => {
            source.workspace = run.session.project().root.clone();
            source.git = confinement::git::directories(&source.workspace);
        }
    }
    source.cwd = source.workspace.clone();
    source.write.extend(own.git.iter().map(|git| git.common.clone()).chain([path.clone()]));
    // A session that is read-only now does not keep a run from its own checkout.
    source.read_only = false;

    let start = earlier.as_ref().map_or("HEAD", |it| &it.head);
    let made = add(&Git::new(run, source, stop), &branch(&run.id), start, own).await;
    if made.is_err() {
        remove_files(own, stop).await;
    }
    let made = made?;
    run.record.set_worktree(Worktree { path: Some(path), ..earlier.unwrap_or(made) });
    Ok(())
}

/// Notes what the run did, and removes the checkout if that is proven to lose nothing. If
/// `give_up` is cancelled first, the checkout is kept.
pub async fn close(run: &Arc<RunHandle>, give_up: &CancellationToken) {
    let Some(worktree) = run.record.read(|it| it.worktree.clone()).filter(|it| it.path.is_some())
    else {
        return;
    };
    let own = &run.spec.snapshot.confinement;
    let _wait = run.wait(WaitReason::Worktree);
    let looking = Confinement { read_only: true, cwd: own.workspace.clone(), ..own.clone() };
    let git = Git::new(run, looking, give_up);
    let looked = async {
        let seen = inspect(&git, &worktree).await?;
        Ok::<_, Error>((seen, is_clean(&git, &worktree.branch).await.unwrap_or(false)))
    };
    match looked.await {
        Ok((seen, false)) => run.record.set_worktree(seen),
        Ok((seen, true)) => {
            remove_files(own, give_up).await;
            run.record.set_worktree(Worktree { path: None, ..seen });
        }
        Err(error) => run.notice(format!("its worktree is kept, since {error}")),
    }
}

/// Checks `branch` out at `own`'s workspace. A branch that does not exist yet begins at `start`.
async fn add(
    git: &Git<'_>,
    branch: &str,
    start: &str,
    own: &Confinement,
) -> Result<Worktree, Error> {
    let head = match git.commit(&format!("refs/heads/{branch}")).await? {
        Some(head) => head,
        None => git
            .commit(start)
            .await?
            .ok_or_else(|| git::failure("there is no commit to start from"))?,
    };
    let path = own.workspace.to_string_lossy();
    git.run(&["worktree", "add", "-q", "-f", "-B", branch, &path, &head]).await?;
    // The session's directory may hold no tracked file.
    git.program("mkdir", &["-p", &own.cwd.to_string_lossy()]).await?;
    let status = git.paths(&["status", "--porcelain", "--no-renames", "-z"]).await?;
    let unseen = status.iter().filter_map(|entry| entry.get(3..)).take(MAX_LISTED).map(Into::into);
    Ok(Worktree {
        branch: branch.into(),
        base: head.clone(),
        head,
        unseen: unseen.collect(),
        ..Worktree::default()
    })
}

/// `worktree`, with what has been done in it.
async fn inspect(git: &Git<'_>, worktree: &Worktree) -> Result<Worktree, Error> {
    let Worktree { branch, base, .. } = worktree;
    let gone = || git::failure(format!("the branch {branch} is gone"));
    let head = git.commit(&format!("refs/heads/{branch}")).await?.ok_or_else(gone)?;
    let commits = git.run(&["rev-list", "--count", &format!("{base}..{head}")]).await?;
    let mut changed = git.paths(&["diff", "--name-only", "--no-renames", "-z", base]).await?;
    changed.extend(git.paths(&["ls-files", "-o", "--exclude-standard", "-z"]).await?);
    changed.truncate(MAX_LISTED);
    Ok(Worktree { head, commits: commits.trim().parse().ok(), changed, ..worktree.clone() })
}

/// Whether removing the checkout loses nothing: all is committed, and on the branch.
async fn is_clean(git: &Git<'_>, branch: &str) -> Result<bool, Error> {
    let status = ["status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"];
    // Any other flag, such as assume-unchanged, hides a file's changes from `status`.
    let is_plain = |entry: &String| entry.starts_with('H');
    let nested_repository = [".", "-mindepth", "2", "-name", ".git", "-print", "-quit"];
    Ok(git.run(&["symbolic-ref", "HEAD"]).await?.trim() == format!("refs/heads/{branch}")
        && git.run(&status).await?.is_empty()
        && git.paths(&["ls-files", "-v", "-z"]).await?.iter().all(is_plain)
        && git.program("find", &nested_repository).await?.is_empty())
}

/// Whether a checkout that was kept is still there. One that has lost its `.git` gets it back.
fn is_kept(Confinement { workspace, git, .. }: &Confinement) -> Result<bool, Error> {
    let Some(GitDirectories { own, .. }) = git else { return Ok(false) };
    if workspace.is_dir() {
        let link = fs::File::create_new(workspace.join(".git"));
        link.and_then(|mut link| writeln!(link, "gitdir: {}", own.display())).ok();
        return Ok(true);
    }
    let back = read_settings(&own.join("gitdir"));
    match back.map(|it| own.join(it.trim())).filter(|moved| moved.exists()) {
        Some(moved) => {
            let message = format!(
                "its worktree is now at {}; move it back, or remove it",
                moved.with_file_name("").display()
            );
            Err(ErrorCode::WorktreeFailed.with(message))
        }
        None => Ok(false),
    }
}

/// It is renamed first, so that a crash cannot leave what looks like a checkout with files deleted.
/// `give_up` ends only the wait for those files to go.
async fn remove_files(confinement: &Confinement, give_up: &CancellationToken) {
    let (workspace, git) = (confinement.workspace.clone(), confinement.git.clone());
    let trash = workspace.with_file_name(".removed");
    let doomed = trash.join(fastrand::u64(..).to_string());
    let unlink = move || {
        if workspace.exists() && fs::create_dir_all(doomed.with_file_name("")).is_ok() {
            fs::rename(workspace, doomed).ok();
        }
        // A run could have made `.git/worktrees` a symlink to somewhere else.
        if let Some(git) = git.filter(|git| git.own.canonicalize().is_ok_and(|it| it == git.own)) {
            fs::remove_dir_all(git.own).ok();
        }
    };
    panics::blocking(unlink).await.ok();
    // With whatever an earlier supervisor had no time to delete.
    let empty_trash = move || {
        for entry in fs::read_dir(trash).into_iter().flatten().flatten() {
            fs::remove_dir_all(entry.path()).ok();
        }
    };
    give_up.run_until_cancelled(tokio::task::spawn_blocking(empty_trash)).await;
}
