//! What a session's subscribers are told.

use super::{
    AgentStep, Approval, ApprovalId, ModelChoice, NoticeCode, Resolution, Run, RunId, RunState,
    SessionId, Timestamp, Usage, wire,
};
use crate::snapshot::Scope;

/// The method of the notifications that carry events.
pub const EVENT_METHOD: &str = "event";

wire! {
    pub struct Event {
        /// Rises by one with each event of the session. Deltas are not stored, so a replay has gaps.
        pub seq: u64,
        pub at: Timestamp,
        pub session_id: SessionId,
        /// Null only in `events/lost`.
        pub run_id: Option<RunId>,
        pub parent_run_id: Option<RunId>,
        #[serde(flatten)]
        pub kind: EventKind,
    }

    #[serde(tag = "type", rename_all_fields = "camelCase")]
    pub enum EventKind {
        /// A run's first event, and its first after each resume.
        #[serde(rename = "run/created")]
        RunCreated { run: Box<Run>, resumed: bool },
        #[serde(rename = "run/state")]
        RunState {
            state: RunState,
            /// The child process, once there is one.
            #[serde(skip_serializing_if = "Option::is_none")]
            pid: Option<u32>,
        },
        #[serde(rename = "text/delta")]
        TextDelta { text: String },
        #[serde(rename = "thinking/delta")]
        ThinkingDelta { text: String },
        /// A model request failed or its reply was unusable, and the model is asked again. The
        /// request's deltas so far are void.
        #[serde(rename = "model/retry")]
        ModelRetry { attempt: u32, delay_ms: u64, reason: String },
        /// What one model request used.
        #[serde(rename = "usage")]
        Usage { model: String, usage: Usage },
        #[serde(rename = "tool/started")]
        ToolStarted {
            call_id: String,
            /// For a call of an extension or a script: the call that it belongs to.
            #[serde(skip_serializing_if = "Option::is_none")]
            parent_call_id: Option<String>,
            tool: String,
            arguments: String,
        },
        /// What an MCP server says of a call in flight. It is a delta, and so is not stored.
        #[serde(rename = "tool/progress")]
        ToolProgress { call_id: String, progress: f64, total: Option<f64>, message: Option<String> },
        /// The broker allowed or denied a run a call, or with no `tool`, a server's catalog.
        #[serde(rename = "mcp/decision")]
        McpDecision {
            scope: Scope,
            server: String,
            tool: Option<String>,
            allowed: bool,
            reason: String,
        },
        /// A run was allowed or refused a `host`, given with its port. One call's connections to
        /// the same host share an event.
        #[serde(rename = "network/decision")]
        NetworkDecision { host: String, allowed: bool, reason: String },
        #[serde(rename = "tool/ended")]
        ToolEnded {
            call_id: String,
            /// For a call of an extension or a script: the call that it belongs to.
            #[serde(skip_serializing_if = "Option::is_none")]
            parent_call_id: Option<String>,
            tool: String,
            is_error: bool,
            /// The start of the output. The transcript has all of it.
            preview: String,
        },
        #[serde(rename = "model/changed")]
        ModelChanged(ModelChoice),
        #[serde(rename = "approval/requested")]
        ApprovalRequested { approval_id: ApprovalId, approval: Box<Approval> },
        #[serde(rename = "approval/resolved")]
        ApprovalResolved { approval_id: ApprovalId, resolution: Resolution },
        #[serde(rename = "steer/queued")]
        SteerQueued { message: String },
        #[serde(rename = "steer/delivered")]
        SteerDelivered { message: String },
        /// The model is now sent a summary in place of the conversation so far.
        #[serde(rename = "run/compacted")]
        Compacted {},
        /// Something that a person should know, such as a setting that refused the run something.
        #[serde(rename = "run/notice")]
        Notice {
            /// Absent in events that an earlier version stored.
            #[serde(skip_serializing_if = "Option::is_none")]
            code: Option<NoticeCode>,
            text: String,
        },
        /// A workflow's script has called `phase()`.
        #[serde(rename = "workflow/phase")]
        WorkflowPhase { title: String },
        #[serde(rename = "workflow/log")]
        WorkflowLog { text: String },
        #[serde(rename = "workflow/step")]
        WorkflowStep(AgentStep),
        /// A run's last event.
        #[serde(rename = "run/ended")]
        RunEnded { result: Box<Run> },
        /// This subscriber read too slowly, and missed the deltas up to and including this `seq`.
        #[serde(rename = "events/lost")]
        Lost { deltas: u64 },
    }
}

impl EventKind {
    pub fn is_delta(&self) -> bool {
        matches!(
            self,
            Self::TextDelta { .. } | Self::ThinkingDelta { .. } | Self::ToolProgress { .. }
        )
    }
}
