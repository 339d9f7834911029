//! `run/*`.

use std::sync::Arc;

use brood_protocol::api::{
    Applied, Done, Error, ErrorCode, Patch, PendingOutput, Pruned, Run, RunApply, RunCancel,
    RunDiff, RunDiscard, RunGet, RunId, RunPending, RunPrune, RunResume, RunSetModel, RunSpawn,
    RunStarted, RunState, RunSteer, RunTranscript, RunWait, StopReason, TranscriptPage,
};

use super::{Caller, Serve};
use crate::base::{panics, render};
use crate::policy::runners;
use crate::runs::{self, Parent, RunHandle, worktree};
use crate::store;

const DEFAULT_PAGE_ROWS: u32 = 200;

/// The result of a run that is live here or has ended.
async fn result(caller: &Caller, id: &RunId) -> Result<Run, Error> {
    if let Some(run) = caller.services.live_run(id) {
        return Ok(run.record.ended().await.clone());
    }
    let stored = runs::find(&caller.services, id).await?;
    if stored.state != RunState::Ended {
        let message = format!("{id} is live in another supervisor; see `brood status`");
        return Err(ErrorCode::NotOwner.with(message));
    }
    Ok(stored)
}

impl Serve for RunSpawn {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RunStarted, Error> {
        let session = caller.own_session(&self.session_id)?;
        let run = runs::delegate(Parent::Session(&session), self).await?;
        once_stored(&run).await
    }
}

impl Serve for RunResume {
    async fn serve(self, caller: &Arc<Caller>) -> Result<RunStarted, Error> {
        let session = caller.own_session(&self.session_id)?;
        let run = runs::resume(Parent::Session(&session), self).await?;
        once_stored(&run).await
    }
}

pub(super) async fn once_stored(run: &RunHandle) -> Result<RunStarted, Error> {
    run.recorder.commit().await.inspect_err(|error| run.stop(error.clone()))?;
    Ok(RunStarted { run_id: run.id.clone() })
}

impl Serve for RunSteer {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Done, Error> {
        match caller.services.live_run(&self.run_id) {
            Some(run) => run.steer(&self.message).await.map(|()| Done {}),
            None => result(caller, &self.run_id).await.and(Err(runs::undelivered(&self.run_id))),
        }
    }
}

impl Serve for RunSetModel {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        runs::set_model(&caller.services, self).await
    }
}

impl Serve for RunWait {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        result(caller, &self.run_id).await
    }
}

impl Serve for RunCancel {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        if let Some(run) = caller.services.live_run(&self.run_id) {
            run.cancel(StopReason::Cancelled);
        }
        result(caller, &self.run_id).await
    }
}

impl Serve for RunGet {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        runs::find(&caller.services, &self.run_id).await
    }
}

impl Serve for RunPending {
    async fn serve(self, caller: &Arc<Caller>) -> Result<PendingOutput, Error> {
        match caller.services.live_run(&self.run_id) {
            Some(run) => Ok(run.pending_output()),
            None => result(caller, &self.run_id).await.map(|_| PendingOutput::default()),
        }
    }
}

impl Serve for RunTranscript {
    async fn serve(self, caller: &Arc<Caller>) -> Result<TranscriptPage, Error> {
        let Run { run_id, parent_run_id, .. } =
            RunGet { run_id: self.run_id.clone() }.serve(caller).await?;
        caller.services.store.settle().await;
        let (after, limit) = (self.cursor.unwrap_or(0), rows(self.limit));
        let page = caller
            .services
            .store
            .read(move |db| store::entries::after(db, &self.run_id, after, limit))
            .await?;
        let next_cursor = page.rows.last().filter(|_| page.more).map(|(_, entry)| entry.id);
        Ok(TranscriptPage { run_id, parent_run_id, entries: page.into_values(), next_cursor })
    }
}

impl Serve for RunPrune {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Pruned, Error> {
        match (&self.run_id, self.ended_before) {
            (Some(id), _) => {
                if let Some(parent) = runs::find(&caller.services, id).await?.parent_run_id {
                    return Err(ErrorCode::InvalidParams
                        .with(format!("{id} is a part of {parent}; prune the top-level run")));
                }
            }
            (None, Some(_)) => caller.services.recover().await?,
            (None, None) => {
                return Err(ErrorCode::InvalidParams.with("give `runId` or `endedBefore`"));
            }
        }
        let (pruned, with_runner) = caller.services.store.prune(self).await?;
        let places = &caller.services.places;
        let homes = Vec::from_iter(with_runner.iter().map(|id| runners::directory(places, id)));
        panics::blocking(|| homes.into_iter().for_each(|it| drop(std::fs::remove_dir_all(it))))
            .await?;
        Ok(pruned)
    }
}

impl Serve for RunDiff {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Patch, Error> {
        let Patch { patch, files, .. } =
            match worktree::diff(&caller.services, &self.run_id).await? {
                plain if !self.rendered => return Ok(plain),
                plain => plain,
            };
        let diffs = Some(panics::blocking(move || render::patch(&patch)).await?);
        Ok(Patch { patch: String::new(), patch_base64: None, files, diffs })
    }
}

impl Serve for RunApply {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Applied, Error> {
        worktree::apply(&caller.services, self).await
    }
}

impl Serve for RunDiscard {
    async fn serve(self, caller: &Arc<Caller>) -> Result<Run, Error> {
        worktree::discard(&caller.services, &self.run_id).await
    }
}

pub(super) fn rows(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE_ROWS).max(1) as usize
}
