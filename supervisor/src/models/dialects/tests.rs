use brood_protocol::api::{Block, BlockKind, EntryKind, Reply};
use brood_protocol::{Content, ToolCall, ToolOutput};
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::models::fuzz::{DIALECTS, MODEL, body, makes_a_valid_request};

fn fold(dialect: &dyn WireFormat, events: impl IntoIterator<Item = Value>) -> Reply {
    let mut reply = Reply { model: MODEL.into(), ..Reply::default() };
    let mut reader = dialect.reader(None);
    let mut unheard = |_: crate::models::Progress<'_>| {};
    let mut draft = Draft::new(&mut reply, &mut unheard, &[], None);
    for event in events {
        reader.read(&event.to_string(), &mut draft).unwrap();
    }
    reply
}

fn chat(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

#[test]
fn reasoning_goes_back_unchanged_in_order_and_only_to_its_maker() {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let item = |item: &Value| json!({"type": "response.output_item.done", "item": item});
    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let items = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "PRIVATE"},
        {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"},
    ]);
    let parts = json!([
        {"text": "PRIVATE", "thought": true},
        {"functionCall": {"name": "ls", "args": {}}, "thoughtSignature": "PRIVATE"},
        {"text": "", "thoughtSignature": "PRIVATE too"},
    ]);
    let cases: [(&dyn WireFormat, Vec<Value>, &str, Value); 5] = [
        (
            &Chat,
            vec![chat(json!({"reasoning_content": "PRIVATE"})), chat(json!({"content": "a"}))],
            "/messages/1",
            json!({"role": "assistant", "content": "a", "reasoning_content": "PRIVATE"}),
        ),
        (
            &Chat,
            vec![
                chat(json!({"reasoning": "PRI", "reasoning_details": [detail("PRI", "")]})),
                chat(json!({"content": "a", "reasoning_details": [detail("VATE", "s")]})),
            ],
            "/messages/1/reasoning_details",
            json!([detail("PRIVATE", "s")]),
        ),
        (&Responses, vec![item(&items[0]), item(&items[1])], "/input/1", items[0].clone()),
        (
            &Anthropic,
            vec![
                start(0, json!({"type": "text", "text": "a"})),
                start(1, json!({"type": "thinking", "thinking": "", "signature": ""})),
                delta(1, json!({"thinking": "PRIVATE"})),
                delta(1, json!({"signature": "s"})),
                start(2, json!({"type": "redacted_thinking", "data": "PRIVATE"})),
                start(3, json!({"type": "text", "text": "b"})),
                start(4, json!({"type": "thinking", "thinking": "cut short"})),
            ],
            "/messages/1/content",
            json!([
                {"type": "text", "text": "a"},
                {"type": "thinking", "thinking": "PRIVATE", "signature": "s"},
                {"type": "redacted_thinking", "data": "PRIVATE"},
                {"type": "text", "text": "b"},
            ]),
        ),
        (
            &Gemini,
            vec![json!({"candidates": [{"content": {"parts": parts}}]})],
            "/contents/1/parts",
            parts,
        ),
    ];
    for (dialect, events, place, expected) in cases {
        let reply = fold(dialect, events);
        let own = body(dialect, &[EntryKind::Assistant(reply.clone())]);
        assert_eq!(own.pointer(place), Some(&expected), "{own}");
        let foreign = [EntryKind::Assistant(Reply { model: "p/other".into(), ..reply })];
        for dialect in DIALECTS {
            assert!(!body(dialect, &foreign).to_string().contains("PRIVATE"));
        }
    }
}

#[test]
fn interleaved_calls_go_by_their_index() {
    let piece = |index, name, arguments| {
        chat(
            json!({"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments}}]}),
        )
    };
    let reply =
        fold(&Chat, [piece(0, "a", "{"), piece(1, "b", "["), piece(0, "", "}"), piece(1, "", "]")]);
    let calls: Vec<_> = reply.calls().map(|call| (&*call.name, &*call.arguments)).collect();
    assert_eq!(calls, [("a", "{}"), ("b", "[]")]);
}

#[test]
fn a_call_that_is_sent_again_whole_is_made_once() {
    let piece = |id, name| {
        chat(
            json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": "{}"}}]}),
        )
    };
    let reply = fold(&Chat, [piece("x", "a"), piece("x", "a"), piece("", ""), piece("y", "a")]);
    let calls: Vec<_> = reply.calls().map(|call| (&*call.id, &*call.arguments)).collect();
    assert_eq!(calls, [("x", "{}"), ("y", "{}")]);
}

fn any_entry() -> impl Strategy<Value = EntryKind> {
    let one_of = |choices: &'static [&str]| prop::sample::select(choices).prop_map(String::from);
    let text = move || one_of(&["", " \n", "words"]);
    let image = Content::Image { media_type: "image/png".into(), data: "AAAA".into() };
    let content = || {
        prop::collection::vec(
            prop_oneof![text().prop_map(Content::Text), Just(image.clone())],
            0..3,
        )
    };
    let call =
        (one_of(&["ls", "", "a.b"]), one_of(&["{}", "", "{\"a\":", "[1]", r#"{"a":"\ud800"}"#]));
    let kind = prop_oneof![
        text().prop_map(|text| BlockKind::Text { text }),
        text().prop_map(|text| BlockKind::Reasoning { text }),
        call.prop_map(|(name, arguments)| BlockKind::ToolCall(ToolCall {
            id: String::new(),
            name,
            arguments
        })),
    ];
    let reply = (one_of(&[MODEL, "p/other"]), prop::collection::vec(kind, 0..4));
    prop_oneof![
        content().prop_map(|content| EntryKind::User { content }),
        (one_of(&["0", "1", "2"]), content(), any::<bool>()).prop_map(
            |(call_id, content, is_error)| {
                EntryKind::ToolResult {
                    call_id,
                    tool: "ls".into(),
                    output: ToolOutput { content, is_error },
                }
            }
        ),
        reply.prop_map(|(model, kinds)| {
            let blocks = kinds.into_iter().enumerate().map(|(place, mut kind)| {
                if let BlockKind::ToolCall(call) = &mut kind {
                    call.id = place.to_string();
                }
                Block { kind, echo: None }
            });
            EntryKind::Assistant(Reply { model, blocks: blocks.collect(), ..Reply::default() })
        }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn calls_assemble_however_a_server_labels_them(
        names in prop::collection::vec("[ab]", 1..5),
        (indexing, labelling, repeats_name, piece_bytes) in (0..3, 0..5, any::<bool>(), 1..30_usize),
    ) {
        let arguments = |call| format!(r#"{{"n":{{"call":{call}}}}}"#);
        let mut events = Vec::new();
        for (call, name) in names.iter().enumerate() {
            for (piece, bytes) in arguments(call).as_bytes().chunks(piece_bytes).enumerate() {
                let index = [json!(call), json!(0), Value::Null][indexing as usize].clone();
                let id = match labelling {
                    0 => json!((piece == 0).then(|| format!("id{call}"))),
                    1 => json!(format!("id{call}")),
                    2 => json!("same"),
                    3 => json!(" "),
                    _ => Value::Null,
                };
                let name = (piece == 0 || repeats_name).then_some(name);
                let function = json!({"name": name, "arguments": str::from_utf8(bytes).unwrap()});
                events.push(chat(json!({"tool_calls": [{"index": index, "id": id, "function": function}]})));
            }
        }
        let reply = fold(&Chat, events);
        let calls: Vec<_> = reply.calls().map(|it| (it.name.clone(), it.arguments.clone())).collect();
        prop_assert_eq!(calls, names.iter().cloned().zip((0..).map(arguments)).collect::<Vec<_>>());
        let ids: std::collections::HashSet<_> = reply.calls().map(|call| call.id.trim()).collect();
        prop_assert!(ids.len() == names.len() && !ids.contains(""));
    }

    #[test]
    fn any_history_makes_a_valid_request(history in prop::collection::vec(any_entry(), 0..8)) {
        makes_a_valid_request(&history);
    }
}
