//! What a resumed or restarted run knows of its files, as its transcript tells.
//!
//! An `edit` counts for nothing here, since it may have been made beside an unseen change.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use brood_protocol::api::{Entry, EntryKind, Run, Timestamp};
use brood_protocol::keeper::FileHistory;
use serde::Deserialize;

#[derive(Deserialize)]
struct FileArguments {
    path: String,
}

/// When the run began to work on its files. A new run begins now, after its queue and its worktree.
pub fn beginning(run: &Run) -> SystemTime {
    if run.resumed_at.is_some() { time(run.created_at) } else { SystemTime::now() }
}

pub fn of(began: SystemTime, branch: &[Entry]) -> FileHistory {
    let (mut calls, mut seen) = (HashMap::new(), HashMap::new());
    for entry in branch {
        match &entry.kind {
            EntryKind::Assistant(reply) => {
                calls = reply.calls().map(|call| (&call.id, (call, entry.at))).collect();
            }
            EntryKind::ToolResult { call_id, output, .. } if !output.is_error => {
                let Some((call, asked_at)) = calls.get(call_id) else { continue };
                let at = match call.name.as_str() {
                    "read" => *asked_at,
                    // A timestamp is rounded down.
                    "write" => entry.at + 1,
                    _ => continue,
                };
                if let Ok(FileArguments { path }) = serde_json::from_str(&call.arguments) {
                    let latest = seen.entry(path).or_insert(at);
                    *latest = at.max(*latest);
                }
            }
            _ => {}
        }
    }
    FileHistory { began, seen: seen.into_iter().map(|(path, at)| (path, time(at))).collect() }
}

fn time(milliseconds: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds)
}
