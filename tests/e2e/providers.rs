//! What particular servers do, through the real binary.

use crate::harness::wire::{Answer, answer, calling, finishing};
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
    let stale = json!({"error": {"type": "invalid_request_error", "message": "The block is bound to a different conversation"}});
    let first = Answer::events(&[thinking, call, finishing(api, false)].concat());
    let (result, bodies) = run(api, "m", [first, Answer::json(400, &stale), answer(api, "Done.")]);
    assert_eq!(result["text"], "Done.");
    assert_eq!(
        bodies.iter().map(|it| it.to_string().contains("signed")).collect::<Vec<_>>(),
        [false, true, false]
    );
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
