//! The live actor tree.

use std::path::PathBuf;

use super::{
    LiveServer, ModelChoice, Phase, RunId, RunState, RunUsage, SessionId, SupervisorId, Wait, wire,
};

wire! {
    pub struct Node {
        #[serde(flatten)]
        pub actor: Actor,
        pub children: Vec<Node>,
    }

    #[serde(tag = "kind", rename_all_fields = "camelCase")]
    pub enum Actor {
        Supervisor {
            supervisor_id: SupervisorId,
            pid: u32,
            version: String,
            socket: Option<PathBuf>,
            age_ms: u64,
        },
        Service {
            name: String,
            /// What it is doing, in words.
            detail: String,
        },
        Session {
            session_id: SessionId,
            cwd: PathBuf,
            detached: bool,
        },
        Run(Box<LiveRun>),
        McpServer(LiveServer),
    }

    pub struct LiveRun {
        pub run_id: RunId,
        pub role: String,
        pub description: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub runner: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cluster: Option<String>,
        pub state: RunState,
        /// The child process, once there is one.
        pub pid: Option<u32>,
        #[serde(flatten)]
        pub choice: ModelChoice,
        pub usage: RunUsage,
        /// The resident memory of its processes, without mapped files.
        pub memory_bytes: Option<u64>,
        pub age_ms: u64,
        /// `waits`, in English.
        pub waiting_for: String,
        pub waits: Vec<Wait>,
        /// How far a workflow has come.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub phases: Vec<Phase>,
    }
}

impl Node {
    pub fn service(name: impl Into<String>, detail: impl Into<String>) -> Self {
        let actor = Actor::Service { name: name.into(), detail: detail.into() };
        Self { actor, children: Vec::new() }
    }

    /// Every run at or below this node, parents first.
    pub fn runs(&self) -> Vec<&LiveRun> {
        let own = match &self.actor {
            Actor::Run(run) => Some(&**run),
            _ => None,
        };
        own.into_iter().chain(self.children.iter().flat_map(Self::runs)).collect()
    }
}
