//! Limits on turns, time, tokens, runs and cost, and files that only a person can grant.

use crate::harness::script::{agent, call, echo, hang, say, together};
use crate::harness::wire::answer;
use crate::harness::*;

const API: &str = "openai-chat";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

fn look() -> wire::Answer {
    calls(API, "ls", json!({}))
}

#[test]
fn a_run_at_its_turn_limit_gets_one_last_turn_to_report() {
    let world = World::new();
    let server = model_server([look(), look(), answer(API, "I got this far.")]);
    world.config(&server.provider("real", API));
    world.role("brief", "max_turns: 2\nmodel: real/m");
    let result = world.brood(&["run", "--json", "--role", "brief", "go"]).exits(1).json();
    assert_fields(
        &result,
        json!({"status": "failed", "stopReason": "max_turns", "text": "I got this far."}),
    );
    assert_has(text(&result["error"]["message"]), "max_turns = 2");
    assert_eq!(
        server.seen().iter().map(|it| it.body["tool_choice"] == "none").collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[test]
fn a_tree_shares_its_tokens_and_dollars_and_the_request_past_them_is_not_sent() {
    // Each request costs 146 tokens and, with its 100 cached ones, $0.246.
    for (limit, reason) in [("max_tokens = 400", "max_tokens"), ("max_cost = 0.7", "max_cost")] {
        let world = World::new();
        let delegation = calls(API, "agent", json!({"description": "d", "prompt": "leaf"}));
        let server = model_server([delegation, look(), look(), look()]);
        let price = "[models.'real/m']\nprice = { input = 1000, output = 1000 }";
        world.config(&format!(
            "[limits]\nmax_depth = 2\n{limit}\n{price}\n{}",
            server.provider("real", API)
        ));
        let result = world.run(&["--model", "real/m", "top"]);
        assert_fields(
            &result,
            json!({"stopReason": reason, "usage": {"own": {"requests": 1}, "tree": {"requests": 3}}}),
        );
        assert!((result["usage"]["tree"]["cost"].as_f64().unwrap() - 0.738).abs() < 1e-9);
        assert_has(&texts_of(&world.transcript(&result["runId"]), "toolResult")[0], limit);
        assert_eq!(server.seen().len(), 3);
    }
}

#[test]
fn a_cost_limit_refuses_a_model_with_no_price() {
    let world = World::new();
    assert_has(
        &world.brood(&["run", "--max-cost", "1", "go"]).exits(2).stderr,
        "no price is known for test/model",
    );
}

#[test]
fn a_tree_has_only_so_many_runs() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2\nmax_runs = 3");
    world.script([
        ("top", vec![together(vec![agent("leaf"); 5]), echo()]),
        ("leaf", vec![say("A leaf.")]),
    ]);
    let answer = world.run(&["top"])["text"].take();
    assert_eq!(["A leaf.", "max_runs = 3"].map(|part| text(&answer).matches(part).count()), [2, 3]);
}

#[test]
fn a_run_that_is_out_of_time_is_stopped() {
    let world = World::new();
    world.config("[limits]\ntimeout = '50ms'");
    world.turns([hang("Working")]);
    assert_fields(&world.run(&["go"]), json!({"status": "failed", "stopReason": "timeout"}));
}

#[test]
fn only_a_person_grants_a_file_and_descendants_keep_it() {
    let world = World::new();
    let (given, beside) = (
        world.write(world.home.join("given.txt"), "plums"),
        world.write(world.home.join("beside.txt"), "pears"),
    );
    let read = |path| call("read", json!({"path": path}));
    let smuggle =
        call("agent", json!({"description": "d", "prompt": "leaf", "attachments": [beside]}));
    world.script([
        ("top", vec![together([read(&given), smuggle, agent("leaf")]), echo()]),
        ("leaf", vec![together([read(&given), read(&beside)]), echo()]),
    ]);
    let answer =
        world.run(&["--max-depth", "2", "--attach", given.to_str().unwrap(), "top"])["text"].take();
    assert_eq!(
        ["plums", "pears", "cannot attach"].map(|part| text(&answer).matches(part).count()),
        [2, 0, 1]
    );
}

#[test]
fn a_text_only_parent_hands_an_image_to_a_role_that_sees() {
    let world = World::new();
    let delegation = json!({"description": "d", "prompt": "Describe it", "subagent_type": "eyes", "attachments": ["plot.png"]});
    let server = model_server([
        calls(API, "agent", delegation),
        answer(API, "A plot."),
        answer(API, "Done."),
    ]);
    let models = "[models.'real/blind']\ninput = ['text']\n[models.'real/vision']\ninput = ['text', 'image']";
    world.config(&format!("{models}\n{}", server.provider("real", API)));
    world.role("eyes", "model: real/vision");
    world.write("plot.png", PNG);
    assert_eq!(
        world.run(&["--max-depth", "2", "--model", "real/blind", "--attach", "plot.png", "go"])["text"],
        "Done."
    );
    let bodies: Vec<_> = server.seen().iter().map(|it| it.body.to_string()).collect();
    assert_eq!(
        bodies
            .iter()
            .map(|it| it.contains("data:image/png;base64,iVBORw0KGgo"))
            .collect::<Vec<_>>(),
        [false, true, false]
    );
    assert_has(&bodies[0], "this model takes only text");
}

#[test]
fn a_run_reports_while_its_tokens_and_dollars_still_cover_that() {
    for (limit, reason) in [("max_tokens = 50000", "max_tokens"), ("max_cost = 50", "max_cost")] {
        let price = "[models.'real/m']\nprice = { input = 1000, output = 1000 }";
        let (world, server) = served(API, &format!("{price}\n[limits]\n{limit}"), []);
        world.write("a.txt", "a line of plums\n".repeat(100));
        server.respond(|request| {
            let events = match request.body["tool_choice"] == "none" {
                true => wire::saying(API, "I got this far."),
                false => wire::calling(API, "read", &json!({"path": "a.txt"})),
            };
            // With no usage in it, each request is charged by its size.
            let finish = wire::finishing(API, false).remove(0);
            wire::Answer::events(&[events, vec![finish]].concat())
        });
        let result = world.run(&["go"]);
        assert_fields(&result, json!({"stopReason": reason, "text": "I got this far."}));
        let spent =
            ["inputTokens", "outputTokens"].map(|it| result["usage"]["own"][it].as_u64().unwrap());
        assert!((35_000..=50_000).contains(&spent.iter().sum::<u64>()), "{spent:?}");
    }
}

#[test]
fn a_run_reports_before_its_time_is_up() {
    let world = World::new();
    world.config("[limits]\ntimeout = '8s'");
    let mut slow = call("ls", json!({}));
    slow["delay"] = "4s".into();
    world.turns([slow, say("I got this far.")]);
    assert_fields(&world.run(&["go"]), json!({"stopReason": "timeout", "text": "I got this far."}));
}

#[test]
fn a_model_that_repeats_a_failing_call_is_told_so_and_then_stopped() {
    let world = World::new();
    world.turns(vec![call("read", json!({"path": "nope.txt"})); 20]);
    let result = world.run(&["go"]);
    assert_fields(&result, json!({"status": "failed", "usage": {"own": {"requests": 8}}}));
    assert_has(text(&result["error"]["message"]), "the same failing `read` call 8 times");
    assert_has(&texts_of(&world.transcript(&result["runId"]), "user")[1], "failed 3 times");
}
