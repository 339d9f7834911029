//! Finds a run by its id.

use brood_protocol::api::{Error, ErrorCode, Run, RunId, RunState};

use crate::store;
use crate::supervisor::Supervisor;

/// A run as it is now, live or stored.
pub async fn find(supervisor: &Supervisor, id: &RunId) -> Result<Run, Error> {
    if let Some(run) = supervisor.live_run(id) {
        return Ok(run.record());
    }
    let read = async || {
        let key = id.clone();
        let unknown =
            || ErrorCode::UnknownRun.with(format!("there is no run {id}; `brood runs` lists them"));
        supervisor.store.read(move |db| store::runs::get(db, &key)).await?.ok_or_else(unknown)
    };
    let run = read().await?;
    if run.state == RunState::Ended {
        return Ok(run);
    }
    supervisor.recover().await?;
    read().await
}
