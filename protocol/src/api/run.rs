//! A run, live or ended.

use std::path::PathBuf;

use serde_json::Value;

use super::{
    AgentFailure, Error, ModelChoice, Phase, RunId, SessionId, Timestamp, Usage, Worktree, wire,
};

wire! {
    #[derive(Copy, Eq, Default)]
    pub enum RunState {
        AwaitingApproval,
        #[default]
        Queued,
        Starting,
        Running,
        Stopping,
        Ended,
    }

    #[derive(Copy, Eq)]
    pub enum RunStatus {
        Completed,
        Failed,
        /// A person, a host or its parent stopped it.
        Cancelled,
        /// Its supervisor or its session's owner went away.
        Interrupted,
    }

    /// What is known of a run. Once it has ended, this is its result.
    #[derive(Default)]
    pub struct Run {
        pub run_id: RunId,
        pub session_id: SessionId,
        pub parent_run_id: Option<RunId>,
        /// The call of its parent that last started or resumed it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub parent_call_id: Option<String>,
        /// A workflow takes no level, and has the depth of its parent.
        pub depth: u8,
        pub role: String,
        /// The other vendor's agent that does its work.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub runner: Option<String>,
        /// What is weaker because that agent uses its own login.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub login_warning: Option<String>,
        /// The cluster that has its Pod, or for a workflow its agents' Pods.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cluster: Option<String>,
        pub description: String,
        /// The directory of the session that started it.
        pub cwd: PathBuf,
        /// The root of the project around that. Absent in runs that an earlier version stored.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub project: Option<PathBuf>,
        pub state: RunState,
        /// Null until it has ended.
        pub status: Option<RunStatus>,
        pub stop_reason: Option<StopReason>,
        /// Its answer, or the last that it said if it did not complete.
        pub text: String,
        /// Its answer as a value that fits its `outputSchema`, or what a workflow's script returned.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub output: Option<Value>,
        /// Only for a workflow, which has failed if there are any.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failures: Option<Vec<AgentFailure>>,
        /// How far a workflow has come.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub phases: Vec<Phase>,
        #[serde(flatten)]
        pub choice: ModelChoice,
        pub usage: RunUsage,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<Error>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub worktree: Option<Worktree>,
        /// Up to 10,000 paths in its workspace that it or a descendant there made, changed or removed.
        #[serde(default)]
        pub changed_files: Vec<String>,
        /// Steers that it has not read. A resume gives them to it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub undelivered_steers: Vec<String>,
        /// The ids of its calls that no person has decided. A resume asks for them again.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub calls_awaiting_approval: Vec<String>,
        /// Files that run unconfined later, which it changed where the kernel could not stop it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub protected_changes: Vec<PathBuf>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub host_data: Option<Value>,
        pub created_at: Timestamp,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub resumed_at: Option<Timestamp>,
        pub ended_at: Option<Timestamp>,
        /// The times that it ran before its last resume, oldest first.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub earlier_attempts: Vec<Attempt>,
    }

    /// A run from its start or a resume to its next end.
    pub struct Attempt {
        pub session_id: SessionId,
        pub started_at: Timestamp,
        pub ended_at: Timestamp,
    }

    #[derive(Copy, Default)]
    pub struct RunUsage {
        pub own: Usage,
        /// Its own and all its descendants'.
        pub tree: Usage,
    }
}

impl Run {
    pub fn is_workflow(&self) -> bool {
        self.failures.is_some()
    }

    /// Whether it ended with no answer, and without anyone having asked it to stop.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.status, Some(RunStatus::Failed | RunStatus::Interrupted))
    }

    /// Why it ended, in words.
    pub fn ending(&self) -> String {
        let plain = match self.stop_reason {
            None => "it has not ended",
            Some(StopReason::EndTurn) => "it gave its answer",
            Some(StopReason::Cancelled) => "it was cancelled",
            Some(StopReason::ParentStopped) => "its parent stopped",
            Some(StopReason::SessionClosed) => "its session was closed",
            Some(StopReason::OwnerGone) => "its host went away",
            Some(StopReason::SupervisorStopped) => "its supervisor stopped",
            Some(_) => "it failed",
        };
        self.error.as_ref().map_or(plain, |error| &error.message).to_owned()
    }
}

/// Why a run ended. A limit goes by its key in `[limits]`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The model gave its answer.
    EndTurn,
    Cancelled,
    /// A person denied its start, or nobody answered.
    Denied,
    ParentStopped,
    SessionClosed,
    OwnerGone,
    SupervisorStopped,
    /// The model's reply reached its own output limit.
    MaxOutputTokens,
    /// The provider withheld the reply.
    Refusal,
    MaxTurns,
    MaxTokens,
    MaxCost,
    MaxMemory,
    MaxTotalMemory,
    MaxProcesses,
    /// Only in runs that an earlier version stored. A flood of output now fails its call.
    MaxOutput,
    Timeout,
    /// See the result's `error`.
    Error,
}

impl StopReason {
    pub fn status(self) -> RunStatus {
        match self {
            Self::EndTurn => RunStatus::Completed,
            Self::Cancelled | Self::Denied | Self::ParentStopped | Self::SessionClosed => {
                RunStatus::Cancelled
            }
            Self::OwnerGone | Self::SupervisorStopped => RunStatus::Interrupted,
            Self::MaxOutputTokens
            | Self::Refusal
            | Self::MaxTurns
            | Self::MaxTokens
            | Self::MaxCost
            | Self::MaxMemory
            | Self::MaxTotalMemory
            | Self::MaxProcesses
            | Self::MaxOutput
            | Self::Timeout
            | Self::Error => RunStatus::Failed,
        }
    }
}
