//! One request to a run's model, with its progress told to the run's subscribers.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use brood_protocol::api::{EventKind, Reply, WaitReason};

use crate::models::{Finish, Progress, TurnError, TurnRequest};
use crate::runs::RunHandle;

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
    let (mut _wait, mut sent) = (None, Instant::now());
    let notice = |text| run.notice(text);
    let mut show = |progress: Progress<'_>| match progress {
        Progress::Queued => _wait = Some(run.wait(WaitReason::Provider)),
        Progress::Cooling => _wait = Some(run.wait(WaitReason::Outage)),
        Progress::Sent => (_wait, sent) = (Some(run.wait(WaitReason::Model)), Instant::now()),
        Progress::Text(text) | Progress::Thinking(text) if !streams || text.is_empty() => {}
        Progress::Text(text) => run.recorder.stream(EventKind::TextDelta { text: text.into() }),
        Progress::Thinking(text) => {
            run.recorder.stream(EventKind::ThinkingDelta { text: text.into() })
        }
        Progress::Wasted(usage) => run.charge(name.clone(), usage),
        Progress::Retry { attempt, delay, reason } => {
            let delay_ms = delay.as_millis() as u64;
            run.recorder.event(EventKind::ModelRetry { attempt, delay_ms, reason: reason.into() });
        }
        Progress::Outage { left } => notice(format!(
            "{name} is unavailable or over its rate limit. The run waits for up to {}, which the \
             provider's `outage_timeout` sets",
            humantime::format_duration(left)
        )),
        Progress::Omitted(part) => {
            notice(format!("{name} refused a request, so the run goes on without {part}"))
        }
        Progress::PromptCut { window } => notice(format!(
            "the server of {name} silently cut the prompt, so the run now keeps to a context window \
             of {window} tokens. Give the server a larger one (for Ollama, OLLAMA_CONTEXT_LENGTH)"
        )),
    };
    let mut tell = |progress: Progress<'_>| {
        warm_up.take_if(|_| matches!(progress, Progress::Text(_) | Progress::Thinking(_)));
        show(progress);
    };
    let span = run.recorder.trace.chat(name, model.url(), request.entries);
    let finish = model.turn(request, reply, &mut tell).await;
    span.end(reply, finish.as_ref().map(|it| it.reason(reply)).map_err(|it| it.error.code));
    if finish.as_ref().is_err_and(|failed| failed.is_over_quota) {
        run.is_over_quota.store(true, Ordering::Relaxed);
    }
    Asked { finish, took: sent.elapsed() }
}
