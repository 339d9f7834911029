//! The two ways to make a conversation shorter. The stored transcript keeps everything.
//!
//! The past, which the model has read, can be summarised. The last turn holds results that it has
//! not read, so that is kept, and cut if it must be.

use std::fmt::Write;

use brood_protocol::api::{BlockKind, Entry, EntryKind, Reply};
use brood_protocol::{Content, ToolCall};

use crate::models::window::{self, IMAGE_AS_TEXT_BYTES};

/// No text is cut to less than this.
const MIN_KEPT_BYTES: usize = 600;

const CUT: &str = "\n\n[The middle is cut here, to fit your context window. If you need it, ask for \
    a smaller part at a time.]\n\n";
const CUT_IMAGE: &str = "[An image is left out here, to fit your context window.]";
const CUT_ARGUMENTS: &str =
    r#"{"note":"These arguments are left out, to fit your context window."}"#;

/// A conversation as its past and its last turn.
pub struct Split<'a> {
    pub past: &'a [Entry],
    /// The last reply that the model is sent, and all after it.
    pub last_turn: &'a [Entry],
}

impl<'a> Split<'a> {
    pub fn of(entries: &'a [Entry]) -> Self {
        let (past, last_turn) = entries.split_at(last_turn(entries));
        Self { past, last_turn }
    }

    /// How much a summary would replace. Without a reply in the past, there is nothing to gain.
    pub fn past_bytes(&self) -> usize {
        let first_reply = self.past.iter().position(is_reply).unwrap_or(self.past.len());
        size(&self.past[first_reply..])
    }

    pub fn last_turn_bytes(&self) -> usize {
        size(self.last_turn)
    }

    pub fn past_as_text(&self) -> String {
        let mut text = String::new();
        self.past.iter().for_each(|entry| render(&entry.kind, &mut text));
        text
    }

    /// The calls whose results a summary replaces, apart from those that the last turn repeats.
    pub fn forgotten_calls(&self) -> impl Iterator<Item = &ToolCall> {
        calls(self.past).filter(|old| {
            !calls(self.last_turn)
                .any(|it| (&it.name, &it.arguments) == (&old.name, &old.arguments))
        })
    }

    /// The entry that puts `notes` in place of the past. After them come the latest prompts and
    /// steers that fit in `room` bytes, since a summary can drop or bend an instruction.
    pub fn compaction(&self, notes: &str, mut room: usize) -> EntryKind {
        let mut kept = Vec::new();
        for message in self.later_messages().into_iter().rev() {
            if room == 0 {
                break;
            }
            kept.push(Content::Text(shortened(message, room)));
            room = room.saturating_sub(message.len());
        }
        let mut summary = format!(
            "The conversation grew too long. These are notes on all that you did before your last \
             turn:\n\n{notes}"
        );
        if !kept.is_empty() {
            summary += "\n\nYou were also sent these messages in that time, oldest first:\n";
        }
        let content = [Content::Text(summary)].into_iter().chain(kept.into_iter().rev()).collect();
        EntryKind::Compaction { content, first_kept: self.last_turn.first().map(|entry| entry.id) }
    }

    /// What people and parents wrote in the past, apart from the first message, which always stays.
    fn later_messages(&self) -> Vec<&str> {
        let written = self.past.iter().filter_map(|entry| match &entry.kind {
            _ if entry.from_brood || entry.child_run_id.is_some() => None,
            EntryKind::User { content } => Some(&content[..]),
            EntryKind::Compaction { content, .. } => content.get(1..),
            _ => None,
        });
        written.skip(1).flatten().filter_map(Content::as_text).collect()
    }
}

fn calls(entries: &[Entry]) -> impl Iterator<Item = &ToolCall> {
    let replies = entries.iter().filter_map(|entry| match &entry.kind {
        EntryKind::Assistant(reply) => Some(reply),
        _ => None,
    });
    replies.flat_map(Reply::calls)
}

fn is_reply(entry: &Entry) -> bool {
    matches!(&entry.kind, EntryKind::Assistant(reply) if reply.is_visible())
}

fn last_turn(entries: &[Entry]) -> usize {
    entries.iter().rposition(is_reply).unwrap_or(entries.len())
}

fn size(entries: &[Entry]) -> usize {
    entries.iter().map(window::bytes).sum()
}

/// Leaves what the model is sent: the first message, the last compaction, and what that kept or
/// came after it.
pub fn drop_compacted(entries: &mut Vec<Entry>) {
    let first = entries.iter().position(|entry| matches!(entry.kind, EntryKind::User { .. }));
    let last = entries.iter().rposition(|entry| matches!(entry.kind, EntryKind::Compaction { .. }));
    let Some((first, last)) = first.zip(last).filter(|(first, last)| first < last) else { return };
    let EntryKind::Compaction { first_kept, .. } = entries[last].kind else { return };
    let is_kept = |entry: &Entry| {
        first_kept.is_some_and(|id| entry.id >= id)
            && !matches!(entry.kind, EntryKind::Compaction { .. })
    };
    let kept: Vec<_> = entries.drain(first + 1..last).filter(is_kept).collect();
    entries.splice(first + 2..first + 2, kept);
}

/// Takes about `excess` bytes out of the last turn, and says whether it could take any.
///
/// The longest texts are cut first, all to one length. What a person or a host wrote is never cut.
pub fn cut_last_turn(entries: &mut [Entry], excess: usize) -> bool {
    let start = last_turn(entries);
    let turn = &mut entries[start..];
    let before = size(turn);
    let remaining = |turn: &[Entry]| excess.saturating_sub(before.saturating_sub(size(turn)));

    // The model needs what it has not read more than what it wrote itself.
    if let Some(Entry { kind: EntryKind::Assistant(reply), .. }) = turn.first_mut() {
        cut_reply(reply, (before.saturating_sub(excess) / 2).max(MIN_KEPT_BYTES));
    }
    let lengths = results(turn).filter_map(|part| part.as_text()).map(str::len).collect();
    let most = common_length(lengths, remaining(turn));
    for part in results(turn) {
        if let Content::Text(text) = part
            && text.len() > most
        {
            *text = shortened(text, most);
        }
    }
    let images = remaining(turn).div_ceil(IMAGE_AS_TEXT_BYTES);
    for image in results(turn).filter(|part| part.as_text().is_none()).take(images) {
        *image = Content::Text(CUT_IMAGE.into());
    }
    size(turn) < before
}

fn cut_reply(reply: &mut Reply, most: usize) {
    for block in &mut reply.blocks {
        match &mut block.kind {
            BlockKind::Text { text } => *text = shortened(text, most),
            BlockKind::ToolCall(call) if call.arguments.len() > most => {
                call.arguments = CUT_ARGUMENTS.into()
            }
            BlockKind::ToolCall(_) | BlockKind::Reasoning { .. } => {}
        }
    }
}

/// What tools and children gave in `turn`.
fn results(turn: &mut [Entry]) -> impl Iterator<Item = &mut Content> {
    turn.iter_mut().flat_map(|entry| match &mut entry.kind {
        EntryKind::ToolResult { output, .. } => &mut output.content[..],
        EntryKind::User { content } if entry.child_run_id.is_some() => &mut content[..],
        _ => &mut [],
    })
}

/// The greatest length that takes `excess` off the sum, if all that are longer are cut to it.
fn common_length(mut lengths: Vec<usize>, excess: usize) -> usize {
    lengths.sort_unstable();
    let mut room = lengths.iter().sum::<usize>().saturating_sub(excess);
    for (place, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - place);
        if length > share {
            return share.max(MIN_KEPT_BYTES);
        }
        room -= length;
    }
    usize::MAX
}

/// `text` in at most `bytes`, with a note in place of its middle.
pub fn shortened(text: &str, bytes: usize) -> String {
    let bytes = bytes.max(MIN_KEPT_BYTES);
    if text.len() <= bytes {
        return text.into();
    }
    let kept = bytes - CUT.len();
    let head = &text[..text.floor_char_boundary(kept - kept / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - kept / 3)..];
    format!("{head}{CUT}{tail}")
}

pub fn render(kind: &EntryKind, text: &mut String) {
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

#[cfg(test)]
mod tests {
    use brood_protocol::ToolOutput;
    use brood_protocol::api::Block;
    use proptest::prelude::*;

    use super::*;

    fn numbered(kinds: impl IntoIterator<Item = EntryKind>) -> Vec<Entry> {
        (1..)
            .zip(kinds)
            .map(|(id, kind)| Entry {
                id,
                parent_id: None,
                at: 0,
                child_run_id: None,
                from_brood: false,
                overwrite: None,
                kind,
            })
            .collect()
    }

    fn user(text: &str) -> EntryKind {
        EntryKind::User { content: vec![Content::Text(text.into())] }
    }

    fn reply() -> EntryKind {
        let said = Block { kind: BlockKind::Text { text: "Hm.".into() }, echo: None };
        EntryKind::Assistant(Reply { blocks: vec![said], ..Reply::default() })
    }

    #[test]
    fn what_a_compaction_kept_comes_after_it() {
        for (stored, sent) in [
            (r#"{"type":"compaction","content":[],"firstKept":3}"#, vec![1, 5, 3, 4, 6]),
            (r#"{"type":"compaction","content":[]}"#, vec![1, 5, 6]),
        ] {
            let compaction = serde_json::from_str(stored).unwrap();
            let mut entries =
                numbered([user("Go."), reply(), reply(), user("More."), compaction, reply()]);
            drop_compacted(&mut entries);
            assert_eq!(Vec::from_iter(entries.iter().map(|it| it.id)), sent);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_cut_takes_what_was_asked_and_keeps_both_ends_of_each_result(
            lengths in prop::collection::vec(0..3000_usize, 1..6),
            excess in 1..20_000_usize,
        ) {
            let result = |&length: &usize| EntryKind::ToolResult {
                call_id: String::new(),
                tool: String::new(),
                output: ToolOutput::text(format!("<{}>", "é".repeat(length))),
            };
            let steer = user(&"x".repeat(5000));
            let kinds = [user("Go."), reply(), steer.clone()].into_iter().chain(lengths.iter().map(result));
            let mut entries = numbered(kinds);
            let before = size(&entries);
            let is_cut = cut_last_turn(&mut entries, excess);

            let taken = before - size(&entries);
            let texts: Vec<_> = entries[3..].iter().flat_map(|it| it.kind.content()[0].as_text()).collect();
            prop_assert_eq!((is_cut, &entries[2].kind), (taken > 0, &steer));
            prop_assert!(taken >= excess || texts.iter().all(|it| it.len() <= MIN_KEPT_BYTES));
            prop_assert!(taken <= excess + 4 * texts.len());
            prop_assert!(texts.iter().all(|it| it.starts_with('<') && it.ends_with('>')));
        }
    }
}
