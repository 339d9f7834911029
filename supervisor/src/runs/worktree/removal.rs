//! Removes a checkout and a branch.

use std::fs;

use brood_protocol::api::Error;
use tokio_util::sync::CancellationToken;

use super::git::Git;
use super::lock;
use super::repository::Checkout;
use super::work::Work;
use crate::base::places::unusable;
use crate::base::{files, panics};

/// It is renamed first, so that a crash cannot leave what looks like a checkout with files deleted.
/// `give_up` ends only the wait for those files to go.
pub async fn remove_checkout(
    checkout: &Checkout,
    give_up: &CancellationToken,
) -> Result<(), Error> {
    let Checkout { root, git } = checkout.clone();
    let trash = root.with_file_name(".removed");
    let doomed = trash.join(fastrand::u64(..).to_string());
    let unlink = move || {
        if root.exists() {
            let moved =
                fs::create_dir_all(doomed.with_file_name("")).and(fs::rename(&root, doomed));
            moved.map_err(unusable(&root))?;
        }
        // A run could have made `.git/worktrees` a symlink to somewhere else.
        if git.own.canonicalize().is_ok_and(|real| real == git.own) {
            fs::remove_dir_all(git.own).ok();
        }
        Ok::<_, Error>(())
    };
    let lock = give_up.run_until_cancelled(lock::for_worktrees(checkout)).await;
    panics::blocking(unlink).await??;
    drop(lock);
    // With whatever an earlier supervisor had no time to delete.
    let empty_trash = move || {
        for entry in fs::read_dir(trash).into_iter().flatten().flatten() {
            files::remove_tree(&entry.path()).ok();
        }
    };
    give_up.run_until_cancelled(tokio::task::spawn_blocking(empty_trash)).await;
    Ok(())
}

/// git refuses this while any checkout is on the branch.
pub async fn delete_branch(git: &Git, work: &Work) -> Result<(), Error> {
    if work.branch_head(git).await?.is_some() {
        let git = work.repository(git)?.git.writing(&work.source.git.common);
        let _lock = lock::for_worktrees(&work.source).await?;
        git.run(&["branch", "-qD", &work.branch]).await?;
    }
    Ok(())
}
