//! `brood demo`. The model is a script, and every process, tool and result is real.

use std::collections::HashSet;
use std::fs;

use brood_protocol::api::{
    Event, EventKind, Run, RunCancel, RunSpawn, RunStatus, SessionOpen, Status,
};
use brood_protocol::client::Client;
use serde_json::{Map, Value, json};

use super::embedded::{Local, supervise};
use super::follow::Output;
use super::{CommandResult, Exit, text, tree, working_directory};
use crate::base::places::{Places, unusable};
use crate::config::Flags;
use crate::root::Purpose;

const INTRODUCTION: &str = "\
The model in this demo is scripted, so it needs no key and no network. The rest is real: each run is
a read-only process of its own, and its tools look at this directory or call an MCP server.
";

const NEXT_STEPS: &str = "\
To use a real model, name one that you have a key for:

  export ANTHROPIC_API_KEY=…   # or OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY
  brood models anthropic
  brood run --model anthropic/MODEL --role explore 'How is this project laid out?'

A local model needs no key: `--model ollama/NAME`.";

const PARENT: &str = "Survey this directory";
const STUCK: &str = "Wait for a reply that never comes";
/// Not a built-in role: the demo's settings define it, and select the demo's MCP server for it.
const MCP_ROLE: &str = "counter-reader";
const SHOWN_LINES: usize = 6;

/// Watch a parent fan out to child processes, with no key, config or network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood demo")]
pub struct Demo {}

/// A child that makes one call, and reports what that returned.
struct Errand {
    task: String,
    role: &'static str,
    tool: &'static str,
    arguments: Value,
}

impl Demo {
    pub fn execute(self, mut places: Places) -> CommandResult {
        // A database of its own keeps its runs out of the user's history.
        let state = tempfile::tempdir().map_err(unusable(&std::env::temp_dir()))?;
        places.state = state.path().into();
        supervise(
            places,
            Purpose::Serve { socket: None, flags: Flags::default() },
            async |mut local: Local| {
                text::print(INTRODUCTION)?;
                let errands = errands();
                let open = SessionOpen {
                    read_only: true,
                    settings: settings(&errands),
                    ..SessionOpen::default()
                };
                let session_id =
                    Output::default().open_session(&local, working_directory()?, open).await?;
                let spawn = RunSpawn { session_id, prompt: PARENT.into(), ..RunSpawn::default() };
                let parent = local.client.call(spawn).await?.run_id;

                let mut watch = Watch {
                    awaited: errands.iter().map(|it| it.task.clone()).collect(),
                    ..Watch::default()
                };
                let react = async |client: &Client, event: &Event| watch.react(client, event).await;
                let result = Output::default().follow(&mut local, &parent, react).await?;
                if result.status != Some(RunStatus::Completed) {
                    return Output::default().conclude(&result);
                }
                text::print(format!(
                    "\nThe actor tree, just before the stuck branch was cancelled:\n\n{}",
                    watch.tree
                ))?;
                watch.findings.iter().try_for_each(print_finding)?;
                text::print(format!("\n{NEXT_STEPS}")).map(|()| Exit::Success)
            },
        )
    }
}

fn errands() -> Vec<Errand> {
    let errand = |task: &str, tool, arguments| Errand {
        task: task.into(),
        role: "explore",
        tool,
        arguments,
    };
    let with_mcp = |task, tool| Errand { role: MCP_ROLE, ..errand(task, tool, json!({})) };
    let mut errands = vec![
        errand("List the top level", "ls", json!({})),
        errand("Find the Markdown files", "find", json!({ "pattern": "*.md" })),
        errand("Search for TODO and FIXME", "grep", json!({ "pattern": r"\b(TODO|FIXME)\b" })),
        with_mcp("Call a read-only MCP tool", "mcp__counter__peek"),
        with_mcp("Try an MCP tool that writes", "mcp__counter__increment"),
    ];
    let files = fs::read_dir(".")
        .into_iter()
        .flatten()
        .flatten()
        .filter(|it| it.file_type().is_ok_and(|it| it.is_file()));
    let names = files
        .filter_map(|file| file.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'));
    if let Some(name) =
        names.min_by_key(|name| (!name.to_lowercase().starts_with("readme"), name.clone()))
    {
        errands.push(errand(
            "Read the start of a file",
            "read",
            json!({ "path": name, "limit": SHOWN_LINES }),
        ));
    }
    errands
}

fn settings(errands: &[Errand]) -> Map<String, Value> {
    let delegation = |task: &str, role| json!({ "name": "agent", "arguments": { "description": task, "prompt": task, "subagent_type": role } });
    let mut fan_out: Vec<_> =
        errands.iter().map(|errand| delegation(&errand.task, errand.role)).collect();
    fan_out.push(delegation("Delegate, and get stuck", "general-purpose"));
    let mut scripts = vec![
        json!({ "match": PARENT, "turns": [{ "calls": fan_out }, { "text": "{{results}}" }] }),
        json!({ "match": "get stuck", "turns": [{ "calls": [delegation(STUCK, "explore")] }] }),
        json!({ "match": STUCK, "turns": [{ "hang": true }] }),
    ];
    scripts.extend(errands.iter().map(|Errand { task, tool, arguments, .. }| {
        json!({ "match": task, "turns": [{ "calls": [{ "name": tool, "arguments": arguments }] }, { "text": "{{results}}" }] })
    }));
    let server = json!({ "command": std::env::current_exe().ok(), "args": ["mcp", "demo-server"] });
    let selection = json!({ "scope": "session", "name": "counter" });
    let role = json!({ "description": "Reads a counter.", "tools": [], "loadMcp": true, "mcpServers": [selection] });
    Map::from_iter([
        ("mcpServers".into(), json!({ "counter": server })),
        ("roles".into(), json!({ MCP_ROLE: role })),
        ("discover".into(), false.into()),
        ("model".into(), "demo/scripted".into()),
        ("providers".into(), json!({ "demo": { "api": "scripted", "scripts": scripts } })),
        ("limits".into(), json!({ "maxDepth": 3 })),
    ])
}

/// Collects the errands' results, and then cancels the branch that is stuck.
#[derive(Default)]
struct Watch {
    awaited: HashSet<String>,
    findings: Vec<Run>,
    stuck_branch: Option<RunCancel>,
    tree: String,
}

impl Watch {
    async fn react(&mut self, client: &Client, event: &Event) {
        match (&event.kind, &event.parent_run_id) {
            (EventKind::RunEnded { result }, _) if self.awaited.remove(&result.description) => {
                self.findings.push((**result).clone());
            }
            (EventKind::RunCreated { run, .. }, Some(branch)) if run.description == STUCK => {
                self.stuck_branch = Some(RunCancel { run_id: branch.clone() });
            }
            _ => return,
        }
        if let Some(cancel) = self.stuck_branch.take_if(|_| self.awaited.is_empty()) {
            if let Ok(root) = client.call(Status {}).await {
                self.tree = tree::draw(&root, tree::in_full).join("\n");
            }
            client.call(cancel).await.ok();
        }
    }
}

fn print_finding(run: &Run) -> Result<(), brood_protocol::api::Error> {
    let found = if run.status == Some(RunStatus::Completed) { &run.text } else { &run.ending() };
    let mut lines: Vec<_> =
        found.lines().map(|line| format!("  {}", text::brief(line, 120))).collect();
    if lines.len() > SHOWN_LINES + 1 {
        let more = lines.drain(SHOWN_LINES..).len();
        lines.push(format!("  … and {more} more lines"));
    }
    text::print(format!("\n{}:\n{}", run.description, lines.join("\n")))
}
