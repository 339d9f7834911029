//! Reading a transcript, which is a tree of entries.

use brood_protocol::api::{Entry, EntryId, EntryKind, ModelChoice};
use brood_protocol::{ToolCall, ToolOutput};

/// The entries from the root down to `leaf`. A parent always has a lower id than its children.
pub fn branch(mut entries: Vec<Entry>, leaf: EntryId) -> Vec<Entry> {
    let mut wanted = Some(leaf);
    entries.reverse();
    entries.retain(|entry| {
        let is_wanted = wanted == Some(entry.id);
        wanted = if is_wanted { entry.parent_id } else { wanted };
        is_wanted
    });
    entries.reverse();
    entries
}

/// `leaf`, or if it is the first prompt, the model that a person picked right after it.
pub fn with_first_pick(entries: &[Entry], leaf: EntryId) -> EntryId {
    match entries {
        [_, prompt, Entry { id, parent_id, kind: EntryKind::Model(_), .. }, ..]
            if prompt.id == leaf && *parent_id == Some(leaf) =>
        {
            *id
        }
        _ => leaf,
    }
}

/// The model that serves the next turn of a branch.
pub fn model(branch: &[Entry]) -> Option<&ModelChoice> {
    branch.iter().rev().find_map(|entry| match &entry.kind {
        EntryKind::Model(choice) => Some(choice),
        _ => None,
    })
}

/// The calls of a branch's last reply that have no result.
pub fn open_calls(branch: &[Entry]) -> Vec<ToolCall> {
    let mut closed = std::collections::HashSet::new();
    for entry in branch.iter().rev() {
        match &entry.kind {
            EntryKind::ToolResult { call_id, .. } => drop(closed.insert(call_id)),
            EntryKind::Assistant(reply) => {
                return reply.calls().filter(|call| !closed.contains(&call.id)).cloned().collect();
            }
            EntryKind::Model(_) | EntryKind::User { .. } | EntryKind::Compaction { .. } => {}
        }
    }
    Vec::new()
}

/// The result of a call that a stop or a crash cut short. Such a call is never run again.
pub fn interrupted() -> ToolOutput {
    ToolOutput::error("This call was interrupted, outcome unknown.")
}
