//! Makes a conversation fit its model again. The stored transcript keeps everything.
//!
//! What has happened is folded into a summary a piece at a time, so that a conversation of any
//! length can be summarised by a model of any size.

use std::fmt::Write;

use brood_protocol::Content;
use brood_protocol::api::{BlockKind, Entry, EntryKind};

/// The share of a model's window at which a conversation is compacted.
const FULL_PERCENT: u64 = 80;

/// Low for prose, so that code and other scripts are not underestimated.
const BYTES_PER_TOKEN: u64 = 3;

pub const SYSTEM_PROMPT: &str = "You write the notes from which an agent will go on with its task, \
    once the conversation so far is taken from it. Merge the earlier notes and the next part of the \
    conversation into one set of notes. Keep every instruction, finding, decision, file path, command and \
    run_id that still matters, what has been changed, and what is left to do. Reply with the notes alone.";

/// Whether the next request would come near `window` tokens.
pub fn is_due(entries: &[Entry], window: u32) -> bool {
    let mut bytes_since = 0;
    for entry in entries.iter().rev() {
        let content = match &entry.kind {
            EntryKind::Assistant(reply) => {
                let used =
                    reply.usage.budgeted_tokens().saturating_add(reply.usage.cache_read_tokens);
                return used.saturating_add(bytes_since / BYTES_PER_TOKEN)
                    >= u64::from(window) * FULL_PERCENT / 100;
            }
            kind => kind.content(),
        };
        bytes_since +=
            content.iter().filter_map(Content::as_text).map(|text| text.len() as u64).sum::<u64>();
    }
    false
}

/// How much text to give at once to a model with this window.
pub fn piece_bytes(window: u32) -> usize {
    (u64::from(window) * BYTES_PER_TOKEN / 2) as usize
}

/// A conversation, split for compaction.
pub struct Split {
    /// All that is to be summarised, as text.
    pub past: String,
    /// The messages that the model has yet to answer. They are kept word for word.
    unanswered: Vec<Content>,
}

impl Split {
    /// `None` if the model has said nothing since the last compaction, which leaves nothing to gain.
    pub fn of(entries: &[Entry]) -> Option<Self> {
        let last_reply =
            entries.iter().rposition(|entry| matches!(entry.kind, EntryKind::Assistant(_)))?;
        let mut split = Self { past: String::new(), unanswered: Vec::new() };
        for (place, Entry { kind, .. }) in entries.iter().enumerate() {
            match kind {
                EntryKind::User { content } if place > last_reply => {
                    split.unanswered.extend_from_slice(content)
                }
                kind => render(kind, &mut split.past),
            }
        }
        Some(split)
    }

    pub fn into_entry(self, notes: &str) -> EntryKind {
        let summary = format!(
            "The conversation grew too long. These are notes on all that you have done so far:\n\n{notes}"
        );
        EntryKind::Compaction {
            content: [Content::Text(summary)].into_iter().chain(self.unanswered).collect(),
        }
    }
}

/// Leaves what the model is sent: the first message, and everything from the last compaction on.
pub fn drop_compacted(entries: &mut Vec<Entry>) {
    let first = entries.iter().position(|entry| matches!(entry.kind, EntryKind::User { .. }));
    let last = entries.iter().rposition(|entry| matches!(entry.kind, EntryKind::Compaction { .. }));
    if let Some((first, last)) = first.zip(last).filter(|(first, last)| first < last) {
        entries.drain(first + 1..last);
    }
}

fn render(kind: &EntryKind, text: &mut String) {
    let heading = match kind {
        EntryKind::Model(_) => return,
        EntryKind::User { .. } | EntryKind::Compaction { .. } => "user",
        EntryKind::Assistant(_) => "agent",
        EntryKind::ToolResult { tool, .. } => tool,
    };
    writeln!(text, "\n[{heading}]").ok();
    for part in kind.content() {
        writeln!(text, "{}", part.as_text().unwrap_or("(an image)")).ok();
    }
    let EntryKind::Assistant(reply) = kind else { return };
    for block in &reply.blocks {
        match &block.kind {
            BlockKind::Text { text: said } => writeln!(text, "{said}").ok(),
            BlockKind::ToolCall(call) => {
                writeln!(text, "calls {} {}", call.name, call.arguments).ok()
            }
            BlockKind::Reasoning { .. } => None,
        };
    }
}
