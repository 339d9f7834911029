//! What a `write` would change in a file that exists, for its approval and its transcript.

use std::io::Read;
use std::sync::Arc;

use brood_child_host::common::{PathPatterns, Reach, SecretFiles};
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
        && let Ok(arguments) = serde_json::from_str(&call.arguments)
        && let Some(diff) = diff(run, &arguments).await
    {
        run.recorder.note_overwrite(&call.id, diff);
    }
}

pub async fn diff(run: &Arc<RunHandle>, arguments: &Value) -> Option<FileDiff> {
    let text = |key: &str| arguments[key].as_str().map(str::to_owned);
    let (run, path, mut new) = (Arc::clone(run), text("path")?, text("content")?);
    let compare = move || {
        let confinement = &run.spec.snapshot.confinement;
        let mut old = read(confinement, &path)?;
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
        // A call can be ruled on before its child has seen it, and reported the secrets that it names.
        let mut known = run.file_secrets.lock().clone();
        known.extend_from_slice(
            SecretFiles::default().refresh(confinement, &format!("{path} {new}")),
        );
        let [old, new] = [&old, &new].map(|text| secrets::mask_output(text, &known));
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
