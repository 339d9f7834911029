//! What must hold for any stream, any error, and for any conversation.

use std::collections::HashSet;

use brood_protocol::api::{BlockKind, Entry, EntryKind, Reply};
use serde_json::{Value, json};

use super::dialects::{Anthropic, Chat, Flow, Gemini, Prompt, Responses, WireFormat};
use super::draft::Draft;
use super::event_stream::Frames;
use super::history::{self, Audience};
use super::omissions::Omissions;
use super::think_tags::Splitter;
use super::wording::Wording;
use super::{Progress, TurnRequest};
use crate::config::ModelFacts;

pub const MODEL: &str = "p/m";
pub const DIALECTS: [&dyn WireFormat; 4] = [&Chat, &Responses, &Anthropic, &Gemini];

pub fn with_prompt<T>(kinds: &[EntryKind], then: impl FnOnce(&Prompt<'_>) -> T) -> T {
    let entry = |kind: &EntryKind| Entry {
        id: 1,
        parent_id: None,
        at: 0,
        child_run_id: None,
        from_brood: false,
        overwrite: None,
        kind: kind.clone(),
    };
    let entries = &kinds.iter().map(entry).collect::<Vec<_>>();
    let audience =
        Audience { model: MODEL, accepts_images: true, omissions: &Omissions::default() };
    then(&Prompt {
        request: &TurnRequest {
            system: "",
            shared_system_bytes: None,
            tools: &[],
            entries,
            metadata: None,
            may_call_tools: true,
        },
        messages: &history::messages(entries, &audience),
        id: "m",
        name: "m",
        host: "",
        facts: &ModelFacts::default(),
        thinking: None,
        output_limit: None,
    })
}

pub fn body(dialect: &dyn WireFormat, history: &[EntryKind]) -> Value {
    let body = with_prompt(history, |prompt| dialect.body(prompt)).expect("it is encoded");
    serde_json::from_slice(&body).expect("it is JSON")
}

/// Anthropic's rules are the strictest, and every dialect starts from the same messages.
pub fn makes_a_valid_request(history: &[EntryKind]) {
    let [_, _, anthropic, _] = DIALECTS.map(|dialect| body(dialect, history));
    let messages = anthropic["messages"].as_array().expect("it has messages");
    assert_eq!(messages.len() % 2, 1);
    let mut open = Vec::new();
    for (message, role) in messages.iter().zip(["user", "assistant"].into_iter().cycle()) {
        let blocks = message["content"].as_array().expect("it has blocks");
        assert!(message["role"] == role && !blocks.is_empty(), "{message}");
        let leading = blocks.iter().map_while(|block| block.get("tool_use_id"));
        assert_eq!(leading.collect::<Vec<_>>(), std::mem::take(&mut open));
        for block in blocks {
            assert!(block["text"].as_str().is_none_or(|text| !text.trim().is_empty()), "{block}");
            assert!(block["content"] != json!([]));
            assert!(block["type"] != "thinking" || block["signature"].is_string());
            if block["type"] == "tool_use" {
                let name = block["name"].as_str().unwrap_or_default();
                assert!(block["input"].is_object() && !name.is_empty() && !name.contains('.'));
                open.push(&block["id"]);
            }
        }
    }
}

/// Given a byte that chooses the dialect, and an event on each line: the reply is what was told as
/// it came, its calls can be told apart, and the conversation can go on from it with any model.
pub fn stream(data: &[u8]) {
    let Some((&first, events)) = data.split_first() else { return };
    let dialect = DIALECTS[usize::from(first) % DIALECTS.len()];
    let (mut reply, mut told) = (Reply { model: MODEL.into(), ..Reply::default() }, 0);
    let mut listen = |progress: Progress<'_>| {
        if let Progress::Text(more) | Progress::Thinking(more) = progress {
            told += more.len();
        }
    };
    let mut draft = Draft::new(&mut reply, &mut listen, &[], None);
    let mut reader = dialect.reader(None);
    for event in String::from_utf8_lossy(events).lines() {
        match reader.read(event, &mut draft) {
            Ok(Flow::Ended(_)) => break,
            Ok(_) => {}
            Err(failure) => {
                assert!(!failure.message.contains(char::is_control));
                break;
            }
        }
    }
    // Tags around reasoning are neither told nor kept.
    let may_have_tags = draft.reply().text().contains(['<', '[', '◁']);
    draft.close(true);

    let written = reply.blocks.iter().map(|block| match &block.kind {
        BlockKind::Text { text } | BlockKind::Reasoning { text } => text.len(),
        BlockKind::ToolCall(_) => 0,
    });
    assert!(may_have_tags || written.sum::<usize>() == told);
    let mut ids = HashSet::new();
    assert!(reply.calls().all(|call| !call.id.trim().is_empty() && ids.insert(&call.id)));
    assert!(reply.usage.cost.is_none_or(|cost| cost >= 0.0));

    let stored = serde_json::to_string(&EntryKind::Assistant(reply.clone())).expect("it is stored");
    let own = serde_json::from_str(&stored).expect("it is read back");
    body(dialect, &[own]);
    makes_a_valid_request(&[EntryKind::Assistant(Reply { model: "p/other".into(), ..reply })]);
}

/// Given the length of a frame's headers, and then its content: the frame is one event or an error.
pub fn frames(data: &[u8]) {
    let Some((&header_bytes, content)) = data.split_first() else { return };
    let summed = |bytes: &[u8]| [bytes, &crc32fast::hash(bytes).to_be_bytes()].concat();
    let sizes = [16 + content.len() as u32, header_bytes.into()].map(u32::to_be_bytes);
    let frame = summed(&[&summed(&sizes.concat()), content].concat());
    let Ok(event) = Frames::default().push(&frame) else { return };
    let line = event.strip_prefix(b"data: ").and_then(|it| it.strip_suffix(b"\n\n"));
    assert!(line.is_some_and(|it| !it.contains(&b'\n') && !it.contains(&b'\r')));
}

/// A reply has the same reasoning and the same answer, whether it comes whole or letter by letter.
pub fn reasoning(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let split = |pieces: &[&str]| {
        let (mut splitter, mut said, mut thought) = (Splitter::default(), vec![], vec![]);
        let mut sort = |progress: Progress<'_>| match progress {
            Progress::Text(more) => said.extend(more.chars()),
            Progress::Thinking(more) => thought.extend(more.chars()),
            _ => {}
        };
        for piece in pieces {
            splitter.push(piece, &mut sort);
        }
        splitter.finish(&mut sort);
        (said, thought)
    };
    // Only so much blank space is held back.
    if text.len() - text.trim_start().len() < 200 {
        assert_eq!(split(&[&text]), split(&Vec::from_iter(text.split_inclusive(|_| true))));
    }
}

/// A provider's error gives a window or a delay only if it has a number.
pub fn wording(data: &[u8]) {
    let wording = Wording::of(&String::from_utf8_lossy(data));
    let has_figure = wording.window().is_some() | wording.delay().is_some();
    assert!(!has_figure || data.iter().any(u8::is_ascii_digit));
}
