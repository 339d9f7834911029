//! How much of a context window a request takes, and what a reply's usage says about the window.

use brood_protocol::Content;
use brood_protocol::api::{BlockKind, Entry, EntryKind, Reply, Usage};

use super::TurnRequest;

/// Low for prose, so that code and other scripts are not underestimated.
pub const BYTES_PER_TOKEN: usize = 3;
/// Hardly any real text has longer tokens than this on average.
const MAX_BYTES_PER_TOKEN: usize = 6;
/// An image costs about as many tokens as this much text, whatever its own size.
pub const IMAGE_AS_TEXT_BYTES: usize = 6000;

/// Windows are set in multiples of this.
const WINDOW_STEP: u64 = 1024;
/// The smallest window that a server is set to by default.
const SMALLEST_WINDOW: u64 = 2048;

impl TurnRequest<'_> {
    /// About how many tokens its prompt has: the provider's last count, and an estimate of the rest.
    pub fn tokens(&self) -> u64 {
        let bytes = self.bytes();
        match self.last_count() {
            Some((usage, bytes_since)) => {
                let counted = total(usage).saturating_add(tokens_in(bytes_since));
                // A resume brings back whole the results that were cut when the count was made.
                counted.max((bytes / MAX_BYTES_PER_TOKEN) as u64)
            }
            None => tokens_in(bytes),
        }
    }

    fn bytes(&self) -> usize {
        let tools = self.tools.iter().map(|it| it.description.len() + it.schema.len());
        self.system.len() + tools.sum::<usize>() + self.entries.iter().map(bytes).sum::<usize>()
    }

    /// The usage of the last reply since any compaction, and the bytes that have come after it.
    fn last_count(&self) -> Option<(&Usage, usize)> {
        let compaction =
            self.entries.iter().rfind(|it| matches!(it.kind, EntryKind::Compaction { .. }));
        let (place, usage) = self.entries.iter().enumerate().rev().find_map(|(place, entry)| {
            let EntryKind::Assistant(reply) = &entry.kind else { return None };
            let is_current = compaction.is_none_or(|compaction| compaction.id < entry.id);
            (is_current && reply.is_visible()).then_some((place, &reply.usage))
        })?;
        Some((usage, self.entries[place + 1..].iter().map(bytes).sum()))
    }
}

pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// An entry's size as text. Reasoning is left out, as most servers leave it out of the prompt.
pub fn bytes(entry: &Entry) -> usize {
    let EntryKind::Assistant(reply) = &entry.kind else {
        let size = |part: &Content| part.as_text().map_or(IMAGE_AS_TEXT_BYTES, str::len);
        return entry.kind.content().iter().map(size).sum();
    };
    let sizes = reply.blocks.iter().map(|block| match &block.kind {
        BlockKind::Text { text } => text.len(),
        BlockKind::ToolCall(call) => call.name.len() + call.arguments.len(),
        BlockKind::Reasoning { .. } => 0,
    });
    sizes.sum()
}

/// The tokens of a prompt and its reply.
pub fn total(usage: &Usage) -> u64 {
    usage.budgeted_tokens().saturating_add(usage.cache_read_tokens)
}

fn prompt_tokens(usage: &Usage) -> u64 {
    total(usage).saturating_sub(usage.output_tokens)
}

/// The window of a server whose count shows that it read only a part of `request`.
///
/// Too few tokens alone prove nothing, since some text packs well. The count must also sit at a
/// round number, or have stood still while the conversation grew.
pub fn of_cut_prompt(
    request: &TurnRequest<'_>,
    reported: &Usage,
    known: Option<u32>,
) -> Option<u32> {
    let read = prompt_tokens(reported);
    if read < SMALLEST_WINDOW / 2 {
        return None;
    }
    let images = request.entries.iter().flat_map(|entry| entry.kind.content());
    let images = images.filter(|part| part.as_text().is_none()).count();
    if read >= ((request.bytes() - images * IMAGE_AS_TEXT_BYTES) / MAX_BYTES_PER_TOKEN) as u64 {
        return None;
    }
    let round = read.next_multiple_of(WINDOW_STEP);
    let has_stalled = request
        .last_count()
        .is_some_and(|(before, bytes_since)| bytes_since >= 1000 && read <= prompt_tokens(before));
    let window = if round - read <= 8 && round >= SMALLEST_WINDOW {
        round
    } else if has_stalled && known.is_none() {
        // Such a server drops whole messages, so its window is above the most that it has read.
        let most = replies(request.entries).map(|it| prompt_tokens(&it.usage)).fold(read, u64::max);
        most.checked_next_power_of_two()?.max(2 * SMALLEST_WINDOW)
    } else {
        return None;
    };
    window.try_into().ok()
}

/// Whether a reply that a limit cut had filled the window. Most APIs have one word for both limits.
pub fn is_filled_by(reply: &Reply, history: &[Entry], window: Option<u32>) -> bool {
    match window.map(u64::from) {
        Some(window) => total(&reply.usage) >= window - window / 50,
        // An output limit cuts at one length, so it did not cut a reply much shorter than another.
        None => replies(history).any(|earlier| {
            earlier.model == reply.model
                && earlier.usage.output_tokens / 2 > reply.usage.output_tokens
        }),
    }
}

fn replies(entries: &[Entry]) -> impl Iterator<Item = &Reply> {
    entries.iter().filter_map(|entry| match &entry.kind {
        EntryKind::Assistant(reply) => Some(reply),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use brood_protocol::api::Block;

    use super::*;

    fn read(input_tokens: u64) -> Usage {
        Usage { input_tokens, ..Usage::default() }
    }

    #[test]
    fn a_prompt_was_cut_only_if_its_count_is_too_low_and_round_or_stalled() {
        let said = Block { kind: BlockKind::Text { text: "Hm.".into() }, echo: None };
        let entries = &[
            EntryKind::Assistant(Reply {
                model: String::new(),
                blocks: vec![said],
                usage: read(3500),
            }),
            EntryKind::User { content: vec![Content::Text("x".repeat(48_000))] },
        ]
        .map(|kind| Entry {
            id: 1,
            parent_id: None,
            at: 0,
            child_run_id: None,
            from_brood: false,
            overwrite: None,
            kind,
        });
        let request = TurnRequest {
            system: "",
            shared_system_bytes: None,
            tools: &[],
            entries,
            metadata: None,
            may_call_tools: true,
        };
        for (tokens, known, window) in [
            (4096, None, Some(4096)),
            (4095, Some(131_072), Some(4096)),
            (3300, None, Some(4096)),
            (3300, Some(131_072), None),
            (5000, None, None),
            (12_288, None, None),
            (0, None, None),
        ] {
            assert_eq!(of_cut_prompt(&request, &read(tokens), known), window, "{tokens}");
        }
    }
}
