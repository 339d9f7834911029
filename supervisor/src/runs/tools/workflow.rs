//! The `workflow` tool, as a model is told of it, and the run that a call of it starts.

use std::fmt::Write;
use std::sync::Arc;

use brood_protocol::ToolSpec;
use brood_protocol::api::{Error, ErrorCode, RunResume, WORKFLOW_TOOL, WorkflowStart};
use serde::Deserialize;
use serde_json::Value;

use super::delegation::HostSpan;
use crate::base::places::Project;
use crate::library::LibraryView;
use crate::runs::{Parent, RunHandle, resume, start_workflow};

const DESCRIPTION: &str = "Runs a JavaScript workflow that starts many subagents, and gives only what \
it returns. Use it for work with many parts or stages, and only if the user wants that spent. A script \
begins with `export const meta = {name: '…', description: '…'}`, and the rest is the body of an async \
function, with no files, network, clock or randomness.
- `agent(prompt, {label, schema, agentType, isolation: 'worktree'})` gives its answer, as an object if \
there is a JSON `schema`, or null if it failed. `agentType` is a role. `resume: LABEL` continues that \
agent, and `base: LABEL` starts from its worktree.
- `parallel([() => …])` and `pipeline(items, ...stages)` give lists, with null for what failed. A stage \
gets (previous, item, index).
- `phase(title)`, `log(text)`, `args`, `ask(question, choices)` for the user, `diff(LABEL)`, \
`apply(LABEL)`, and `workflow(name, args)`.

Saved workflows:";

pub const SCHEMA: &str = r#"{"type":"object","properties":{
"script":{"type":"string"},
"name":{"type":"string","description":"A saved workflow, in place of a script."},
"args":{"description":"Any JSON, which the script gets as `args`."},
"reuse":{"type":"string","description":"An earlier workflow's run_id. Agents that have not changed are not run again."},
"resume":{"type":"string","description":"Alone: the run_id of a workflow to go on with."},
"background":{"type":"boolean","description":"Return its run_id at once, without waiting."}
}}"#;

/// Saved workflows past this are only counted.
const LIST_BYTES: usize = 2 << 10;
const SUMMARY_BYTES: usize = 240;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    script: Option<String>,
    name: Option<String>,
    args: Option<Value>,
    reuse: Option<String>,
    resume: Option<String>,
    #[serde(default)]
    pub background: bool,
}

pub fn spec(view: &LibraryView, project: &Project) -> ToolSpec {
    let saved = view.workflows(Some(&project.cwd));
    let mut usable = saved.iter().filter_map(|it| Some((&it.listing.name, &it.usable()?.meta)));
    let mut list = String::new();
    while list.len() < LIST_BYTES
        && let Some((name, meta)) = usable.next()
    {
        let summary = &meta.description[..meta.description.floor_char_boundary(SUMMARY_BYTES)];
        write!(list, "\n- {name}: {}", summary.replace('\n', " ")).ok();
    }
    if let more @ 1.. = usable.count() {
        write!(list, "\n… and {more} more.").ok();
    }
    ToolSpec {
        name: WORKFLOW_TOOL.into(),
        description: format!("{DESCRIPTION}{list}"),
        schema: SCHEMA.into(),
    }
}

pub async fn start(
    parent: Parent<'_>,
    arguments: Arguments,
    span: HostSpan,
) -> Result<Arc<RunHandle>, Error> {
    let HostSpan { traceparent, tracestate } = span;
    let given = |text: Option<String>| text.filter(|it| !it.trim().is_empty());
    if let Some(id) = given(arguments.resume) {
        if given(arguments.script).is_some() {
            let problem = "`resume` keeps the script that it had; give `reuse` with an edited one";
            return Err(ErrorCode::InvalidParams.with(problem));
        }
        return resume(
            parent,
            RunResume { run_id: id.into(), traceparent, tracestate, ..RunResume::default() },
        )
        .await;
    }
    let order = WorkflowStart {
        script: given(arguments.script),
        name: given(arguments.name),
        args: arguments.args,
        reuse: given(arguments.reuse).map(Into::into),
        metadata: parent.run().and_then(|run| run.spec.metadata.clone()),
        traceparent,
        tracestate,
        ..WorkflowStart::default()
    };
    start_workflow(parent, order).await
}
