//! A child's result, as its parent's model reads it.

use brood_protocol::ToolOutput;
use brood_protocol::api::{Run, RunStatus};

/// A longer result is cut in a message. As a tool's output, the child host cuts it.
const MAX_MESSAGE_BYTES: usize = 32 << 10;

/// A model is told of no more of a workflow's.
const MAX_FAILURES: usize = 20;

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
        let (what, lead) = match result.is_workflow() {
            true => ("workflow", " It returned:"),
            false => ("subagent", " Its last words:"),
        };
        let lead = if text.trim().is_empty() { "" } else { lead };
        parts.push(format!(
            "The {what} did not complete: {}.{lead}",
            result.ending().trim_end_matches('.')
        ));
    }
    parts.extend(Some(text.to_owned()).filter(|text| !text.trim().is_empty()));
    if parts.is_empty() {
        parts.push("(It said nothing.)".into());
    }
    if let Some(failures) = result.failures.as_ref().filter(|it| !it.is_empty()) {
        let lines: String =
            failures.iter().take(MAX_FAILURES).map(|it| format!("\n- {it}")).collect();
        let which = if failures.len() > MAX_FAILURES { "The first agents" } else { "The agents" };
        parts.push(format!("{which} that gave no answer:{lines}"));
    }
    if let Some(worktree) = &result.worktree {
        parts.push(worktree.to_string());
        if worktree.may_have_work() && worktree.applied.is_none() {
            parts.push("None of it is in your files until you call `agent_apply`.".into());
        }
    }
    parts.extend(result.login_warning.iter().map(|it| format!("Note that {it}.")));
    if !result.undelivered_steers.is_empty() {
        parts.push(format!(
            "It ended before it read these messages: {:?}",
            result.undelivered_steers
        ));
    }
    if result.is_cut_short() && result.is_workflow() {
        parts.push(format!(
            "Its finished agents are kept. Call `workflow` with `resume` set to \"{}\" to run the \
             rest, or with an edited script and `reuse` set to that.",
            result.run_id
        ));
    } else if result.is_cut_short() {
        parts.push(format!(
            "Its work is kept. To let it go on, call `agent` with `resume` set to \"{}\".",
            result.run_id
        ));
    }
    parts.push(format!("[run_id: {}]", result.run_id));
    parts.join("\n\n")
}
