//! Replies that are no answer: empty, cut, or with reasoning or a call in their text.

use crate::harness::script::{call, say};
use crate::harness::wire::*;
use crate::harness::*;

const MARKUP: &str = "<tool_call>{\"name\": \"ls\", \"arguments\": {}}</tool_call> All done.";

/// Each with a part of what the model is told of it.
fn flawed(api: &str) -> Vec<(Answer, &'static str)> {
    let write = calling(api, "write", &json!({"path": "draft.txt", "content": "x"}));
    let unparsed = json!({"error": {"code": "tool_use_failed", "message": "missing `path`"}});
    vec![
        (answer(api, "\n"), "no answer"),
        (finished(api, reasoning(api, "Hmm.")), "no answer"),
        (answer(api, "<think>Hmm."), "no answer"),
        (answer(api, MARKUP), "written as text"),
        (answer(api, r#"{"name": "ls", "parameters": {}}"#), "written as text"),
        (limited(api, write), "output limit"),
        (limited(api, reasoning(api, "Hmm.")), "output limit"),
        (Answer::json(400, &unparsed), "missing `path`"),
    ]
}

#[test]
fn a_flawed_reply_costs_a_turn_and_the_model_is_told_why() {
    for api in APIS {
        for (reply, advice) in flawed(api) {
            let (world, server) = served(api, "", [reply, answer(api, "Done.")]);
            let events = world.brood(&["run", "--events", "go"]).exits(0).json_lines();
            assert_eq!(events.last().unwrap()["text"], "Done.");
            assert_eq!((&*streamed_text(&events), world.read("draft.txt")), ("Done.", None));
            let again = &server.bodies()[1];
            assert_has(again, advice);
            assert!(!again.contains("All done") && !again.contains("draft.txt"), "{again}");
        }
    }
}

#[test]
fn a_model_that_gives_only_flawed_replies_has_not_completed() {
    let api = "openai-chat";
    for (reply, _) in flawed(api) {
        let (world, server) = served(api, "", vec![reply; 9]);
        let result = world.run(&["go"]);
        assert_fields(&result, json!({"status": "failed", "text": ""}));
        assert_has(text(&result["error"]["message"]), "no usable reply in 5 tries");
        assert_eq!(server.seen().len(), 5);
    }
}

#[test]
fn a_reply_that_announces_a_call_and_holds_none_is_no_answer() {
    for (api, finish) in [
        ("openai-chat", json!({"choices": [{"finish_reason": "tool_calls"}]})),
        ("anthropic", json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})),
        ("gemini", json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})),
    ] {
        let lost = Answer::events(&[saying(api, "I will look."), vec![finish]].concat());
        let (world, server) = served(api, "", [lost, answer(api, "Done.")]);
        assert_eq!(world.run(&["go"])["text"], "Done.");
        assert_has(&server.bodies()[1], "could not be read");
    }
}

#[test]
fn an_answer_that_the_output_limit_cut_is_continued_and_given_whole() {
    for api in APIS {
        let parts = [limited(api, saying(api, "One, t")), limited(api, saying(api, "wo, "))];
        let (world, _server) = served(api, "", parts.into_iter().chain([answer(api, "three.")]));
        let events = world.brood(&["run", "--events", "go"]).exits(0).json_lines();
        assert_eq!(events.last().unwrap()["text"], "One, two, three.");
        assert_eq!(streamed_text(&events), "One, two, three.");
    }
}

#[test]
fn a_resume_in_the_middle_of_an_answer_still_gives_it_whole() {
    let api = "openai-chat";
    let parts = ["One, t", "wo, "].map(|part| limited(api, saying(api, part)));
    let rest = [Answer::error(401, "Bad key"), answer(api, "three."), answer(api, "Again.")];
    let (world, _server) = served(api, "", parts.into_iter().chain(rest));
    let failed = world.run(&["go"]);
    assert_fields(&failed, json!({"status": "failed", "text": "One, two, "}));
    for answer in ["One, two, three.\n", "Again.\n"] {
        assert_eq!(world.brood(&["resume", text(&failed["runId"])]).stdout, answer);
    }
}

#[test]
fn a_lone_closing_tag_ends_reasoning_unless_the_model_may_be_quoting_it() {
    let reply = "First\n</think>\nSecond";
    for (task, expected) in [("go", "Second"), ("Explain </think>", reply)] {
        let (world, _server) = served(APIS[0], "", [answer(APIS[0], reply)]);
        assert_eq!(world.run(&[task])["text"], expected);
    }
}

#[test]
fn reasoning_in_the_text_is_not_the_answer() {
    let tagged = "<think>\n```json\n{\"ok\": false}\n```\nNo.</think>\n{\"ok\": true}";
    for api in APIS {
        let (world, _server) = served(api, "", [answer(api, tagged)]);
        world.write("schema.json", "{}");
        let events =
            world.brood(&["run", "--events", "--output-schema", "schema.json", "go"]).json_lines();
        assert_fields(
            events.last().unwrap(),
            json!({"text": "{\"ok\": true}", "output": {"ok": true}}),
        );
        assert_eq!(streamed_text(&events), "{\"ok\": true}");
    }
}

#[test]
fn commentary_is_not_the_answer() {
    let api = "openai-responses";
    let message = |phase, text| {
        let item = json!({"type": "message", "phase": phase, "content": [{"text": text}]});
        json!({"type": "response.output_item.done", "item": item})
    };
    let aside = message("commentary", "I will now summarise.");
    let answers = [vec![aside.clone()], vec![aside, message("final_answer", "Done.")]];
    let (world, _server) = served(api, "", answers.map(|events| finished(api, events)));
    assert_fields(&world.run(&["go"]), json!({"text": "Done.", "usage": {"own": {"requests": 2}}}));
}

#[test]
fn a_parent_may_be_silent_while_it_waits_for_a_child() {
    let world = World::new();
    let start = call("agent", json!({"description": "d", "prompt": "leaf", "background": true}));
    let waiting = json!({"thinking": "I will wait."});
    world.script([
        ("top", vec![start, waiting, say("Done.")]),
        ("leaf", vec![json!({"hang": true})]),
    ]);
    let mut host = world.host_with(&["--max-depth", "2"], json!({}));
    let top = host.spawn("top");
    host.events_where(2, |event| event["type"] == "usage" && event["runId"] == top);
    let leaf = host.events_of(2, "run/created")[1]["runId"].take();
    host.cancel(&leaf);
    assert_eq!(host.wait(&top)["text"], "Done.");
    assert!(host.events.iter().all(|event| event["type"] != "model/retry"));
}
