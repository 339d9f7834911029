//! Workflows: runs that a script drives, and whose agents are their children.

use std::fmt;
use std::num::NonZero;
use std::path::PathBuf;

use serde_json::Value;

use super::methods::params;
use super::{Error, Isolation, Listing, ModelPick, RunId, SessionId, Thinking, wire};

/// The tool that starts or resumes a workflow, and the `role` of a workflow's run.
pub const WORKFLOW_TOOL: &str = "workflow";

/// The `role` of a batch's run.
pub const BATCH_ROLE: &str = "batch";

params! {
    /// Starts a workflow, and answers as soon as its run is stored. Give one of `script`, `name` and
    /// `batch`.
    pub struct WorkflowStart {
        pub session_id: SessionId,
        /// The JavaScript.
        pub script: Option<String>,
        /// What errors call that script.
        pub file: Option<String>,
        /// A saved workflow.
        pub name: Option<String>,
        pub batch: Option<Batch>,
        /// The script's `args`.
        pub args: Option<Value>,
        /// An ended workflow, whose steps stand in for those that have not changed.
        pub reuse: Option<RunId>,
        /// How many of its agents may work at once. `max_running` in `[limits]` holds as well.
        pub max_running: Option<NonZero<u32>>,
        /// The script's `budget.total`: the output tokens after which it starts no more agents.
        pub budget: Option<NonZero<u64>>,
        /// For each agent that names no role.
        pub role: Option<String>,
        /// For each agent whose role names no runner.
        pub runner: Option<String>,
        /// For each agent whose role names no cluster.
        pub cluster: Option<String>,
        /// A person's pick for every agent, which outranks everything.
        pub model_override: Option<ModelPick>,
        pub thinking_level: Option<Thinking>,
        /// Files that every agent is given.
        #[serde(default)]
        pub attachments: Vec<PathBuf>,
        /// Passed to the provider with each request.
        pub metadata: Option<serde_json::Map<String, Value>>,
        /// Stored and echoed in the result.
        pub host_data: Option<Value>,
        /// A worktree for the whole workflow, which its agents share.
        pub isolation: Option<Isolation>,
        /// A commit or a run, whose work that worktree starts from.
        pub base: Option<String>,
        /// A JSON Schema that the script's return value must fit, or each answer of a batch.
        pub output_schema: Option<Value>,
        /// A person asked for it themselves, so its start needs no approval.
        #[serde(default)]
        pub approved: bool,
        /// As in `run/spawn`.
        pub traceparent: Option<String>,
        pub tracestate: Option<String>,
    }

    /// One agent for each item. Each `workflow/step` has an item's `number` and its run.
    pub struct Batch {
        /// The prompt. An item replaces each `{}`, or follows it if there is none.
        pub template: String,
        pub items: Vec<String>,
    }

    /// The saved workflows.
    pub struct WorkflowList {
        pub session_id: Option<SessionId>,
        /// Without a session: those that a session in this directory would have.
        pub cwd: Option<PathBuf>,
    }
}

wire! {
    pub struct Workflows {
        pub workflows: Vec<ListedWorkflow>,
    }

    /// One saved workflow.
    pub struct ListedWorkflow {
        #[serde(flatten)]
        pub listing: Listing,
        pub description: String,
        pub when_to_use: Option<String>,
    }

    /// An agent that gave its workflow no answer.
    pub struct AgentFailure {
        pub label: String,
        /// Null if it could not be started.
        pub run_id: Option<RunId>,
        pub error: Error,
    }

    /// The agents that a script has asked for under one title.
    #[derive(Default)]
    pub struct Phase {
        /// Empty before the script's first `phase()`.
        pub title: String,
        pub agents: u32,
        pub running: u32,
        /// With those that were reused.
        pub done: u32,
        pub reused: u32,
        pub failed: u32,
    }

    /// The end of one `agent()` call.
    pub struct AgentStep {
        /// Its place among all that the script has asked for, from zero.
        pub number: u32,
        pub label: String,
        pub phase: String,
        /// Null if it could not be started.
        pub agent_run_id: Option<RunId>,
        /// Its answer was on record, so nothing was run.
        pub reused: bool,
        /// Why it gave no answer.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<Error>,
    }
}

impl Phase {
    /// All of a workflow's phases as one.
    pub fn total(phases: &[Self]) -> Self {
        let sum = |count: fn(&Self) -> u32| phases.iter().map(count).sum();
        Self {
            title: String::new(),
            agents: sum(|it| it.agents),
            running: sum(|it| it.running),
            done: sum(|it| it.done),
            reused: sum(|it| it.reused),
            failed: sum(|it| it.failed),
        }
    }
}

impl fmt::Display for AgentFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = self.run_id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
        write!(formatter, "{:?}{run}: {}", self.label, self.error)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{} done", self.done, self.agents)?;
        [(self.reused, "reused"), (self.running, "running"), (self.failed, "failed")]
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, state)| write!(formatter, ", {count} {state}"))
    }
}
