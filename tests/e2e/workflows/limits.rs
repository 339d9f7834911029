//! Budgets, quotas, rate limits and the prompt cache.

use super::*;
use crate::harness::script::{hang, say};

const TEN: &str = "return parallel(Array.from({ length: 10 }, (_, i) => () => agent(`p${i}`)))";

fn ten_answers() -> Value {
    (0..10).map(|i| format!("<p{i}>")).collect()
}

#[test]
fn a_spent_budget_stops_the_workflow_and_each_resume_goes_further() {
    for (config, flags) in [("[limits]\nmax_tokens = 500", &[][..]), ("", &["--budget", "20"])] {
        let (world, model) = Echo::new(config);
        let mut result = world.workflow(TEN, &[flags, &["-j", "1"]].concat());
        for _ in 0..2 {
            assert_fields(
                &result,
                json!({"stopReason": "max_tokens", "output": null, "failures": []}),
            );
            result = world.resumed(&result);
        }
        assert_eq!((&result["output"], model.asked().len()), (&ten_answers(), 10));
    }
}

#[test]
fn a_spent_quota_stops_the_workflow_and_starts_no_more_agents() {
    let no_credit =
        Answer::json(429, &json!({"error": {"code": "insufficient_quota", "message": "Pay"}}));
    let long_wait = Answer::Whole(429, "retry-after: 18000\r\n".into(), "{}".into());
    for refusal in [no_credit, long_wait, Answer::error(402, "Pay"), Answer::error(401, "Who?")] {
        let (world, model) = Echo::new("");
        model.rule(move |prompt, _| (prompt >= "p3").then(|| refusal.clone()));
        let stopped = world.workflow(TEN, &["-j", "1"]);
        assert_fields(&stopped, json!({"status": "failed", "output": null, "failures": []}));
        assert_eq!(model.asked().len(), 4);

        model.refuse(&[]);
        assert_eq!((&world.resumed(&stopped)["output"], model.asked().len()), (&ten_answers(), 7));
    }
}

#[test]
fn a_burst_of_rate_limits_lowers_the_concurrency_and_loses_no_agent() {
    let (world, model) = Echo::new("");
    let mut refusals = 0..6;
    model.rule(move |_, _| refusals.next().map(|_| Answer::error(429, "Slow down")));
    let mut host = world.host();
    let run = host.session_call("workflow/start", json!({ "script": script(TEN) }))["runId"].take();
    assert_fields(&host.wait(&run), json!({"status": "completed", "output": ten_answers()}));
    assert_has(&host.call("status", json!({})).to_string(), "at once by its rate limit");
}

#[test]
fn siblings_with_a_long_prompt_in_common_wait_for_the_first_ones_reply_to_begin() {
    let (world, model) = Echo::new("");
    world.write("AGENTS.md", "Be careful. ".repeat(500));
    let mut first = Some(Answer::Silent(String::new()));
    model.rule(move |_, _| first.take());
    let mut host = world.host();
    let run = host.session_call("workflow/start", json!({ "script": script(TEN) }))["runId"].take();
    let waiting = |host: &mut Host| {
        host.live_runs().iter().filter(|it| it["waitingFor"] == "its provider").count()
    };
    while waiting(&mut host) < 9 {
        assert!(host.events.iter().all(|event| event["type"] != "workflow/step"));
    }
    // They do not wait for ever.
    host.events_of(9, "workflow/step");
    host.cancel(&run);
}

#[test]
fn the_defaults_allow_a_thousand_agents_and_the_rest_are_failures_that_a_resume_runs() {
    let world = World::new();
    world.turns([say("x")]);
    let body =
        "const all = await parallel(Array.from({ length: 1002 }, (_, i) => () => agent(`p${i}`)))
        return all.filter(Boolean).length";
    let capped = world.workflow(body, &[]);
    assert_eq!((&capped["output"], list(&capped["failures"]).len()), (&json!(1000), 2));
    assert_has(text(&capped["failures"][0]["error"]["message"]), "max_runs = 1000");
    assert_eq!(world.resumed(&capped)["output"], 1002);
}

#[test]
fn a_workflow_takes_no_slot_or_level_and_a_cancel_stops_its_agents() {
    let world = World::new();
    world.config("[limits]\nmax_running = 1");
    world.turns([hang("Working")]);
    let mut host = world.host();
    let start = json!({ "script": script("return [await agent('a'), await agent('b')]") });
    let run = host.session_call("workflow/start", start)["runId"].take();

    let first = host.event("text/delta")["runId"].take();
    let live = host.live_runs();
    assert_fields(&live[0], json!({"runId": run, "waitingFor": "its agents"}));
    assert_fields(&live[0]["phases"][0], json!({"agents": 1, "running": 1}));
    host.refused("run/steer", json!({"runId": run, "message": "hurry"}), "invalid_params");

    // One that a person stops gives null, and the script goes on.
    host.cancel(&first);
    let second = host.events_of(2, "text/delta")[1]["runId"].clone();
    let cancelled = host.cancel(&run);
    assert_eq!(
        (&cancelled["status"], &cancelled["failures"][0]["runId"]),
        (&json!("cancelled"), &first)
    );
    assert_eq!(host.wait(&second)["stopReason"], "parent_stopped");
}

#[test]
fn slow_agents_fill_a_max_running_above_the_default() {
    let world = World::new();
    world.config("[limits]\nmax_running = 70");
    world.turns([hang("Working")]);
    let mut host = world.host();
    let body = "return pipeline(Array.from({ length: 80 }, String), () => agent('wait'))";
    let run =
        host.session_call("workflow/start", json!({ "script": script(body) }))["runId"].take();
    host.events_of(1 + 70, "run/created");
    assert_fields(&host.live_runs()[0]["phases"][0], json!({"agents": 80, "running": 70}));
    host.cancel(&run);
}

#[test]
fn after_a_spent_quota_another_model_goes_on_with_the_unfinished_agents() {
    let (world, model) = Echo::new("");
    model.rule(|prompt, request| match text(&request.body["model"]) {
        "spare" => Some(wire::answer(API, &format!("spare {}", has_called(request)))),
        _ if prompt == "quick" => None,
        _ if has_called(request) => Some(Answer::error(402, "Pay")),
        _ => Some(calls(API, "ls", json!({}))),
    });
    let stopped = world
        .workflow("return [await agent('quick'), await agent('long'), await agent('new')]", &[]);
    world.brood(&["set-model", text(&stopped["runId"]), "real/spare"]).exits(0);
    assert_eq!(world.resumed(&stopped)["output"], json!(["<quick>", "spare true", "spare false"]));
}
