//! One step of a workflow. It is the text of a `toolResult` entry, whose call is the step's id.

use brood_protocol::api::{EntryId, RunId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StepRow {
    /// What the script was given. For a step that failed, it says why.
    pub value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentRow>,
    /// Set if it ran anew and may have written. The earlier entries of these steps then no longer
    /// hold, nor does anything of an earlier workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outdates: Option<Vec<String>>,
}

/// The run that gave the answer, as it was then.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentRow {
    pub run_id: RunId,
    /// The end of its transcript.
    pub leaf: EntryId,
    pub output_tokens: u64,
    pub model: String,
    /// A digest of its role, if that is known.
    pub role: Option<String>,
}
