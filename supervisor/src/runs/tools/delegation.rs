//! The tools with which a model delegates, whether it is a run's or a host's.

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{
    AGENT_TOOL, ApplyOutcome, DELEGATION_TOOLS, Phase, Run, RunId, RunResume, RunSpawn, RunState,
    StopReason, WORKFLOW_TOOL, Wait,
};
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::Value;

use super::{Denial, parse, report, workflow};
use crate::base::json::coercion;
use crate::roles::{DEFAULT_ROLE, RoleCatalog};
use crate::runs::plan::resume;
use crate::runs::{Parent, RunHandle, delegate, find, worktree};

const AGENT_SCHEMA: &str = r#"{"type":"object","properties":{
    "description":{"type":"string","description":"The task in a few words, for the user."},
    "prompt":{"type":"string","description":"The whole task, and what to report back."},
    "subagent_type":{"type":"string","description":"A role from the list."},
    "model":{"type":"string","description":"Only if the user asked for one. A role's own model wins, and a resume ignores it."},
    "thinking":{"type":"string","enum":["off","minimal","low","medium","high","xhigh","max"]},
    "attachments":{"type":"array","items":{"type":"string"},"description":"Files or images for it to read."},
    "background":{"type":"boolean","description":"Return its run_id at once, without waiting."},
    "resume":{"type":"string","description":"The run_id of an ended subagent, to go on with its conversation."},
    "isolation":{"type":"string","enum":["worktree"],"description":"Give it its own git worktree and branch."},
    "base":{"type":"string","description":"Start it in a worktree of this commit, or of this run_id's work."}
},"required":["description","prompt"]}"#;

const COMPANIONS: [(&str, &str, &str); 3] = [
    (
        "agent_result",
        "Gives a subagent's result, or says how far it is.",
        r#"{"type":"object","properties":{"run_id":{"type":"string"},
            "wait":{"type":"boolean","description":"Wait until it has ended. Default true."}
        },"required":["run_id"]}"#,
    ),
    (
        "agent_steer",
        "Sends a running subagent a message, which it reads at its next turn.",
        r#"{"type":"object","properties":{"run_id":{"type":"string"},"message":{"type":"string"}},
            "required":["run_id","message"]}"#,
    ),
    (
        "agent_stop",
        "Stops a subagent, and gives what it had so far.",
        r#"{"type":"object","properties":{"run_id":{"type":"string"}},"required":["run_id"]}"#,
    ),
];

/// Only for a parent that may write.
const APPLY: (&str, &str, &str) = (
    "agent_apply",
    "Merges an ended subagent's worktree into your files, uncommitted. On a conflict it changes nothing.",
    r#"{"type":"object","properties":{"run_id":{"type":"string"}},"required":["run_id"]}"#,
);

/// Only for a catalog that does not fit in the `agent` tool.
const ROLE_SEARCH: (&str, &str, &str) = (
    "role_search",
    "Finds roles for the agent tool by words in their names and descriptions.",
    r#"{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}"#,
);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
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
    base: Option<String>,
    isolation: Option<brood_protocol::api::Isolation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct About {
    run_id: RunId,
    wait: Option<bool>,
    message: Option<String>,
}

#[derive(Deserialize)]
struct Search {
    query: String,
}

/// The host's span, below which the run that a call starts goes.
#[derive(Default)]
pub struct HostSpan {
    pub traceparent: Option<String>,
    pub tracestate: Option<String>,
}

pub enum Reply {
    /// With the run that it is about, if there is one.
    Now(ToolOutput, Option<RunId>),
    /// The result of a run that had ended already.
    Result(ToolOutput, RunId),
    /// The output is [`Awaited::output`].
    Later(Awaited),
}

pub struct Awaited {
    pub child: Arc<RunHandle>,
    /// The call stopped it, so that is no error.
    was_stopped: bool,
}

impl Awaited {
    pub async fn output(&self) -> ToolOutput {
        let output = report::output(self.child.record.ended().await);
        ToolOutput { is_error: output.is_error && !self.was_stopped, ..output }
    }
}

pub fn specs(roles: &RoleCatalog, context_window: Option<u32>, read_only: bool) -> Vec<ToolSpec> {
    let catalog = roles.describe(context_window, read_only);
    let description = format!(
        "Delegates a task to a subagent, and returns its final answer. It sees only `prompt` and none \
         of this conversation, so say all that it needs. Calls made in one turn run in parallel.\n\n\
         Roles (the default is {DEFAULT_ROLE}):\n{}",
        catalog.text
    );
    let all = [(AGENT_TOOL, description.as_str(), AGENT_SCHEMA)].into_iter().chain(COMPANIONS);
    let spec = |(name, description, schema): (&str, &str, &str)| ToolSpec {
        name: name.into(),
        description: description.into(),
        schema: schema.into(),
    };
    all.chain((!read_only).then_some(APPLY))
        .chain((catalog.omitted > 0).then_some(ROLE_SEARCH))
        .map(spec)
        .collect()
}

fn schema(tool: &str) -> Option<&'static str> {
    let mut all =
        [(AGENT_TOOL, "", AGENT_SCHEMA), (WORKFLOW_TOOL, "", workflow::SCHEMA), APPLY, ROLE_SEARCH]
            .into_iter()
            .chain(COMPANIONS);
    all.find(|(name, ..)| *name == tool).map(|(.., schema)| schema)
}

/// A call of a host's model, with its arguments in the types that the tool asks for.
pub fn host_call(name: String, arguments: String) -> ToolCall {
    let coerced = schema(&name).and_then(|schema| coercion::arguments(schema, &arguments));
    ToolCall { id: String::new(), name, arguments: coerced.unwrap_or(arguments) }
}

pub async fn call(parent: Parent<'_>, call: &ToolCall, span: HostSpan) -> Result<Reply, Denial> {
    let say = |text: String| Reply::Now(ToolOutput::text(text), None);
    match call.name.as_str() {
        AGENT_TOOL => start(parent, parse(&call.arguments)?, span).await,
        WORKFLOW_TOOL => {
            let arguments: workflow::Arguments = parse(&call.arguments)?;
            let is_background = arguments.background;
            let started = Box::pin(workflow::start(parent, arguments, span)).await;
            let child = started.map_err(|error| format!("No workflow was started: {error}."))?;
            Ok(reply_for(parent, child, is_background))
        }
        "role_search" => {
            let view = parent.session().library.current().map_err(|error| error.message)?;
            Ok(say(view
                .roles
                .search(&parse::<Search>(&call.arguments)?.query, parent.is_read_only())
                .text))
        }
        name if DELEGATION_TOOLS.contains(&name) => {
            call_companion(parent, name, parse(&call.arguments)?).await
        }
        name => Err(format!("There is no tool named `{name}`.")),
    }
}

/// A child is stored after the call that starts it, so it can do nothing before both are on disk.
async fn start(parent: Parent<'_>, task: Task, span: HostSpan) -> Result<Reply, Denial> {
    let HostSpan { traceparent, tracestate } = span;
    let named = |name: Option<String>| name.filter(|it| !it.trim().is_empty());
    let started = match named(task.resume) {
        Some(id) => {
            let order = RunResume {
                run_id: id.into(),
                prompt: task.prompt,
                attachments: task.attachments,
                traceparent,
                tracestate,
                ..RunResume::default()
            };
            resume(parent, order).await
        }
        None => {
            let order = RunSpawn {
                prompt: task.prompt.ok_or("Bad arguments: missing field `prompt`.")?,
                description: task.description,
                role: named(task.subagent_type),
                model: task
                    .model
                    .map(|model| model.as_str().map_or_else(|| model.to_string(), Into::into)),
                thinking: task.thinking.and_then(|level| serde_json::from_value(level).ok()),
                attachments: task.attachments,
                isolation: task.isolation,
                base: named(task.base),
                metadata: parent.run().and_then(|run| run.spec.metadata.clone()),
                traceparent,
                tracestate,
                ..RunSpawn::default()
            };
            delegate(parent, order).await
        }
    };
    let child = started.map_err(|error| format!("No subagent was started: {error}."))?;
    Ok(reply_for(parent, child, task.background))
}

fn reply_for(parent: Parent<'_>, child: Arc<RunHandle>, is_background: bool) -> Reply {
    if !is_background {
        return Reply::Later(Awaited { child, was_stopped: false });
    }
    let then = if parent.run().is_some() {
        "Its result will come as a message"
    } else {
        "`agent_result` gives its result"
    };
    Reply::Now(
        ToolOutput::text(format!("Started {} in the background. {then}.", child.id)),
        Some(child.id.clone()),
    )
}

async fn call_companion(
    parent: Parent<'_>,
    tool: &str,
    About { run_id, wait, message }: About,
) -> Result<Reply, Denial> {
    let services = &parent.session().services;
    let record = find(services, &run_id).await.ok().filter(|run| parent.started(run));
    let record = record.ok_or_else(|| format!("You started no subagent {run_id}."))?;
    if tool == APPLY.0 {
        return Ok(Reply::Now(Box::pin(apply(parent, &run_id)).await?, Some(run_id)));
    }
    // One that has just ended may still be in its parent's inbox, and must leave it.
    let live = services.live_run(&run_id).or_else(|| parent.run()?.inbox.expected(&run_id));
    let output = match (tool, live) {
        ("agent_steer", Some(child)) => {
            child.steer(&message.unwrap_or_default()).await.map_err(|error| error.message)?;
            ToolOutput::text("It will read this at its next turn.")
        }
        ("agent_steer", None) => {
            return Err(format!(
                "{run_id} is not running, so the message is undelivered. `agent` can resume it."
            ));
        }
        ("agent_stop", Some(child)) => {
            child.cancel(StopReason::Cancelled);
            return Ok(Reply::Later(Awaited { child, was_stopped: true }));
        }
        (_, Some(child)) if wait == Some(false) && record.state != RunState::Ended => {
            progress(&child, &record)
        }
        (_, Some(child)) => return Ok(Reply::Later(Awaited { child, was_stopped: false })),
        (_, None) => return Ok(Reply::Result(report::output(&record), run_id)),
    };
    Ok(Reply::Now(output, Some(run_id)))
}

async fn apply(parent: Parent<'_>, child: &RunId) -> Result<ToolOutput, Denial> {
    if parent.is_read_only() {
        return Err("You are read-only, so you cannot apply work.".into());
    }
    let applied = worktree::apply_for(parent, child).await.map_err(|error| error.message)?;
    let advice = match applied.outcome {
        ApplyOutcome::Applied => return Ok(ToolOutput::text(applied.to_string())),
        ApplyOutcome::Conflict => {
            "Undo your own changes to those lines and apply again, or have the work redone on the \
             files as they are now."
        }
        ApplyOutcome::Protected => {
            "Resume the subagent to take those changes out, or report that the user must apply it."
        }
    };
    Err(format!("{applied} {advice}"))
}

fn progress(child: &RunHandle, record: &Run) -> ToolOutput {
    let waits = child.waits.list();
    let waiting_for = match record.state {
        RunState::AwaitingApproval => "a person's approval".into(),
        _ if waits.is_empty() => "its start".into(),
        _ => Wait::in_words(&waits),
    };
    let so_far = if record.is_workflow() {
        format!("Of its agents it has {}", Phase::total(&record.phases))
    } else {
        format!("It has taken {} turns", record.usage.own.requests)
    };
    ToolOutput::text(format!("It has not ended. {so_far}, and waits for {waiting_for}."))
}
