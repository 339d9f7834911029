//! `run/list` and `usage/get`.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, RunList, RunPage, UsageGet, UsageReport};

use super::runs::rows;
use super::{Caller, Serve};
use crate::base::places::Project;
use crate::store::{listing, spend};

impl Serve for RunList {
    async fn serve(mut self, caller: &Arc<Caller>) -> Result<RunPage, Error> {
        let (store, limit) = (&caller.services.store, rows(self.limit));
        self.cwd = self.cwd.as_deref().map(Project::around).transpose()?.map(|it| it.root);
        self.file = self.file.as_deref().map(as_stored).transpose()?;
        caller.services.recover().await?;
        store.settle().await;
        let page = store.read(move |db| listing::list(db, &self, limit)).await?;
        Ok(RunPage { next_cursor: page.next_cursor(), runs: page.into_values() })
    }
}

impl Serve for UsageGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<UsageReport, Error> {
        let store = &caller.services.store;
        store.settle().await;
        Ok(UsageReport { rows: store.read(move |db| spend::totals(db, &self)).await? })
    }
}

/// The real path of a file that may be gone.
fn as_stored(file: &Path) -> Result<PathBuf, Error> {
    if file.is_relative() {
        return Err(ErrorCode::InvalidParams.with("give `file` as an absolute path").at("file"));
    }
    let mut real = PathBuf::new();
    for component in file.components() {
        real = real.canonicalize().unwrap_or(real);
        match component {
            Component::ParentDir => drop(real.pop()),
            other => real.push(other),
        }
    }
    Ok(real)
}
