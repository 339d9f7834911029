//! Errors as clients see them.

use super::wire;

wire! {
    /// A stable code, and a message that says what to do.
    #[derive(thiserror::Error)]
    #[error("{message}")]
    pub struct Error {
        pub code: ErrorCode,
        pub message: String,
        /// The one field of the request that is at fault, if there is one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub field: Option<String>,
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    // The request itself.
    ParseError,
    InvalidRequest,
    LineTooLong,
    UnknownMethod,
    InvalidParams,
    UnsupportedVersion,

    // What it names.
    InvalidConfig,
    UnknownSession,
    UnknownRun,
    UnknownApproval,
    UnknownRole,
    UnknownServer,
    UnknownWorkflow,
    UnknownModel,
    AmbiguousModel,
    Unauthenticated,
    InvalidAttachment,
    InvalidRole,
    InvalidSnapshot,

    // What is allowed.
    NotOwner,
    Untrusted,
    /// What was to be changed is no longer as the client last saw it.
    Conflict,
    Stopping,
    /// The run has not ended.
    RunActive,
    RunEnded,
    Denied,
    DepthExceeded,
    LimitExceeded,
    SandboxUnavailable,

    // Why a run failed.
    ProviderError,
    ContextOverflow,
    InvalidOutput,
    ChildFailed,
    WorktreeFailed,
    /// A cluster gave the run no Pod that it could work in.
    ClusterFailed,
    /// A workflow's script threw, or was stopped.
    ScriptFailed,
    /// A workflow ran to its end, and some of its agents gave no answer.
    AgentsFailed,
    StorageFailed,
    /// An MCP server could not be started, reached or logged in to.
    McpFailed,

    /// The client lost its supervisor. A supervisor never sends this.
    Disconnected,
    Internal,
}

impl ErrorCode {
    pub fn with(self, message: impl ToString) -> Error {
        Error { code: self, message: message.to_string(), field: None }
    }
}

impl Error {
    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}
