//! What particular servers do, through the real binary.

use crate::harness::wire::{APIS, Answer, answer, calling, finished, finishing, reasoning};
use crate::harness::*;

fn run(api: &str, model: &str, answers: impl IntoIterator<Item = Answer>) -> (Value, Vec<Value>) {
    let (world, server) = (World::new(), model_server(answers));
    world.config(&server.provider("real", api));
    let result = world.run(&["--model", &format!("real/{model}"), "go"]);
    (result, server.seen().into_iter().map(|it| it.body).collect())
}

#[test]
fn thinking_that_claude_no_longer_takes_is_left_out() {
    let api = "anthropic";
    let block = json!({"type": "thinking", "thinking": "Hmm.", "signature": "signed"});
    let mut call = calling(api, "ls", &json!({}));
    call.iter_mut().for_each(|event| event["index"] = 1.into());
    let thinking = vec![json!({"type": "content_block_start", "index": 0, "content_block": block})];
    let first = Answer::events(&[thinking, call, finishing(api, false)].concat());
    for stale in
        ["The block is bound to a different conversation", "Invalid `signature` in block 0"]
    {
        let (result, bodies) =
            run(api, "m", [first.clone(), Answer::error(400, stale), answer(api, "Done.")]);
        assert_eq!(result["text"], "Done.");
        assert_eq!(
            bodies.iter().map(|it| it.to_string().contains("signed")).collect::<Vec<_>>(),
            [false, true, false]
        );
    }
}

#[test]
fn thinking_that_comes_as_content_goes_back_as_content() {
    let api = "openai-chat";
    let content = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}]);
    let thinking = vec![json!({"choices": [{"delta": {"content": content}}]})];
    let first =
        Answer::events(&[thinking, calling(api, "ls", &json!({})), finishing(api, false)].concat());
    let (_, bodies) = run(api, "m", [first, answer(api, "Done.")]);
    assert_fields(
        &bodies[1]["messages"][2],
        json!({"content": content, "reasoning_content": null}),
    );
}

#[test]
fn a_request_that_is_tried_again_is_charged_too() {
    let api = "gemini";
    let usage = json!({"promptTokenCount": 1000});
    let malformed = json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}], "usageMetadata": usage});
    let (result, _) = run(api, "m", [Answer::events(&[malformed]), answer(api, "Done.")]);
    assert_fields(
        &result,
        json!({"text": "Done.", "usage": {"own": {"requests": 2, "inputTokens": 1140}}}),
    );
}

#[test]
fn the_newest_gpt_gets_its_system_prompt_where_it_is_cached() {
    let api = "openai-responses";
    let (_, bodies) = run(api, "gpt-6.2-sol", [answer(api, "Done.")]);
    assert_eq!(
        (&bodies[0]["instructions"], text(&bodies[0]["input"][0]["role"])),
        (&Value::Null, "developer")
    );
}

#[test]
fn a_field_that_the_server_refuses_is_left_out_for_the_rest_of_the_run() {
    let limit = "[models.'real/m']\nmax_output_tokens = 9000";
    for (api, refusal, gone, instead) in [
        ("openai-chat", "Unrecognized request argument: stream_options", "stream_options", ""),
        ("openai-chat", "This model does not support thinking", "reasoning_effort", ""),
        ("openai-chat", "Use max_completion_tokens, not max_tokens", "max_tokens", "tokens\":9000"),
        ("openai-responses", "Unsupported parameter: 'reasoning.effort'", "\"effort\"", ""),
        ("openai-responses", "Unsupported parameter: max_output_tokens", "max_output_tokens", ""),
        (
            "anthropic",
            "system.0.cache_control: Extra inputs are not permitted",
            "cache_control",
            "",
        ),
        ("anthropic", "max_tokens: 9000 > 8192", "\":9000", "\"max_tokens\":4500"),
        ("gemini", "Thinking level is not supported for this model", "thinkingConfig", ""),
    ] {
        let answers =
            [Answer::error(400, refusal), calls(api, "ls", json!({})), answer(api, "Done.")];
        let (world, server) = served(api, limit, answers);
        let events =
            world.brood(&["run", "--events", "--thinking", "low", "go"]).exits(0).json_lines();
        let bodies = server.bodies();
        assert_eq!(
            Vec::from_iter(bodies.iter().map(|it| it.contains(gone))),
            [true, false, false],
            "{refusal}"
        );
        assert_has(&bodies[2], instead);
        assert_eq!(notices(&events).len(), 1);
    }
}

#[test]
fn a_refusal_that_no_omission_cures_fails_the_run_in_the_servers_words() {
    let refusal = || Answer::error(400, "Bad stream_options, or a bad image, or bad metadata");
    let (result, bodies) = run("openai-chat", "m", [refusal(), refusal()]);
    assert_has(text(&result["error"]["message"]), "Bad stream_options");
    assert_eq!(bodies.len(), 2);
}

#[test]
fn a_server_that_takes_no_reasoning_back_is_soon_sent_none() {
    let api = "openai-chat";
    let look = |path| {
        finished(api, [reasoning(api, "Hmm."), calling(api, "ls", &json!({"path": path}))].concat())
    };
    let refusal = || Answer::error(400, "property 'reasoning_content' is unsupported");
    let answers = [look("."), refusal(), look("./"), refusal(), look("./."), answer(api, "Done.")];
    let (result, bodies) = run(api, "m", answers);
    assert_eq!(result["text"], "Done.");
    assert!(!bodies[5].to_string().contains("Hmm."));
}

#[test]
fn an_image_that_the_server_refuses_costs_only_that_image() {
    for api in APIS {
        let read = |path| calls(api, "read", json!({"path": path}));
        let refusal = Answer::error(400, "The image is wider than 8000 pixels");
        let answers = [read("big.png"), refusal, read("small.png"), answer(api, "Done.")];
        let (world, server) = served(api, "[models.'real/m']\ninput = ['text', 'image']", answers);
        for name in ["big.png", "small.png"] {
            world.write(name, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
        }
        assert_eq!(world.run(&["go"])["text"], "Done.");
        let bodies = server.bodies();
        assert_eq!(
            Vec::from_iter(bodies.iter().map(|it| it.matches("iVBORw0KGgo").count())),
            [0, 1, 0, 1]
        );
        assert_has(&bodies[2], "the server refused");
    }
}

#[test]
fn arguments_that_come_at_another_index_than_their_call_belong_to_it() {
    let api = "openai-chat";
    let piece = |call| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let pieces = vec![
        piece(json!({"index": 0, "id": "a", "function": {"name": "ls"}})),
        piece(json!({"index": 1, "function": {"arguments": "{\"path\":"}})),
        piece(json!({"index": 1, "function": {"arguments": "\".\"}"}})),
    ];
    let (_, bodies) = run(api, "m", [finished(api, pieces), answer(api, "Done.")]);
    let call = json!({"type": "function", "id": "a", "function": {"name": "ls", "arguments": "{\"path\":\".\"}"}});
    assert_eq!(bodies[1]["messages"][2]["tool_calls"], json!([call]));
}

#[test]
fn reasoning_that_is_encrypted_only_in_the_last_event_still_goes_back() {
    let api = "openai-responses";
    let mut item = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let mut events = vec![json!({"type": "response.output_item.done", "item": item})];
    item["encrypted_content"] = "sealed".into();
    events.extend(calling(api, "ls", &json!({})));
    events.push(json!({"type": "response.completed", "response": {"output": [item]}}));
    let server = model_server([Answer::events(&events), answer(api, "Done.")]);
    let world = World::new();
    world.config(&server.provider("p", api));
    assert_eq!(world.run(&["--model", "p/m", "go"])["text"], "Done.");
    assert_eq!(server.seen()[1].body["input"][1], item);
}
