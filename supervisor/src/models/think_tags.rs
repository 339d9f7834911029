//! Reasoning that a server leaves at the start of a reply's text, between tags.

use brood_protocol::api::{Block, BlockKind, Reply};

use super::Progress;

/// The echo of such reasoning. No API has a field in which it could go back.
pub const ECHO: &str = "tags";

const THINK_END: &str = "</think>";
const TAGS: &[(&str, &str)] = &[
    ("<think>", THINK_END),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
];

/// More blank space than this is text, so that holding it back costs no more than reading it.
const MAX_HELD_BYTES: usize = 256;

/// Tells reasoning from text as they stream in. It holds back only what may be a part of a tag.
#[derive(Default)]
pub struct Splitter {
    state: State,
    held: String,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum State {
    #[default]
    Start,
    Inside {
        end: &'static str,
    },
    AfterEnd,
    Text,
}

impl Splitter {
    pub fn push(&mut self, more: &str, tell: &mut dyn FnMut(Progress<'_>)) {
        if self.state == State::Text {
            return tell(Progress::Text(more));
        }
        self.held.push_str(more);
        let mut rest = self.held.as_str();
        loop {
            match self.state {
                State::Start | State::AfterEnd => {
                    let start = rest.trim_start();
                    if let Some((open, end)) = TAGS.iter().find(|it| start.starts_with(it.0)) {
                        (rest, self.state) = (&start[open.len()..], State::Inside { end });
                        continue;
                    }
                    rest = if self.state == State::AfterEnd { start } else { rest };
                    if rest.len() < MAX_HELD_BYTES && TAGS.iter().any(|it| it.0.starts_with(start))
                    {
                        break;
                    }
                    self.state = State::Text;
                }
                State::Inside { end } => {
                    let found = rest.find(end);
                    let sure = || rest.floor_char_boundary(rest.len().saturating_sub(end.len()));
                    let (thought, after) = rest.split_at(found.unwrap_or_else(sure));
                    if !thought.is_empty() {
                        tell(Progress::Thinking(thought));
                    }
                    rest = after;
                    let Some(after) = after.strip_prefix(end).filter(|_| found.is_some()) else {
                        break;
                    };
                    (rest, self.state) = (after, State::AfterEnd);
                }
                State::Text => {
                    tell(Progress::Text(std::mem::take(&mut rest)));
                    break;
                }
            }
        }
        self.held = rest.to_owned();
    }

    /// Tells what was held back, now that no more will come.
    pub fn finish(self, tell: &mut dyn FnMut(Progress<'_>)) {
        match self.state {
            _ if self.held.is_empty() => {}
            State::Inside { .. } => tell(Progress::Thinking(&self.held)),
            State::Start | State::AfterEnd | State::Text => tell(Progress::Text(&self.held)),
        }
    }
}

/// Moves tagged reasoning into a block of its own.
pub fn separate(reply: &mut Reply) {
    split(reply, Splitter::default());
}

/// The same where a chat template put the opening tag in the prompt, so that the reply has only the
/// closing one. A model that `was_shown` that tag may be quoting it, and its text stays whole.
pub fn separate_unopened(reply: &mut Reply, was_shown: impl FnOnce(&str) -> bool) {
    let first = reply.blocks.iter().find_map(|block| match &block.kind {
        BlockKind::Text { text } => Some(text),
        BlockKind::Reasoning { .. } | BlockKind::ToolCall(_) => None,
    });
    if first.is_some_and(|text| begins_inside(text))
        && !reply.blocks.iter().any(|it| matches!(it.kind, BlockKind::Reasoning { .. }))
        && !was_shown(THINK_END)
    {
        split(reply, Splitter { state: State::Inside { end: THINK_END }, held: String::new() });
    }
}

fn split(reply: &mut Reply, mut splitter: Splitter) {
    if reply.blocks.iter().any(|it| it.echo.as_ref().is_some_and(|echo| echo == ECHO)) {
        return;
    }
    let (places, mut texts): (Vec<_>, Vec<_>) = (reply.blocks.iter_mut().enumerate())
        .filter_map(|(place, block)| match &mut block.kind {
            BlockKind::Text { text } => Some((place, text)),
            BlockKind::Reasoning { .. } | BlockKind::ToolCall(_) => None,
        })
        .unzip();
    let mut thought = String::new();
    for (left, text) in (0..places.len()).rev().zip(&mut texts) {
        let mut said = String::new();
        let mut sort = |progress: Progress<'_>| match progress {
            Progress::Text(more) => said.push_str(more),
            Progress::Thinking(more) => thought.push_str(more),
            _ => {}
        };
        splitter.push(text, &mut sort);
        if left == 0 {
            std::mem::take(&mut splitter).finish(&mut sort);
        }
        **text = said;
    }
    if !thought.trim().is_empty() {
        let kind = BlockKind::Reasoning { text: thought.trim().into() };
        reply.blocks.insert(places[0], Block { kind, echo: Some(ECHO.into()) });
    }
}

fn begins_inside(text: &str) -> bool {
    text.split_once(THINK_END).is_some_and(|(before, _)| {
        let is_quoted = before.ends_with([' ', '"', '\'']) || before.matches('`').count() % 2 == 1;
        !is_quoted && !before.contains("<think>")
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn separated(text: &str) -> String {
        let block = Block { kind: BlockKind::Text { text: text.into() }, echo: None };
        let mut reply = Reply { blocks: vec![block], ..Reply::default() };
        separate(&mut reply);
        separate_unopened(&mut reply, |_| false);
        reply.text()
    }

    #[test]
    fn only_reasoning_is_taken_from_the_text() {
        for tagged in [
            "<think>No.</think>Yes.",
            "\n<thinking>\nNo.\n</thinking>\n\nYes.",
            "<think></think><think>No.</think> Yes.",
            "[THINK]No.[/THINK]Yes.",
            "No.\n</think>\n\nYes.",
        ] {
            assert_eq!(separated(tagged), "Yes.");
        }
        assert_eq!(separated("<think>Never closed"), "");
        for plain in [
            "  <table>",
            "<thi",
            "It ends at `</think>`.",
            "It ends at </think> there.",
            "It writes <think>this</think> first.",
            "```\nx\n</think>\n```",
        ] {
            assert_eq!(separated(plain), plain);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_deltas_add_up_to_the_answer_wherever_the_stream_is_split(
            thought in "[a<é/ \n]{0,20}",
            answer in "[b<é][b<é/ \n]{0,20}",
            (open, end) in prop::sample::select(TAGS),
            piece in 1..12_usize,
        ) {
            let whole = format!(" {open}{thought}{end}\n{answer}");
            let (mut said, mut reasoned) = (String::new(), String::new());
            let mut sort = |progress: Progress<'_>| match progress {
                Progress::Text(more) => said.push_str(more),
                Progress::Thinking(more) => reasoned.push_str(more),
                _ => {}
            };
            let mut splitter = Splitter::default();
            for letters in Vec::from_iter(whole.chars()).chunks(piece) {
                splitter.push(&String::from_iter(letters), &mut sort);
            }
            splitter.finish(&mut sort);
            prop_assert_eq!((&said, reasoned), (&answer, thought));
            prop_assert_eq!(separated(&whole), answer);
        }
    }
}
