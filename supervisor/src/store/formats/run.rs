//! `runs.record`.

use std::path::PathBuf;

use brood_protocol::api::{
    AgentFailure, Attempt, Error, ErrorCode, ModelChoice, ModelSource, Phase, Run, RunId, RunState,
    RunStatus, RunUsage, SessionId, StopReason, Thinking, Usage, Worktree,
};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Row;
use crate::base::json::present;

row! {
    #[serde(rename_all = "camelCase")]
    struct RunRow for Run, version 1 {
        run_id: RunId,
        session_id: SessionId,
        parent_run_id: Option<RunId>,
        parent_call_id: Option<String>,
        depth: u8,
        role: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        runner: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        login_warning: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cluster: Option<String>,
        description: String,
        cwd: PathBuf,
        #[serde(default)]
        project: Option<PathBuf>,
        state: StateRow,
        status: Option<StatusRow>,
        stop_reason: Option<StopReasonRow>,
        text: String,
        #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
        output: Option<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failures: Option<Vec<AgentFailureRow>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        phases: Vec<PhaseRow>,
        #[serde(flatten)]
        choice: ChoiceRow,
        usage: RunUsageRow,
        error: Option<ErrorRow>,
        worktree: Option<WorktreeRow>,
        #[serde(default)]
        changed_files: Vec<String>,
        #[serde(default)]
        undelivered_steers: Vec<String>,
        #[serde(default)]
        calls_awaiting_approval: Vec<String>,
        #[serde(default)]
        protected_changes: Vec<PathBuf>,
        host_data: Option<Value>,
        created_at: u64,
        resumed_at: Option<u64>,
        ended_at: Option<u64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        earlier_attempts: Vec<AttemptRow>,
    }

    #[serde(rename_all = "camelCase")]
    struct AttemptRow for Attempt {
        session_id: SessionId,
        started_at: u64,
        ended_at: u64,
    }

    #[serde(rename_all = "camelCase")]
    struct ChoiceRow for ModelChoice {
        model: String,
        model_source: ModelSourceRow,
        thinking: Option<ThinkingRow>,
    }

    #[serde(rename_all = "camelCase")]
    struct AgentFailureRow for AgentFailure {
        label: String,
        run_id: Option<RunId>,
        error: ErrorRow,
    }

    struct PhaseRow for Phase {
        title: String,
        agents: u32,
        running: u32,
        done: u32,
        reused: u32,
        failed: u32,
    }

    struct RunUsageRow for RunUsage {
        own: UsageRow,
        tree: UsageRow,
    }

    #[serde(rename_all = "camelCase")]
    struct UsageRow for Usage {
        requests: u64,
        input_tokens: u64,
        output_tokens: u64,
        cache_read_tokens: u64,
        cache_write_tokens: u64,
        cost: Option<f64>,
    }

    struct ErrorRow for Error {
        code: ErrorCodeRow,
        message: String,
    }
    unstored { field }

    struct WorktreeRow for Worktree {
        branch: String,
        base: String,
        head: String,
        commits: Option<u32>,
        changed: Vec<String>,
        unseen: Vec<String>,
        path: Option<PathBuf>,
        #[serde(default)]
        origin: Option<String>,
        #[serde(default)]
        ignored: Vec<String>,
        #[serde(default)]
        applied: Option<String>,
        #[serde(default)]
        base_run: Option<RunId>,
        #[serde(default)]
        discarded: Option<String>,
    }
}

row_enum! {
    enum StateRow for RunState, "camelCase" {
        AwaitingApproval, Queued, Starting, Running, Stopping, Ended,
    }
    enum StatusRow for RunStatus, "camelCase" { Completed, Failed, Cancelled, Interrupted }
    enum StopReasonRow for StopReason, "snake_case" {
        EndTurn, Cancelled, Denied, ParentStopped, SessionClosed, OwnerGone, SupervisorStopped,
        MaxOutputTokens, Refusal, MaxTurns, MaxTokens, MaxCost, MaxMemory, MaxTotalMemory,
        MaxProcesses, MaxOutput, Timeout, Error,
    }
    enum ModelSourceRow for ModelSource, "camelCase" {
        Override, Requested, Role, SubagentModel, Inherited,
    }
    enum ThinkingRow for Thinking, "camelCase" { Off, Minimal, Low, Medium, High, Xhigh, Max }
}

/// A code that this brood does not know reads as `internal`, since the message says the rest.
#[derive(Serialize, Deserialize)]
pub struct ErrorCodeRow(Value);

impl Row for ErrorCodeRow {
    type Value = ErrorCode;

    fn of(code: &ErrorCode) -> Self {
        Self(serde_json::json!(code))
    }

    fn into_value(self) -> ErrorCode {
        ErrorCode::deserialize(self.0.into_deserializer()).unwrap_or(ErrorCode::Internal)
    }
}
