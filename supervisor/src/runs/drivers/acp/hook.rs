//! Codex asks about its calls through a hook, which calls an unlisted tool of brood's.

use brood_protocol::ToolOutput;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::local_server::{Shared, ToDriver};
use super::wire::{Location, ToolUpdate};

/// `codex.toml` names it too.
pub const TOOL: &str = "ask_brood";

/// The lines of a patch that name a file.
const FILE_LINES: [&str; 4] =
    ["*** Add File:", "*** Delete File:", "*** Move to:", "*** Update File:"];

pub async fn answer(shared: &Shared, asked: &Value) -> ToolOutput {
    let Some(call) = as_update(asked) else { return ToolOutput::text("{}") };
    let (verdict, ruled) = oneshot::channel();
    shared.to_driver.send(ToDriver::Ask(call.into(), verdict)).await.ok();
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
        // Codex asks again about the patch itself.
        "Bash" if input["command"].as_str().is_some_and(is_only_a_patch) => ("other", Vec::new()),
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

/// Whether a command does nothing but give `apply_patch` a quoted here-document.
fn is_only_a_patch(command: &str) -> bool {
    let mut lines = command.trim_end().split('\n');
    let tag = lines.next().and_then(|it| it.strip_prefix("apply_patch <<'")?.strip_suffix('\''));
    let tag = tag.filter(|it| it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'));
    tag.is_some_and(|tag| lines.any(|line| line == tag)) && lines.next().is_none()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_patch_with_anything_beside_it_is_a_command() {
        assert!(super::is_only_a_patch("apply_patch <<'E'\n+$(x)\nE\n"));
        for command in [
            "apply_patch <<'E'\nE\nrm x\nE",
            "apply_patch <<E\n$(x)\nE",
            "apply_patch <<'E'; rm 'x'\nE'; rm 'x",
        ] {
            assert!(!super::is_only_a_patch(command), "{command}");
        }
    }
}
