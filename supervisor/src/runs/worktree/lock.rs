//! Locks that all supervisors share. Each is on a directory of git's, and lasts as long as its file.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use brood_protocol::api::Error;
use tokio::time::{sleep, timeout};

use super::git::failure;
use super::repository::Checkout;

const PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(5);

/// Keeps two applies to one checkout apart.
pub async fn for_applying(checkout: &Checkout) -> Result<File, Error> {
    lock(&checkout.git.own).await
}

/// For a change to the repository's list of worktrees. git fails when it meets an entry that is
/// half made or half removed.
pub async fn for_worktrees(checkout: &Checkout) -> Result<File, Error> {
    lock(&checkout.git.common.join("objects")).await
}

async fn lock(path: &Path) -> Result<File, Error> {
    // With the dot, a FIFO in the directory's place is an error and not a wait.
    let directory = File::open(path.join(".")).map_err(failure)?;
    let wait = async {
        while matches!(directory.try_lock(), Err(TryLockError::WouldBlock)) {
            sleep(INTERVAL).await;
        }
    };
    let busy = |_| failure(format!("another program has locked {}", path.display()));
    timeout(PATIENCE, wait).await.map_err(busy)?;
    Ok(directory)
}
