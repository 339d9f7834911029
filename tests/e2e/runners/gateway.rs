//! An agent holds no key, and its model's requests pass brood's gateway.

use super::*;
use crate::harness::wire::{Answer, Wire, answer, limited, saying, sse};

const API: &str = "openai-chat";
const KEY: &str = "sk-the-providers-made-up-key";

fn world(more: &str, answers: impl IntoIterator<Item = Answer>) -> (World, Wire) {
    let (world, server) = served(API, &format!("api_key = '{KEY}'\n{more}"), answers);
    world.add_runner(GATEWAY);
    (world, server)
}

#[test]
fn the_gateway_adds_the_key_holds_the_model_and_meters_each_request() {
    let (world, server) = world("", [answer(API, "One."), answer(API, "Two.")]);
    let turn = "say([model('/files')[0], model(key='old')[0], model(), model(models=['dearer']), os.environ])";
    let result = world.by_agent(&[], &[turn]);
    assert_fields(&result, json!({ "usage": { "own": { "requests": 2 } } }));
    let said = text(&result["text"]);
    assert!(said.contains("One.") && said.contains("404, 401") && !said.contains(KEY), "{said}");
    for request in server.seen() {
        assert_has(&request.head, &format!("Bearer {KEY}"));
        assert_eq!((&request.body["model"], request.body.get("models")), (&json!("m"), None));
    }
}

#[test]
fn a_runs_token_is_good_for_no_other_run() {
    let (world, _server) = world("", []);
    let token = world.agent_says(&[], "say(os.environ['MY_KEY'])");
    assert_eq!(world.agent_says(&[], &format!("say(model(key='{token}')[0])")), "401");
}

#[test]
fn the_budget_and_the_limit_on_turns_stop_an_agent_that_goes_on_and_on() {
    for (limit, reason) in [("max_tokens = 100", "max_tokens"), ("max_turns = 3", "max_turns")] {
        let (world, server) = world(&format!("[limits]\n{limit}"), []);
        server.respond(|_| answer(API, "More."));
        let result = world.by_agent(&[], &["while True: model(messages='x' * 200)"]);
        assert_fields(&result, json!({ "stopReason": reason }));
    }
}

#[test]
fn a_providers_error_or_a_cut_reply_that_an_agent_gives_as_its_answer_fails_the_run() {
    for (first, reason, code) in [
        (Answer::error(401, &format!("{KEY} has expired")), "error", "unauthenticated"),
        (Answer::error(400, &format!("{KEY} is odd")), "error", "provider_error"),
        (Answer::events(&saying(API, "Half")), "error", "provider_error"),
        (limited(API, saying(API, "Half")), "max_output_tokens", "limit_exceeded"),
    ] {
        let (world, _server) = world("", [first, answer(API, "A title")]);
        let result = world.by_agent(&[], &["say(model()); model(tools=[])"]);
        assert_fields(&result, json!({ "stopReason": reason, "error": { "code": code } }));
        assert!(!result.to_string().contains(KEY), "{result}");
    }
}

#[test]
fn a_rate_limit_is_waited_out_and_a_cut_reply_is_no_part_of_the_answer() {
    let cut = Answer::Dropped(sse(&saying(API, "Half")));
    let (world, _server) = world("", [Answer::error(429, "slow down"), cut, answer(API, "Whole")]);
    assert_eq!(
        world.agent_says(&[], "assert model()[0] == 200; say('Half'); model(); say('Whole')"),
        "Whole"
    );
}

#[test]
fn a_runner_whose_api_the_provider_does_not_speak_is_refused() {
    let (world, _server) = world("[runners.claude]\ncommand = ['true']", []);
    let refusal = world.brood(&["run", "--runner", "claude", "go"]).exits(2).stderr;
    assert_has(&refusal, "claude speaks Anthropic's API, which the provider of real/m does not");
}
