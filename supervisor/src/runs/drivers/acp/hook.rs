//! Codex asks about its calls through a hook, which calls an unlisted tool of brood's.

use brood_protocol::ToolOutput;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::local_server::Shared;
use super::wire::{Location, ToolUpdate};

/// `codex.toml` names it too.
pub const TOOL: &str = "ask_brood";

/// The lines of a patch that name a file.
const FILE_LINES: [&str; 4] =
    ["*** Add File:", "*** Delete File:", "*** Move to:", "*** Update File:"];

pub struct Question {
    pub call: ToolUpdate,
    pub verdict: oneshot::Sender<Result<(), String>>,
}

pub async fn answer(shared: &Shared, asked: &Value) -> ToolOutput {
    let Some(call) = as_update(asked) else { return ToolOutput::text("{}") };
    let (verdict, ruled) = oneshot::channel();
    shared.questions.send(Question { call, verdict }).await.ok();
    let Err(why) = ruled.await.unwrap_or_else(|_| Err("The turn has ended.".into())) else {
        return ToolOutput::text("{}");
    };
    let denial = json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": why});
    ToolOutput::text(json!({ "hookSpecificOutput": denial }).to_string())
}

/// `None` for a tool that touches nothing, or that brood carries out itself.
fn as_update(asked: &Value) -> Option<ToolUpdate> {
    let input = &asked["input"];
    let (kind, paths) = match asked["tool"].as_str()? {
        "Bash" => ("execute", Vec::new()),
        "apply_patch" => {
            let lines = input["command"].as_str().unwrap_or_default().lines();
            (
                "edit",
                lines
                    .filter_map(|line| {
                        FILE_LINES.iter().find_map(|it| line.trim().strip_prefix(it))
                    })
                    .collect(),
            )
        }
        "view_image" => ("read", Vec::from_iter(input["path"].as_str())),
        _ => return None,
    };
    Some(ToolUpdate {
        tool_call_id: asked["id"].as_str().unwrap_or_default().into(),
        kind: Some(kind.into()),
        locations: Some(paths.into_iter().map(|it| Location { path: it.trim().into() }).collect()),
        raw_input: Some(input.clone()),
        ..ToolUpdate::default()
    })
}
