//! The `agent` tool: a run delegates to a child of its own.

use std::path::PathBuf;

use brood_protocol::api::{RunId, RunResume, RunSpawn};
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::Value;

use super::{AGENT, Guard, Refusal, parse};
use crate::roles::DEFAULT_ROLE;
use crate::runs::{Parent, delegate, resume};

const SCHEMA: &str = r#"{"type":"object","properties":{
    "description":{"type":"string","description":"The task in a few words, for the user."},
    "prompt":{"type":"string","description":"The whole task, and what to report back."},
    "subagent_type":{"type":"string","description":"A role from the list."},
    "model":{"type":"string","description":"Only if the user asked for one. A role's own model wins."},
    "thinking":{"type":"string","enum":["off","minimal","low","medium","high","xhigh","max"]},
    "attachments":{"type":"array","items":{"type":"string"},"description":"Files or images for it to read."},
    "background":{"type":"boolean","description":"Return its run_id at once. Its result comes as a message."},
    "resume":{"type":"string","description":"The run_id of an ended subagent, to go on with its conversation."}
},"required":["description","prompt"]}"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    description: Option<String>,
    prompt: Option<String>,
    subagent_type: Option<String>,
    /// Any value, since a role that has its own must not fail on nonsense here.
    model: Option<Value>,
    thinking: Option<Value>,
    #[serde(default)]
    attachments: Vec<PathBuf>,
    #[serde(default)]
    background: bool,
    resume: Option<String>,
}

pub fn spec(catalog: &str) -> ToolSpec {
    let description = format!(
        "Delegates a task to a subagent, and returns its final answer. It sees only `prompt` and none \
         of this conversation, so say all that it needs. Calls made in one turn run in parallel.\n\n\
         Roles (the default is {DEFAULT_ROLE}):\n{catalog}"
    );
    ToolSpec { name: AGENT.into(), description, schema: SCHEMA.into() }
}

/// The child is stored after this call is, so it can do nothing lasting before both are on disk.
pub async fn call(guard: &Guard, call: &ToolCall) -> Result<ToolOutput, Refusal> {
    let (run, arguments) = (&guard.run, parse::<Arguments>(&call.arguments)?);
    let (parent, named) =
        (Parent::Run(run, call), |name: Option<String>| name.filter(|it| !it.trim().is_empty()));
    let started = match named(arguments.resume) {
        Some(id) => {
            let (run_id, prompt, attachments) =
                (RunId::from(id), arguments.prompt, arguments.attachments);
            resume(parent, RunResume { run_id, prompt, attachments, ..RunResume::default() }).await
        }
        None => {
            let order = RunSpawn {
                prompt: arguments.prompt.ok_or("Bad arguments: missing field `prompt`.")?,
                description: arguments.description,
                role: named(arguments.subagent_type),
                model: arguments
                    .model
                    .map(|model| model.as_str().map_or_else(|| model.to_string(), Into::into)),
                thinking: arguments.thinking.and_then(|level| serde_json::from_value(level).ok()),
                attachments: arguments.attachments,
                metadata: run.charter.metadata.clone(),
                ..RunSpawn::default()
            };
            delegate(parent, order).await
        }
    };
    let child = started.map_err(|error| format!("No subagent was started: {error}."))?;
    if arguments.background {
        let id = &child.id;
        return Ok(ToolOutput::text(format!(
            "Started {id} in the background. Its result will come as a message."
        )));
    }
    Ok(guard.await_child(&child).await)
}
