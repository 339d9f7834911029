//! A person changes one run's model. The change is an entry, so it lasts through resumes.

use std::sync::Arc;

use brood_protocol::api::{
    Entry, EntryKind, Error, ErrorCode, ModelSource, Run, RunSetModel, RunState, ThinkingChoice,
};

use super::find;
use super::lease::Lease;
use crate::models::{Wish, Wishes};
use crate::places::Project;
use crate::supervisor::Supervisor;
use crate::{now, store};

pub async fn set_model(supervisor: &Supervisor, order: RunSetModel) -> Result<Run, Error> {
    let run = find(supervisor, &order.run_id).await?;
    let session = supervisor
        .sessions
        .get(order.session_id.as_ref().unwrap_or(&run.session_id))
        .map(|it| Arc::clone(&it));
    let view = match session {
        Some(session) => session.view()?,
        None => supervisor.library.view(&Project::around(&run.cwd)?, &Arc::default())?,
    };
    let name = order.model.to_string();
    let wishes = Wishes {
        pick: Wish {
            model: Some(&name),
            thinking: order.thinking_level.and_then(ThinkingChoice::level),
        },
        role: Wish { model: Some(&run.choice.model), thinking: run.choice.thinking },
        ..Wishes::default()
    };
    let mut model = supervisor.gateway.bind(&view.config, &wishes).await?;
    if model.choice.model_source == ModelSource::Role {
        // The pick named no model, so the run keeps its own, for the reason that it had.
        model.choice.model_source = run.choice.model_source;
    }

    match supervisor.live_run(&run.run_id) {
        Some(live) if !matches!(live.record().state, RunState::Stopping | RunState::Ended) => {
            live.set_model(Arc::new(model));
            return live.recorder.commit().await.map(|()| live.record());
        }
        Some(stopping) => drop(stopping.ended().await),
        None => {}
    }
    let elsewhere = |_| {
        ErrorCode::NotOwner
            .with(format!("{} is live in another supervisor; see `brood status`", run.run_id))
    };
    let _lease = Lease::take(supervisor, &run.run_id).await.map_err(|error| match error.code {
        ErrorCode::RunActive => elsewhere(error),
        _ => error,
    })?;
    let (id, choice) = (run.run_id.clone(), model.choice);
    let stored = supervisor.store.commit(move |db| {
        let last = store::entries::last_id(db, &id)?;
        let entry = Entry {
            id: last + 1,
            parent_id: Some(last),
            at: now(),
            kind: EntryKind::Model(choice.clone()),
        };
        store::entries::insert(
            db,
            &id,
            entry.id,
            &serde_json::to_string(&entry).expect("an entry serializes"),
        )?;
        let run = Run {
            choice: choice.clone(),
            ..store::runs::get(db, &id)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?
        };
        store::runs::save(db, &run).map(|()| run)
    });
    stored.await
}
