//! What is fixed for a run's life.

use std::time::Duration;

use brood_protocol::api::RunSpawn;
use brood_protocol::snapshot::Snapshot;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::roles::{Role, ToolRule};

/// The snapshot, and the terms that only the supervisor needs. It is stored with the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Charter {
    pub snapshot: Snapshot,
    /// How many levels of runs it may start below itself.
    pub levels_below: u8,
    /// Its workspace is a worktree that brood makes for it.
    pub has_worktree: bool,

    // What its role said.
    pub max_turns: Option<u32>,
    pub timeout: Option<Duration>,
    pub restart: u8,
    pub network: Option<bool>,
    /// With the denials of its ancestors.
    pub tool_rules: Vec<ToolRule>,
    pub host_tools: Vec<String>,

    // What its caller said.
    pub metadata: Option<Map<String, Value>>,
    pub output_schema: Option<Value>,
}

impl Charter {
    pub(super) fn new(
        snapshot: Snapshot,
        role: &Role,
        tool_rules: Vec<ToolRule>,
        levels_below: u8,
        has_worktree: bool,
        order: &RunSpawn,
    ) -> Self {
        Self {
            snapshot,
            levels_below,
            has_worktree,
            max_turns: role.max_turns,
            timeout: role.timeout,
            restart: role.restart,
            network: role.network,
            tool_rules,
            host_tools: role.host_tools.clone(),
            metadata: order.metadata.clone(),
            output_schema: order.output_schema.clone(),
        }
    }
}
