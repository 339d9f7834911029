//! An agent's requests to its run's model, each within the run's limits and charged to its budget.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use brood_protocol::api::{ErrorCode, Reply, StopReason, WaitReason};
use futures_util::StreamExt;
use futures_util::stream::poll_fn;
use hyper::StatusCode;
use hyper::http::request::Parts;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::local_server::{Shared, ToDriver, refusal};
use crate::models::{FailureKind, Finish, Model, Part, Progress, Relayed};
use crate::runs::RunHandle;
use crate::runs::drivers::model_progress;
use crate::runs::life::outcome::Outcome;
use crate::runs::life::slot;

/// An agent that reads slowly slows its provider's stream.
const BUFFERED_CHUNKS: usize = 16;

pub async fn answer(shared: Arc<Shared>, head: &Parts, body: &[u8]) -> Response {
    if shared.run.spec.runner.as_ref().is_some_and(|it| it.uses_login) {
        return refusal(StatusCode::FORBIDDEN, "this run uses its own login");
    }
    let model = shared.run.model();
    let request = match model.prepare_relay(head.uri.path(), &head.headers, body) {
        Ok(request) => request,
        Err((status, why)) => {
            shared.note_ending(false, Err(ErrorCode::ProviderError.with(&why)));
            return refusal(status, &why);
        }
    };
    if let Err(limit) = count(&shared, &request) {
        shared.run.stop(limit);
        // The agent is about to be stopped, and with an answer it might end first.
        return std::future::pending().await;
    }
    // An agent that asks again after a cut reply does not take back what it showed of that.
    let cut = shared.state.lock().cut_reply.take_if(|_| request.is_turn);
    if cut.is_some_and(|text| !request.quotes(&text)) {
        let (done, voided) = oneshot::channel();
        shared.to_driver.send(ToDriver::VoidText(done)).await.ok();
        voided.await.ok();
    }
    let (sender, mut parts) = mpsc::channel(BUFFERED_CHUNKS);
    let task =
        AbortOnDropHandle::new(tokio::spawn(relay(Arc::clone(&shared), model, request, sender)));
    let Some(Part::Head(status, headers)) = parts.recv().await else {
        return refusal(StatusCode::BAD_GATEWAY, "the provider did not answer");
    };
    // The request ends if the agent stops reading its reply.
    let rest = poll_fn(move |context| {
        let _held = &task;
        parts.poll_recv(context)
    });
    let chunks = rest.filter_map(|part| match part {
        Part::Chunk(chunk) => ready(Some(Ok::<_, Infallible>(chunk))),
        Part::Head(..) => ready(None),
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}

fn count(shared: &Shared, request: &Relayed) -> Result<(), Outcome> {
    let (max_turns, mut state) = (shared.run.max_turns(), shared.state.lock());
    if request.is_turn && state.turns >= max_turns {
        return Err(Outcome::limit(StopReason::MaxTurns, "max_turns", max_turns));
    }
    state.turns += u32::from(request.is_turn);
    state.was_called = true;
    state.has_had_turn |= request.is_turn;
    shared.run.budget.check()
}

async fn relay(
    shared: Arc<Shared>,
    model: Arc<Model>,
    request: Relayed,
    parts: mpsc::Sender<Part>,
) {
    let (run, _busy) = (&shared.run, shared.busy());
    slot::hold(run).await;
    let mut wait = Some(run.wait(WaitReason::Model));
    let mut tell = |progress: Progress<'_>| match progress {
        Progress::Finished(finish) => shared.note_ending(request.is_turn, Ok(finish)),
        _ => model_progress::show(run, &model.choice.model, progress, &mut wait),
    };
    let mut meter = Meter { run, model: &model, reply: Reply::default() };
    shared.note_ending(request.is_turn, Ok(Finish::Done));
    let span = run.recorder.trace.chat(&model.choice.model, model.url(), &[]);
    let relayed = model.relay(&request, &parts, &mut meter.reply, &mut tell).await;
    let reason = Finish::Done.reason(&meter.reply);
    span.end(&meter.reply, relayed.as_ref().map(|()| reason).map_err(|it| it.error.code));
    let Err(failed) = relayed else { return };
    shared.note_ending(request.is_turn, Err(failed.error.clone()));
    if !request.is_turn {
        return;
    }
    // Some agents go on trying for minutes what no other request of theirs could mend.
    let may_mend = matches!(
        failed.kind,
        FailureKind::BadCall
            | FailureKind::Fatal
            | FailureKind::Interrupted
            | FailureKind::Overflow { .. }
    );
    if failed.is_over_quota || !may_mend {
        run.is_over_quota.store(failed.is_over_quota, Ordering::Relaxed);
        return run.stop(failed.error);
    }
    let mut state = shared.state.lock();
    state.turns -= 1;
    state.cut_reply = Some(meter.reply.text()).filter(|it| !it.is_empty());
}

/// Charges what a request has used, however that ends.
struct Meter<'a> {
    run: &'a RunHandle,
    model: &'a Model,
    reply: Reply,
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if self.reply.usage.requests > 0 {
            self.run.charge(self.model.choice.model.clone(), self.reply.usage);
        }
    }
}
