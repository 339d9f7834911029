//! What is fixed for a run's life.

use std::time::Duration;

use brood_protocol::snapshot::Snapshot;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The snapshot, and the terms that only the supervisor needs. It is stored with the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Charter {
    pub snapshot: Snapshot,
    /// How many levels of runs it may start below itself.
    pub levels_below: u8,
    /// Its role's own limit.
    pub max_turns: Option<u32>,
    /// Likewise.
    pub timeout: Option<Duration>,
    /// The caller's, for the provider.
    pub metadata: Option<Map<String, Value>>,
}
