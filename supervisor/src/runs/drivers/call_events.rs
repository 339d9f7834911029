//! Tells a run's subscribers of its tool calls.

use std::borrow::Cow;

use brood_protocol::api::EventKind;
use brood_protocol::{Content, ToolCall, ToolOutput};

use crate::base::secrets;
use crate::policy::denied_reads;
use crate::runs::RunHandle;
use crate::runs::record::history;

/// The transcript has all of both, so an event carries only this much.
const ARGUMENT_BYTES: usize = 16 << 10;
const PREVIEW_BYTES: usize = 400;

const NEW_POD: &str = "[Your next call runs in a new Pod. It has the files of your finished calls, \
    but none that git ignores, and none of your processes.]\n";

/// `parent_call_id` is set for a call of an extension or a script.
pub fn started(run: &RunHandle, call: &ToolCall, parent_call_id: Option<String>) {
    run.recorder.event(EventKind::ToolStarted {
        call_id: call.id.clone(),
        parent_call_id,
        tool: call.name.clone(),
        arguments: start_of(&call.arguments, ARGUMENT_BYTES),
    });
}

/// Gives the output as it is to be stored.
pub fn ended(
    run: &RunHandle,
    call: &ToolCall,
    parent_call_id: Option<String>,
    mut output: ToolOutput,
) -> ToolOutput {
    if call.name == "bash" {
        for part in &mut output.content {
            if let Content::Text(printed) = part {
                denied_reads::withhold(&run.spec.snapshot.confinement, printed);
            }
        }
        run.host_decisions.end_command(&mut output);
    }
    let output = masked(run, output);
    let text = output.content.iter().find_map(Content::as_text).unwrap_or_default();
    run.recorder.event(EventKind::ToolEnded {
        call_id: call.id.clone(),
        parent_call_id,
        tool: call.name.clone(),
        is_error: output.is_error,
        preview: start_of(text, PREVIEW_BYTES),
    });
    output
}

/// The result of a call that a stop interrupted, with what its command had printed.
pub fn cut_short(run: &RunHandle, call_id: &str) -> ToolOutput {
    let command = run.pending_output().commands.into_iter().find(|it| it.call_id == call_id);
    let mut printed = command.map(|it| it.text).unwrap_or_default();
    denied_reads::withhold(&run.spec.snapshot.confinement, &mut printed);
    if !printed.is_empty() && !printed.ends_with('\n') {
        printed.push('\n');
    }
    if run.spec.pod_cluster().is_some() {
        printed += NEW_POD;
    }
    ToolOutput::error(printed + &history::interrupted().to_text())
}

pub fn masked(run: &RunHandle, mut output: ToolOutput) -> ToolOutput {
    for part in &mut output.content {
        if let Content::Text(text) = part
            && let Cow::Owned(masked) = secrets::mask_output(text, &run.file_secrets.lock())
        {
            *text = masked;
        }
    }
    output
}

fn start_of(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
