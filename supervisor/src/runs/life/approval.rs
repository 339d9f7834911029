//! A run's side of asking a person: its events, its wait, and the mark that a resume goes by.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{ApprovalId, EventKind, NoticeCode, Resolution, WaitReason};

use crate::approvals::{Answer, ApprovalRequest, Asker, Ticket};
use crate::runs::RunHandle;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(600);

/// Waits for a person's answer. Dropping the future withdraws the request.
pub async fn ask(run: &Arc<RunHandle>, request: ApprovalRequest, reason: WaitReason) -> Answer {
    resolve(run, request, reason).await.0
}

/// The same, with how the request ended. One that nobody is asked has expired.
pub async fn resolve(
    run: &Arc<RunHandle>,
    request: ApprovalRequest,
    reason: WaitReason,
) -> (Answer, Resolution) {
    let patience = run.view_at_start.config.approvals.timeout.unwrap_or(DEFAULT_PATIENCE);
    if patience.is_zero() {
        let need = if request.question.is_some() { "has a question" } else { "needs approval" };
        run.notice(
            NoticeCode::NobodyAsked,
            format!("`{}` {need}, and is denied because nobody is asked", request.tool),
        );
        let words = "It needs a person's approval, and there is nobody to ask.";
        return (Answer::Denied(words.into()), Resolution::Expired);
    }
    let _wait = run.wait(reason);
    let waiting_call = waiting_call(run, &request);
    let (ticket, approval) = run.services().approvals.open(asker(run), request, patience).await;
    if let Some((caller, call)) = &waiting_call {
        caller.record.set_awaiting_approval(call, true);
    }
    let id = approval.approval_id.clone();
    run.recorder.event(EventKind::ApprovalRequested {
        approval_id: id.clone(),
        approval: Box::new(approval),
    });
    let mut asking = Asking { run, id, ticket, waiting_call };
    (asking.ticket.answer().await, asking.ticket.close())
}

fn asker(run: &RunHandle) -> Asker {
    let mut ancestry: Vec<_> = run.lineage().map(RunHandle::as_ancestor).collect();
    ancestry.reverse();
    Asker {
        session: run.session.id.clone(),
        run: run.id.clone(),
        ancestry,
        library: Arc::clone(&run.session.library),
        model: run.model.subscribe(),
    }
}

/// The call that has not run while the request is open, and the run that made it.
fn waiting_call<'a>(
    run: &'a RunHandle,
    request: &ApprovalRequest,
) -> Option<(&'a RunHandle, String)> {
    let caller = match request {
        ApprovalRequest { delegation: Some(_), .. } => run.parent.as_deref()?,
        // A call that asks a question has begun.
        ApprovalRequest { question: Some(_), .. } => return None,
        _ => run,
    };
    Some((caller, request.call_id.clone()?))
}

/// Records how the request ended when it is dropped, however that comes about.
struct Asking<'a> {
    run: &'a RunHandle,
    id: ApprovalId,
    ticket: Ticket,
    waiting_call: Option<(&'a RunHandle, String)>,
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let resolution = self.ticket.close();
        // A withdrawn request leaves its mark, so that a resume asks again.
        if let Some((caller, call)) = &self.waiting_call
            && resolution != Resolution::Withdrawn
        {
            caller.record.set_awaiting_approval(call, false);
        }
        self.run
            .recorder
            .event(EventKind::ApprovalResolved { approval_id: self.id.clone(), resolution });
    }
}
