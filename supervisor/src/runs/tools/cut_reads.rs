//! The files whose text was cut to fit a run's context window.
//!
//! The child refuses a `write` over a file that was read only in part. It cannot know of these
//! cuts, which are made after it has given the whole text.

use std::collections::HashSet;
use std::path::PathBuf;

use brood_child_host::common::Reach;
use brood_protocol::ToolCall;
use brood_protocol::snapshot::Confinement;
use parking_lot::Mutex;
use serde_json::Value;

#[derive(Default)]
pub struct CutReads(Mutex<HashSet<PathBuf>>);

impl CutReads {
    /// The result of `call` has lost its middle, or has been summarised.
    pub fn note_cut(&self, call: &ToolCall, confinement: &Confinement) {
        self.0.lock().extend(target("read", call, confinement).map(|(file, _)| file));
    }

    /// `call` has succeeded. If it reads all of a file, that is whole until it is cut again.
    pub fn note_success(&self, call: &ToolCall, confinement: &Confinement) {
        let mut files = self.0.lock();
        if !files.is_empty()
            && let Some((file, arguments)) = target("read", call, confinement)
            && ["offset", "limit", "column"].iter().all(|key| arguments[key].is_null())
        {
            files.remove(&file);
        }
    }

    /// Refuses a `write` that would drop text which the model was not sent.
    pub fn check(&self, call: &ToolCall, confinement: &Confinement) -> Result<(), String> {
        let files = self.0.lock();
        if !files.is_empty()
            && let Some((file, _)) = target("write", call, confinement)
            && files.contains(&file)
            && file.exists()
        {
            return Err(format!(
                "Cannot write {}: its text was cut to fit your context window, and what you do \
                 not see would be lost. Use `edit`, or read it again.",
                file.display()
            ));
        }
        Ok(())
    }
}

/// The real path and the arguments of a call, if it is one of `tool`.
fn target(tool: &str, call: &ToolCall, confinement: &Confinement) -> Option<(PathBuf, Value)> {
    if call.name != tool {
        return None;
    }
    let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    let file = Reach(confinement).resolve(arguments["path"].as_str()?.as_ref()).ok()?;
    Some((file, arguments))
}
