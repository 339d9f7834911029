//! Finds a run by its id.

use brood_protocol::api::{Error, ErrorCode, Run, RunId, RunState};

use crate::runs::Services;
use crate::store;

/// A run as it is now, live or stored.
pub async fn find(services: &Services, id: &RunId) -> Result<Run, Error> {
    if let Some(run) = services.live_run(id) {
        return Ok(run.record.get());
    }
    let read = async || {
        let key = id.clone();
        let unknown =
            || ErrorCode::UnknownRun.with(format!("there is no run {id}; `brood runs` lists them"));
        services.store.read(move |db| store::runs::get(db, &key)).await?.ok_or_else(unknown)
    };
    let run = read().await?;
    if run.state == RunState::Ended {
        return Ok(run);
    }
    services.recover().await?;
    read().await
}
