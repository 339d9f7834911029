//! One request to a run's model, with its progress told to the run's subscribers.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use brood_protocol::api::{EventKind, Reply};

use crate::models::{Finish, Progress, TurnError, TurnRequest};
use crate::runs::RunHandle;
use crate::runs::drivers::model_progress;

pub struct Asked {
    pub finish: Result<Finish, TurnError>,
    /// How long the last try took, without the waits before it.
    pub took: Duration,
}

/// Only if it `streams` are the reply's deltas published.
pub async fn ask(
    run: &Arc<RunHandle>,
    request: &TurnRequest<'_>,
    reply: &mut Reply,
    streams: bool,
) -> Asked {
    let model = run.model();
    let name = &model.choice.model;
    let mut warm_up = match run.workflow_above() {
        Some(workflow) => workflow.warm_ups.join(run, request).await,
        None => None,
    };
    let (mut wait, mut sent) = (None, Instant::now());
    let mut tell = |progress: Progress<'_>| {
        warm_up.take_if(|_| matches!(progress, Progress::Text(_) | Progress::Thinking(_)));
        match progress {
            Progress::Sent => sent = Instant::now(),
            Progress::Text(text) | Progress::Thinking(text) if !streams || text.is_empty() => {}
            Progress::Text(text) => run.recorder.stream(EventKind::TextDelta { text: text.into() }),
            Progress::Thinking(text) => {
                run.recorder.stream(EventKind::ThinkingDelta { text: text.into() })
            }
            _ => {}
        }
        model_progress::show(run, name, progress, &mut wait);
    };
    let span = run.recorder.trace.chat(name, model.url(), request.entries);
    let finish = model.turn(request, reply, &mut tell).await;
    span.end(reply, finish.as_ref().map(|it| it.reason(reply)).map_err(|it| it.error.code));
    if finish.as_ref().is_err_and(|failed| failed.is_over_quota) {
        run.is_over_quota.store(true, Ordering::Relaxed);
    }
    Asked { finish, took: sent.elapsed() }
}
