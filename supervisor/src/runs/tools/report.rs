//! A child's result, as its parent's model reads it.

use brood_protocol::ToolOutput;
use brood_protocol::api::{Run, RunStatus};

/// A longer result is cut in a message. As a tool's output, the child host cuts it.
const MAX_MESSAGE_BYTES: usize = 32 << 10;

pub fn output(result: &Run) -> ToolOutput {
    let text = in_words(result, &result.text);
    if result.status == Some(RunStatus::Completed) {
        ToolOutput::text(text)
    } else {
        ToolOutput::error(text)
    }
}

/// For a result that no call is waiting for.
pub fn message(result: &Run) -> String {
    let start = &result.text[..result.text.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let rest = if start.len() < result.text.len() {
        "\n[It goes on. agent_result gives all of it.]"
    } else {
        ""
    };
    format!(
        "Your subagent for {:?} has ended.\n\n{}",
        result.description,
        in_words(result, &format!("{start}{rest}"))
    )
}

fn in_words(result: &Run, text: &str) -> String {
    let mut parts = Vec::new();
    if result.status != Some(RunStatus::Completed) {
        let lead = if text.trim().is_empty() { "" } else { " Its last words:" };
        parts.push(format!(
            "The subagent did not complete: {}.{lead}",
            result.ending().trim_end_matches('.')
        ));
    }
    parts.extend(Some(text.to_owned()).filter(|text| !text.trim().is_empty()));
    if parts.is_empty() {
        parts.push("(It said nothing.)".into());
    }
    if let Some(worktree) = &result.worktree {
        parts.push(worktree.to_string());
        if worktree.may_have_work() && worktree.applied.is_none() {
            parts.push("None of it is in your files until you call `agent_apply`.".into());
        }
    }
    if !result.undelivered_steers.is_empty() {
        parts.push(format!(
            "It ended before it read these messages: {:?}",
            result.undelivered_steers
        ));
    }
    if result.is_cut_short() {
        parts.push(format!(
            "Its work is kept. To let it go on, call `agent` with `resume` set to \"{}\".",
            result.run_id
        ));
    }
    parts.push(format!("[run_id: {}]", result.run_id));
    parts.join("\n\n")
}
