//! What a `write` would change in a file that exists, for its approval and its transcript.

use std::io::Read;
use std::sync::Arc;

use brood_child_host::common::{PathPatterns, Reach};
use brood_protocol::ToolCall;
use brood_protocol::api::FileDiff;
use brood_protocol::snapshot::Confinement;
use serde_json::Value;

use crate::base::{panics, render, secrets};
use crate::runs::RunHandle;

/// Past either of these, only the new content is shown.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DIFF_LINES: usize = 10_000;

/// Call it once a call of the model's is allowed, and before it is carried out.
pub async fn note(run: &Arc<RunHandle>, call: &ToolCall) {
    if call.name == "write"
        && let Some(arguments) = masked_arguments(run, call)
        && let Some(diff) = diff(run, &arguments).await
    {
        run.recorder.note_overwrite(&call.id, diff);
    }
}

fn masked_arguments(run: &RunHandle, call: &ToolCall) -> Option<Value> {
    let mut arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    let content = arguments.get_mut("content")?;
    *content = secrets::mask_output(content.as_str()?, &run.file_secrets.lock()).into();
    Some(arguments)
}

pub async fn diff(run: &Arc<RunHandle>, arguments: &Value) -> Option<FileDiff> {
    let text = |key: &str| arguments[key].as_str().map(str::to_owned);
    let (run, path, mut new) = (Arc::clone(run), text("path")?, text("content")?);
    let compare = move || {
        let mut old = read(&run.spec.snapshot.confinement, &path)?;
        // brood's own `write` keeps a file's byte order mark and line endings.
        if run.spec.runner.is_none() {
            let has_crlf = old.contains("\r\n");
            for text in [&mut old, &mut new] {
                *text = text.trim_start_matches('\u{feff}').into();
                if has_crlf {
                    *text = text.replace("\r\n", "\n");
                }
            }
        }
        let old = secrets::mask_output(&old, &run.file_secrets.lock());
        let lines = render::between(&old, &new);
        (lines.len() <= MAX_DIFF_LINES).then_some(FileDiff { path, is_whole_file: false, lines })
    };
    panics::blocking(compare).await.ok()?
}

/// A diff is stored and sent to hosts, so it shows no file that the run may not read.
fn read(confinement: &Confinement, path: &str) -> Option<String> {
    let (file, real) = Reach(confinement).open(path.as_ref()).ok()?;
    let inside = real.strip_prefix(&confinement.workspace).unwrap_or(&real);
    if PathPatterns::widely(&confinement.unreadable).cover(inside) {
        return None;
    }
    let mut text = String::new();
    let length = file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).ok()?;
    (length as u64 <= MAX_FILE_BYTES).then_some(text)
}
