//! Tells a run's subscribers how a request to its model is going.

use std::sync::Arc;

use brood_protocol::api::{EventKind, NoticeCode, WaitReason};

use crate::models::Progress;
use crate::runs::RunHandle;
use crate::runs::life::waits::WaitGuard;

/// All but the reply itself. `name` is the model's.
pub fn show(
    run: &Arc<RunHandle>,
    name: &str,
    progress: Progress<'_>,
    wait: &mut Option<WaitGuard>,
) {
    let notice = |code, text| run.notice(code, text);
    match progress {
        Progress::Queued => *wait = Some(run.wait(WaitReason::Provider)),
        Progress::Cooling => *wait = Some(run.wait(WaitReason::Outage)),
        Progress::Sent => *wait = Some(run.wait(WaitReason::Model)),
        Progress::Text(_) | Progress::Thinking(_) | Progress::Finished(_) => {}
        Progress::Wasted(usage) => run.charge(name.into(), usage),
        Progress::Retry { attempt, delay, reason } => {
            let delay_ms = delay.as_millis() as u64;
            run.recorder.event(EventKind::ModelRetry { attempt, delay_ms, reason: reason.into() });
        }
        Progress::Outage { left } => notice(
            NoticeCode::Outage,
            format!(
                "{name} is unavailable or over its rate limit. The run waits for up to {}, which the \
             provider's `outage_timeout` sets",
                humantime::format_duration(left)
            ),
        ),
        Progress::Omitted(part) => notice(
            NoticeCode::PartOmitted,
            format!("{name} refused a request, so the run goes on without {part}"),
        ),
        Progress::PromptCut { window } => notice(
            NoticeCode::PromptCut,
            format!(
                "the server of {name} silently cut the prompt, so the run now keeps to a context window \
             of {window} tokens. Give the server a larger one (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            ),
        ),
    }
}
