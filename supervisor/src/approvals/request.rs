//! One request, which is answered exactly once.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::ToolCall;
use brood_protocol::api::{
    Approval, ApprovalId, EventKind, ListedModel, Question, Resolution, Thinking, Timestamp,
};
use serde_json::Value;
use tokio::sync::SetOnce;

use super::choices;
use crate::models::Model;
use crate::now;
use crate::runs::RunHandle;

pub struct Request {
    /// The tool's identity, which is what a standing grant covers.
    pub tool: String,
    pub call_id: Option<String>,
    pub arguments: Value,
    pub delegation: Option<Delegation>,
    pub question: Option<Question>,
    /// The MCP server that it is about, as `SCOPE:NAME`.
    pub server: Option<String>,
}

pub struct Delegation {
    pub role: String,
    /// The level that was wished for, before it was fitted to the default model.
    pub thinking: Option<Thinking>,
}

impl Request {
    pub fn of(call: &ToolCall, tool: &str) -> Self {
        let arguments = serde_json::from_str(&call.arguments)
            .unwrap_or_else(|_| call.arguments.as_str().into());
        Self { call_id: Some(call.id.clone()), ..Self::about(tool, arguments) }
    }

    pub fn about(tool: &str, arguments: Value) -> Self {
        Self {
            tool: tool.into(),
            call_id: None,
            arguments,
            delegation: None,
            question: None,
            server: None,
        }
    }

    /// The one role or server that a standing grant for it covers.
    pub fn target(&self) -> Option<&str> {
        self.delegation
            .as_ref()
            .map(|delegation| delegation.role.as_str())
            .or(self.server.as_deref())
    }
}

#[derive(Clone)]
pub enum Answer {
    /// With the model that the person picked, if they did.
    Allowed(Option<Arc<Model>>),
    /// The answer to a question.
    Said(String),
    /// With the words for the model.
    Denied(String),
}

pub struct Pending {
    pub id: ApprovalId,
    pub run: Arc<RunHandle>,
    pub request: Request,
    catalog: Vec<ListedModel>,
    created_at: Timestamp,
    timeout: Duration,
    answer: SetOnce<Answer>,
}

impl Pending {
    pub(super) async fn new(run: Arc<RunHandle>, request: Request, timeout: Duration) -> Self {
        let catalog = match request.delegation {
            Some(_) => {
                choices::catalog(
                    &run.session.supervisor,
                    &run.view,
                    Some(run.model().choice.model.clone()),
                )
                .await
            }
            None => Vec::new(),
        };
        Self {
            id: ApprovalId::random(),
            run,
            request,
            catalog,
            created_at: now(),
            timeout,
            answer: SetOnce::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.answer.initialized()
    }

    /// The request as clients see it, with the pins and recents of this moment.
    pub async fn describe(&self) -> Approval {
        let Self { run, request, .. } = self;
        let mut ancestry: Vec<_> = run.lineage().map(RunHandle::as_ancestor).collect();
        ancestry.reverse();
        let model_choices = match request.delegation {
            Some(_) => Some(
                choices::list(
                    &run.session.supervisor,
                    run.session.project.root.clone(),
                    Some(&run.model()),
                    &self.catalog,
                )
                .await,
            ),
            None => None,
        };
        Approval {
            approval_id: self.id.clone(),
            session_id: run.session.id.clone(),
            run_id: run.id.clone(),
            ancestry,
            tool: request.tool.clone(),
            call_id: request.call_id.clone(),
            arguments: request.arguments.clone(),
            model_choices,
            question: request.question.clone(),
            created_at: self.created_at,
            expires_at: self
                .created_at
                .saturating_add(self.timeout.as_millis().try_into().unwrap_or(u64::MAX)),
        }
    }

    pub(super) async fn answer(&self) -> Answer {
        self.answer.wait().await.clone()
    }

    /// Notes on disk whether the call waits, so that a resume can tell that it never ran.
    pub(super) fn mark_call(&self, is_waiting: bool) {
        let caller = if self.request.delegation.is_some() {
            self.run.parent.as_ref()
        } else {
            // A call that asks a question has begun.
            Some(&self.run).filter(|_| self.request.question.is_none())
        };
        if let Some((caller, call)) = caller.zip(self.request.call_id.as_ref()) {
            caller.mark_awaiting_approval(call, is_waiting);
        }
    }

    /// Gives false if it was answered already.
    pub(super) fn resolve(&self, resolution: Resolution, answer: Answer) -> bool {
        let is_first = self.answer.set(answer).is_ok();
        if is_first {
            if resolution != Resolution::Withdrawn {
                self.mark_call(false);
            }
            self.run
                .recorder
                .event(EventKind::ApprovalResolved { approval_id: self.id.clone(), resolution });
        }
        is_first
    }
}
