//! Who asks, what they ask, and what they are answered.

use std::sync::Arc;

use brood_protocol::ToolCall;
use brood_protocol::api::{Ancestor, FileDiff, Question, RunId, SessionId, Thinking};
use serde_json::Value;
use tokio::sync::watch;

use super::Consent;
use crate::library::SessionLibrary;
use crate::models::Model;

/// All that the queue knows of the run that asks.
pub struct Asker {
    pub session: SessionId,
    pub run: RunId,
    /// From the top-level run down to this one.
    pub ancestry: Vec<Ancestor>,
    pub library: Arc<SessionLibrary>,
    /// A person may change it while the request waits.
    pub model: watch::Receiver<Arc<Model>>,
}

pub struct ApprovalRequest {
    /// The tool's identity, which is what a standing grant covers.
    pub tool: String,
    pub call_id: Option<String>,
    pub arguments: Value,
    pub overwrite: Option<FileDiff>,
    pub delegation: Option<Delegation>,
    pub question: Option<Question>,
    /// The network host that it is about, or the MCP server as `SCOPE:NAME`.
    pub subject: Option<String>,
}

pub struct Delegation {
    pub role: String,
    /// The level that was wished for, before it was fitted to the default model.
    pub thinking: Option<Thinking>,
}

impl ApprovalRequest {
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
            overwrite: None,
            delegation: None,
            question: None,
            subject: None,
        }
    }

    /// The one role, server or host that a standing grant for it covers.
    pub fn target(&self) -> Option<&str> {
        self.delegation
            .as_ref()
            .map(|delegation| delegation.role.as_str())
            .or(self.subject.as_deref())
    }
}

pub enum Answer {
    /// With the model that the person picked, if they did.
    Allowed(Consent, Option<Arc<Model>>),
    /// The answer to a question.
    Said(String),
    /// With the words for the model.
    Denied(String),
}
