//! Requests that wait for a person, and what a person can answer.

use std::path::PathBuf;

use serde_json::Value;

use super::methods::params;
use super::{
    ApprovalId, FileDiff, ModelPick, ProviderProblem, RunId, SessionId, Thinking, Timestamp, wire,
};

params! {
    /// The pending requests, oldest first.
    pub struct ApprovalList {
        pub session_id: Option<SessionId>,
        /// A person sees this list. While the connection lasts, the runs of that session or of all
        /// may ask for a network host.
        #[serde(default)]
        pub attended: bool,
    }

    /// Answers a request. If the pick is bad, the request stays pending.
    pub struct ApprovalDecide {
        pub approval_id: ApprovalId,
        pub decision: Decision,
        /// What the model is told of a denial.
        pub reason: Option<String>,
        /// For a question, with `allow-once`: one of its choices, or any text if it has none.
        pub answer: Option<String>,
        /// For a delegation: the model of that one run.
        pub model_override: Option<ModelPick>,
        pub thinking_level: Option<ThinkingChoice>,
        /// Waiting requests that a new grant is not to answer, as when a person has begun to.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub keep_pending: Vec<ApprovalId>,
    }

    /// The standing grants of every project and of every open session.
    pub struct GrantList {}

    pub struct GrantRevoke {
        pub grant_id: u64,
    }

    /// What a model picker lists for a project.
    pub struct ModelChoicesGet {
        pub session_id: Option<SessionId>,
        /// Without a session: the project around this directory.
        pub cwd: Option<PathBuf>,
    }

    /// The model that a run would get from a name in its role, and the levels that it offers.
    pub struct ModelResolve {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        /// Without one: what a role that names none gets.
        pub model: Option<String>,
    }

    /// Pins a model in a project's pickers, or unpins it.
    pub struct ModelPin {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        /// `provider/id`.
        pub model: String,
        pub pinned: bool,
    }
}

wire! {
    pub struct Approvals {
        pub approvals: Vec<Approval>,
    }

    pub struct Approval {
        pub approval_id: ApprovalId,
        pub session_id: SessionId,
        /// The root of the project that a standing grant would cover.
        #[serde(default)]
        pub project: PathBuf,
        /// The run that waits. For a delegation, that is the new run.
        pub run_id: RunId,
        /// From the top of its tree down to that run.
        pub ancestry: Vec<Ancestor>,
        pub tool: String,
        /// The tool call that waits, if one does.
        pub call_id: Option<String>,
        /// Exactly what the tool would be given.
        pub arguments: Value,
        /// Only for a `write` over a text file: what it would change, with the file's secrets masked.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub overwrite: Option<FileDiff>,
        /// Only for a delegation. The first is what would run with no pick.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub model_choices: Option<Vec<ModelOption>>,
        /// Only for a question, whose `tool` is `ext:NAME`, `mcp__SERVER` or `workflow`. It has no `arguments`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub question: Option<Question>,
        pub created_at: Timestamp,
        /// When it is denied, if nobody has answered.
        pub expires_at: Timestamp,
    }

    pub struct Question {
        pub text: String,
        /// Empty if any text will do.
        pub choices: Vec<String>,
    }

    pub struct Ancestor {
        pub run_id: RunId,
        pub role: String,
        pub description: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub runner: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cluster: Option<String>,
    }

    pub struct ModelChoices {
        pub model_choices: Vec<ModelOption>,
        /// The providers that cannot be used, or did not answer in time.
        #[serde(default)]
        pub problems: Vec<ProviderProblem>,
    }

    /// One row of a model picker.
    pub struct ModelOption {
        pub section: PickerSection,
        /// `provider/id`.
        pub model: String,
        pub provider_id: String,
        pub model_id: String,
        /// `inherit`, and then the levels that it offers.
        pub thinking_levels: Vec<ThinkingChoice>,
    }

    /// In the order of a picker.
    #[derive(Copy, Eq)]
    pub enum PickerSection {
        Default,
        Pinned,
        Recent,
        Catalog,
    }

    #[derive(Copy, Eq)]
    pub enum ThinkingChoice {
        /// What the run would get with no pick.
        Inherit,
        #[serde(untagged)]
        Level(Thinking),
    }

    pub struct Grants {
        pub grants: Vec<Grant>,
    }

    /// Leave to use a tool without asking.
    pub struct Grant {
        pub grant_id: u64,
        pub project: PathBuf,
        /// Null if it holds in every session.
        pub session_id: Option<SessionId>,
        pub tool: String,
        /// The one role, network host, or MCP server as `SCOPE:NAME`, that it covers.
        pub target: Option<String>,
    }

    /// How a request ended.
    #[derive(Copy, Eq)]
    pub enum Resolution {
        Allowed,
        Denied,
        /// Nobody answered in time, which denies it.
        Expired,
        /// Its run stopped.
        Withdrawn,
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    AllowOnce,
    /// That tool, or for `agent` that role and for `network` that host, until the session closes.
    AllowSession,
    /// The same in every session of the project.
    AllowAlways,
    #[default]
    Deny,
}

impl ThinkingChoice {
    pub fn level(self) -> Option<Thinking> {
        match self {
            Self::Inherit => None,
            Self::Level(level) => Some(level),
        }
    }
}
