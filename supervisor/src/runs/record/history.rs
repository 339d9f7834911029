//! Reading a transcript, which is a tree of entries.

use std::collections::{HashMap, HashSet};

use brood_protocol::api::{Entry, EntryId, EntryKind, ModelChoice, Reply};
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
    let mut closed = HashSet::new();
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

pub fn last_reply(branch: &[Entry]) -> Option<&Reply> {
    branch.iter().rev().find_map(|entry| match &entry.kind {
        EntryKind::Assistant(reply) => Some(reply),
        _ => None,
    })
}

/// The calls of a branch's last reply that have a result, each with that.
pub fn last_results(branch: &[Entry]) -> impl Iterator<Item = (&ToolCall, &ToolOutput)> {
    let since = branch.iter().rev().take_while(|it| !matches!(it.kind, EntryKind::Assistant(_)));
    let results = since.filter_map(|entry| match &entry.kind {
        EntryKind::ToolResult { call_id, output, .. } => Some((call_id, output)),
        _ => None,
    });
    let results: HashMap<_, _> = results.collect();
    let calls = last_reply(branch).into_iter().flat_map(Reply::calls);
    calls.filter_map(move |call| Some((call, *results.get(&call.id)?)))
}

/// Whether nothing has been said since the results of the last reply's calls.
pub fn ends_with_results(branch: &[Entry]) -> bool {
    let last = branch.iter().rfind(|entry| !matches!(entry.kind, EntryKind::Model(_)));
    last.is_some_and(|entry| matches!(entry.kind, EntryKind::ToolResult { .. }))
}

/// The result of a call that a stop or a crash cut short. Such a call is never run again.
pub fn interrupted() -> ToolOutput {
    ToolOutput::error("This call was interrupted, outcome unknown.")
}
