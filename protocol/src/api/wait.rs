//! What a run waits for.

use std::fmt;

use super::{Source, wire};
use crate::snapshot::Scope;

wire! {
    pub struct Wait {
        #[serde(flatten)]
        pub reason: WaitReason,
        /// How many of the run's calls wait for this.
        pub count: u32,
        /// What holds it up, such as why a Pod is pending.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub detail: Option<String>,
    }

    #[serde(tag = "kind")]
    pub enum WaitReason {
        /// A person's approval of a call, or with no `tool`, of the run's own start.
        Approval { tool: Option<String> },
        /// A person's answer to a question.
        Answer,
        Slot,
        Worktree,
        Process,
        Restart,
        /// A free request of its provider's.
        Provider,
        /// The end of an outage or a rate limit.
        Outage,
        Model,
        Tool { tool: String },
        /// An MCP server's list of tools.
        McpServer { scope: Scope, name: String },
        Child,
        BackgroundChildren,
        /// The agents of a workflow.
        Agents,
        /// The end of its processes and children.
        Exit,
        /// The commit of its result.
        Storage,
    }
}

impl Wait {
    pub fn in_words(waits: &[Self]) -> String {
        let counted = |wait: &Self| match (wait.count, &wait.detail) {
            (_, Some(detail)) => format!("{} ({detail})", wait.reason),
            (1, None) => wait.reason.to_string(),
            (count, None) => format!("{} ×{count}", wait.reason),
        };
        waits.iter().map(counted).collect::<Vec<_>>().join(", ")
    }
}

impl From<WaitReason> for Wait {
    fn from(reason: WaitReason) -> Self {
        Self { reason, count: 1, detail: None }
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Approval { tool: None } => "approval",
            Self::Approval { tool: Some(tool) } => return write!(formatter, "approval of {tool}"),
            Self::Answer => "an answer",
            Self::Slot => "a running slot",
            Self::Worktree => "its worktree",
            Self::Process => "its process",
            Self::Restart => "its restart",
            Self::Provider => "its provider",
            Self::Outage => "its provider to be available again",
            Self::Model => "its model",
            Self::Tool { tool } => tool,
            Self::McpServer { scope, name } => {
                return write!(formatter, "the {} MCP server `{name}`", Source::from(*scope));
            }
            Self::Child => "a child",
            Self::BackgroundChildren => "its background children",
            Self::Agents => "its agents",
            Self::Exit => "its processes to end",
            Self::Storage => "its result to be stored",
        })
    }
}
