//! One queue for everything in the tree that waits for a person.
//!
//! [`policy`] says whether a call needs leave, and [`Approvals::ask`] waits for it.

mod actor;
pub mod choices;
mod command_line;
mod decide;
pub mod policy;
mod request;

use std::sync::Arc;

pub use actor::{ApprovalsActor, ApprovalsMessage};
use brood_protocol::api::{Error, EventKind, Resolution};
use request::Pending;
pub use request::{Answer, Delegation, Request};

use crate::runs::RunHandle;
use crate::service::Service;
use crate::store;

const DEFAULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(600);

#[derive(Clone)]
pub struct Approvals(pub Service<ApprovalsMessage>);

impl Approvals {
    /// Whether a standing grant already covers this request. None covers a question.
    pub async fn is_granted(run: &RunHandle, request: &Request) -> Result<bool, Error> {
        if request.question.is_some() {
            return Ok(false);
        }
        let (project, session) = (run.session.project.root.clone(), run.session.id.clone());
        let (tool, target) = (request.tool.clone(), request.target().map(str::to_owned));
        let store = &run.session.supervisor.store;
        store
            .read(move |db| store::grants::covers(db, &project, &session, &tool, target.as_deref()))
            .await
    }

    /// Waits for a person's answer. Dropping the future withdraws the request.
    pub async fn ask(&self, run: &Arc<RunHandle>, request: Request) -> Answer {
        let timeout = run.view.config.approvals.timeout.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() {
            let need = if request.question.is_some() { "has a question" } else { "needs approval" };
            let text = format!("`{}` {need}, and is denied because nobody is asked", request.tool);
            run.recorder.event(EventKind::Notice { text });
            return Answer::Denied(
                "It needs a person's approval, and there is nobody to ask.".into(),
            );
        }
        let _pause = run.pause();
        let pending = Arc::new(Pending::new(Arc::clone(run), request, timeout).await);
        let approval = Box::new(pending.describe().await);
        let _withdrawal = Withdrawal(self, &pending);
        // This returns only if the actor fails, and its successor must then be told too.
        let stay_listed = async {
            let hold = |held| ApprovalsMessage::Hold(Arc::clone(&pending), held);
            self.0.call_until_answered(hold).await;
            std::future::pending().await
        };
        let answered = async {
            pending.mark_call(true);
            run.recorder
                .event(EventKind::ApprovalRequested { approval_id: pending.id.clone(), approval });
            if tokio::time::timeout(timeout, pending.answer()).await.is_err() {
                let waited = humantime::format_duration(timeout);
                pending.resolve(
                    Resolution::Expired,
                    Answer::Denied(format!("Nobody approved it within {waited}.")),
                );
            }
            pending.answer().await
        };
        tokio::select! {
            biased;
            never = stay_listed => never,
            answer = answered => answer,
        }
    }

    /// Oldest first.
    pub async fn pending(&self) -> Result<Vec<Arc<Pending>>, Error> {
        self.0.call(ApprovalsMessage::List).await
    }
}

struct Withdrawal<'a>(&'a Approvals, &'a Pending);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Self(approvals, pending) = self;
        pending.resolve(Resolution::Withdrawn, Answer::Denied(String::new()));
        approvals.0.cast(ApprovalsMessage::Release(pending.id.clone())).ok();
    }
}
