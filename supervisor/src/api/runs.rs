//! `run/*`.

use std::sync::Arc;

use brood_protocol::api::{
    Error, ErrorCode, Run, RunCancel, RunGet, RunId, RunList, RunPage, RunSpawn, RunStarted,
    RunState, RunTranscript, RunWait, StopReason, TranscriptPage,
};

use super::{Caller, Serve};
use crate::runs::{self, RunHandle};
use crate::store;

const DEFAULT_PAGE_ROWS: u32 = 200;

impl Caller {
    fn live_run(&self, id: &RunId) -> Option<Arc<RunHandle>> {
        self.supervisor.runs.get(id).map(|run| Arc::clone(&run))
    }

    async fn stored_run(&self, id: &RunId) -> Result<Run, Error> {
        let store = &self.supervisor.store;
        let read = async || {
            let key = id.clone();
            let unknown = || {
                ErrorCode::UnknownRun.with(format!("there is no run {id}; `brood runs` lists them"))
            };
            store.read(move |db| store::runs::get(db, &key)).await?.ok_or_else(unknown)
        };
        let run = read().await?;
        if run.state == RunState::Ended {
            return Ok(run);
        }
        store.recover().await?;
        read().await
    }

    /// The result of a run that is live here or has ended.
    async fn result(&self, id: &RunId) -> Result<Run, Error> {
        if let Some(run) = self.live_run(id) {
            return Ok(run.ended().await.clone());
        }
        let elsewhere = || {
            ErrorCode::NotOwner
                .with(format!("{id} is live in another supervisor; see `brood status`"))
        };
        Some(self.stored_run(id).await?)
            .filter(|run| run.state == RunState::Ended)
            .ok_or_else(elsewhere)
    }
}

impl Serve for RunSpawn {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RunStarted, Error> {
        let run = runs::delegate(&caller.own_session(&self.session_id)?, None, self).await?;
        run.recorder.commit().await.inspect_err(|error| run.stop(error.clone()))?;
        Ok(RunStarted { run_id: run.id.clone() })
    }
}

impl Serve for RunWait {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        caller.result(&self.run_id).await
    }
}

impl Serve for RunCancel {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        caller.live_run(&self.run_id).inspect(|run| run.stop(StopReason::Cancelled));
        caller.result(&self.run_id).await
    }
}

impl Serve for RunGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        match caller.live_run(&self.run_id) {
            Some(run) => Ok(run.record()),
            None => caller.stored_run(&self.run_id).await,
        }
    }
}

impl Serve for RunList {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RunPage, Error> {
        let (store, limit) = (&caller.supervisor.store, rows(self.limit));
        store.recover().await?;
        let page = store.read(move |db| store::runs::list(db, &self, limit)).await?;
        Ok(RunPage { next_cursor: page.next_cursor(), runs: page.into_values() })
    }
}

impl Serve for RunTranscript {
    async fn serve(self, caller: &Arc<Caller>) -> Result<TranscriptPage, Error> {
        let Run { run_id, parent_run_id, .. } =
            RunGet { run_id: self.run_id.clone() }.serve(caller).await?;
        let (after, limit) = (self.cursor.unwrap_or(0), rows(self.limit));
        let page = caller
            .supervisor
            .store
            .read(move |db| store::entries::after(db, &self.run_id, after, limit))
            .await?;
        let next_cursor = page.rows.last().filter(|_| page.more).map(|(_, entry)| entry.id);
        Ok(TranscriptPage { run_id, parent_run_id, entries: page.into_values(), next_cursor })
    }
}

fn rows(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE_ROWS).max(1) as usize
}
