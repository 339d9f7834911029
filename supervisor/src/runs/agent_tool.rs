//! The `agent` tool: a run delegates to a child of its own.

use std::path::PathBuf;
use std::sync::Arc;

use brood_child_host::{Failure, parse_arguments};
use brood_protocol::api::{Run, RunSpawn, RunStatus};
use brood_protocol::{ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::Value;

use super::{RunHandle, delegate};
use crate::roles::DEFAULT_ROLE;

pub const NAME: &str = "agent";

const SCHEMA: &str = r#"{"type":"object","properties":{
    "description":{"type":"string","description":"The task in a few words, for the user."},
    "prompt":{"type":"string","description":"The whole task, and what to report back."},
    "subagent_type":{"type":"string","description":"A role from the list."},
    "model":{"type":"string","description":"Only if the user asked for one. A role's own model wins."},
    "thinking":{"type":"string","enum":["off","minimal","low","medium","high","xhigh","max"]},
    "attachments":{"type":"array","items":{"type":"string"},"description":"Files or images for it to read."}
},"required":["description","prompt"]}"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    description: Option<String>,
    prompt: String,
    subagent_type: Option<String>,
    /// Any value, since a role that has its own must not fail on nonsense here.
    model: Option<Value>,
    thinking: Option<Value>,
    #[serde(default)]
    attachments: Vec<PathBuf>,
}

pub fn spec(catalog: &str) -> ToolSpec {
    let description = format!(
        "Delegates a task to a subagent, and returns its final answer. It sees only `prompt` and none \
         of this conversation, so say all that it needs. Calls made in one turn run in parallel.\n\n\
         Roles (the default is {DEFAULT_ROLE}):\n{catalog}"
    );
    ToolSpec { name: NAME.into(), description, schema: SCHEMA.into() }
}

/// Starts the child, or says why not in words for the model.
pub async fn start(parent: &Arc<RunHandle>, arguments: &str) -> Result<Arc<RunHandle>, String> {
    let arguments: Arguments = parse_arguments(arguments).map_err(|Failure(reason)| reason)?;
    let order = RunSpawn {
        prompt: arguments.prompt,
        description: arguments.description,
        role: arguments.subagent_type.filter(|role| !role.trim().is_empty()),
        model: arguments
            .model
            .map(|model| model.as_str().map_or_else(|| model.to_string(), Into::into)),
        thinking: arguments.thinking.and_then(|level| serde_json::from_value(level).ok()),
        attachments: arguments.attachments,
        metadata: parent.charter.metadata.clone(),
        ..RunSpawn::default()
    };
    let started = delegate(&parent.session, Some(parent), order).await;
    started.map_err(|error| format!("No subagent was started: {error}."))
}

/// A child's result as its parent reads it.
pub fn report(result: &Run) -> ToolOutput {
    let Run { run_id, text, .. } = result;
    let text = if text.trim().is_empty() { "(It said nothing.)" } else { text };
    match result.status {
        Some(RunStatus::Completed) => ToolOutput::text(format!("{text}\n\n[run_id: {run_id}]")),
        _ => {
            let ending = result.ending();
            ToolOutput::error(format!(
                "The subagent did not complete: {ending}. Its last words:\n\n{text}\n\n[run_id: {run_id}]"
            ))
        }
    }
}
