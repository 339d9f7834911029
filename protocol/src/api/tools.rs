//! Tools across the socket, both ways: brood's for a host's model, and a host's for brood's runs.

use serde_json::Value;

use super::methods::params;
use super::{HostCallId, RunId, SessionId, WORKFLOW_TOOL, wire};
use crate::ToolOutput;

/// The tool that starts or resumes a run.
pub const AGENT_TOOL: &str = "agent";

/// Every tool that `agent/call` takes.
pub const DELEGATION_TOOLS: [&str; 7] = [
    AGENT_TOOL,
    WORKFLOW_TOOL,
    "agent_result",
    "agent_steer",
    "agent_stop",
    "agent_apply",
    "role_search",
];

/// Whether a call of this one of them starts or resumes a run.
pub fn starts_run(tool: &str) -> bool {
    matches!(tool, AGENT_TOOL | WORKFLOW_TOOL)
}

/// The method of the notification that carries a [`HostCall`].
pub const HOST_CALL_METHOD: &str = "host/call";

/// The method of the notification that carries a [`HostCancel`].
pub const HOST_CANCEL_METHOD: &str = "host/cancel";

params! {
    /// The `agent` tool and its companions, for the host's own model.
    pub struct AgentTools {
        pub session_id: SessionId,
        /// The host model's, in tokens. The role catalog takes only a share of it.
        pub context_window: Option<u32>,
    }

    /// Carries out a call that the host's model made to one of `agent/tools`.
    pub struct AgentCall {
        pub session_id: SessionId,
        pub name: String,
        /// An object, or the JSON text that the model wrote.
        pub arguments: Value,
        /// As in `run/spawn`.
        pub traceparent: Option<String>,
        pub tracestate: Option<String>,
    }

    /// Replaces the tools that this connection carries out for its session's new runs.
    pub struct HostRegister {
        pub session_id: SessionId,
        pub tools: Vec<ToolDefinition>,
    }

    /// Answers a `host/call`.
    pub struct HostAnswer {
        pub session_id: SessionId,
        pub call_id: HostCallId,
        pub output: ToolOutput,
    }
}

wire! {
    pub struct ToolDefinitions {
        pub tools: Vec<ToolDefinition>,
    }

    #[serde(deny_unknown_fields)]
    pub struct ToolDefinition {
        pub name: String,
        pub description: String,
        /// The JSON Schema of its arguments.
        pub input_schema: Value,
        /// It changes nothing, so a read-only run may have it.
        #[serde(default)]
        pub read_only: bool,
    }

    pub struct AgentCalled {
        /// The run that the call started or named.
        pub run_id: Option<RunId>,
        /// What the model is to see. If it is null, the model waits for the run just started:
        /// call `agent_result` for it, and `run/cancel` to give up.
        pub output: Option<ToolOutput>,
    }

    /// Asks a session's owner to carry out one of its tools.
    pub struct HostCall {
        pub session_id: SessionId,
        pub call_id: HostCallId,
        pub run_id: RunId,
        pub tool: String,
        /// They fit the tool's schema.
        pub arguments: Value,
    }

    /// A `host/call` needs no answer any more.
    pub struct HostCancel {
        pub session_id: SessionId,
        pub call_id: HostCallId,
    }
}
