//! A person changes one run's model. The change is an entry, so it lasts through resumes.

use std::sync::Arc;

use brood_protocol::api::{
    Entry, EntryKind, Error, ErrorCode, ModelSource, Run, RunSetModel, RunState, ThinkingChoice,
};

use super::lease::Lease;
use crate::base::now;
use crate::base::places::Project;
use crate::models::{ModelPreference, ModelPreferences};
use crate::runs::{Services, find};
use crate::store;

pub async fn set_model(services: &Services, order: RunSetModel) -> Result<Run, Error> {
    let run = find(services, &order.run_id).await?;
    if let Some(runner) = run.runner.as_ref().filter(|_| run.login_warning.is_some()) {
        let problem = format!("{} uses the login of {runner}, so it keeps its model", run.run_id);
        return Err(ErrorCode::InvalidParams.with(problem));
    }
    let session = services.live_session(order.session_id.as_ref().unwrap_or(&run.session_id));
    let view = match session {
        Some(session) => session.library.current()?,
        None => services.library.view(&Project::around(&run.cwd)?, &Arc::default())?,
    };
    let name = order.model.to_string();
    let preferences = ModelPreferences {
        pick: ModelPreference {
            model: Some(&name),
            thinking: order.thinking_level.and_then(ThinkingChoice::level),
        },
        role: ModelPreference { model: Some(&run.choice.model), thinking: run.choice.thinking },
        ..ModelPreferences::default()
    };
    let mut model = services.gateway.bind(&view.config, &preferences).await?;
    if model.choice.model_source == ModelSource::Role {
        // The pick named no model, so the run keeps its own, for the reason that it had.
        model.choice.model_source = run.choice.model_source;
    }

    match services.live_run(&run.run_id) {
        Some(live) if !matches!(live.record.get().state, RunState::Stopping | RunState::Ended) => {
            live.set_model(Arc::new(model));
            return live.recorder.commit().await.map(|()| live.record.get());
        }
        Some(stopping) => drop(stopping.record.ended().await),
        None => {}
    }
    let elsewhere = |_| {
        ErrorCode::NotOwner
            .with(format!("{} is live in another supervisor; see `brood status`", run.run_id))
    };
    let _lease = Lease::take(services, &run.run_id).await.map_err(|error| match error.code {
        ErrorCode::RunActive => elsewhere(error),
        _ => error,
    })?;
    let (id, choice) = (run.run_id.clone(), model.choice);
    let stored = services.store.commit(move |db| {
        let last = store::entries::last_id(db, &id)?;
        let entry = Entry {
            id: last + 1,
            parent_id: Some(last),
            at: now(),
            child_run_id: None,
            from_brood: false,
            overwrite: None,
            kind: EntryKind::Model(choice.clone()),
        };
        store::entries::insert(db, &id, &(&entry).into())?;
        let run = Run {
            choice: choice.clone(),
            ..store::runs::get(db, &id)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?
        };
        store::runs::save(db, &run).map(|()| run)
    });
    stored.await
}
