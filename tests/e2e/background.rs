//! A parent goes on working with its children.

use crate::harness::script::{bash, call, echo, hang, say, together};
use crate::harness::*;

fn background(prompt: &str) -> Value {
    call("agent", json!({"description": prompt, "prompt": prompt, "background": true}))
}

fn world() -> World {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2\nmax_running = 1");
    world
}

#[test]
fn a_parent_waits_for_its_children_and_gets_each_result_once() {
    let world = world();
    let gate = world.gate("gate");
    let top =
        [together([background("good"), background("bad")])]
            .into_iter()
            .chain(vec![say("Noted."); 3]);
    world.script([
        ("top", top.collect()),
        ("good", vec![bash("read < gate"), say("Good news.")]),
        ("bad", vec![json!({"fail": "Bad news"})]),
    ]);
    let mut host = world.host();
    let top = host.spawn("top");
    host.events_where(1, |event| event["tool"] == "bash");
    assert_fields(
        &host.live_runs()[0],
        json!({"state": "running", "waitingFor": "its background children", "waits": [{"kind": "backgroundChildren", "count": 1}]}),
    );
    gate.open();

    assert_eq!(host.wait(&top)["status"], "completed");
    let transcript = host.transcript(&top);
    let heard =
        [texts_of(&transcript, "user"), texts_of(&transcript, "toolResult")].concat().concat();
    assert_eq!(
        ["in the background", "Good news.", "Bad news"].map(|part| heard.matches(part).count()),
        [2, 1, 1]
    );
    assert_eq!(transcript.last().unwrap()["type"], "assistant");
    let good = transcript.iter().find(|entry| entry.to_string().contains("Good news.")).unwrap();
    assert_eq!(host.wait(&good["childRunId"])["text"], "Good news.");
}

#[test]
fn cancel_reaches_background_children() {
    let world = world();
    world.script([
        ("top", vec![together([background("leaf"), background("leaf")]), say("Waiting.")]),
        ("leaf", vec![hang("Busy")]),
    ]);
    let mut host = world.host();
    let top = host.spawn("top");
    host.events_where(1, |event| event["text"] == "Busy");
    assert_eq!(host.cancel(&top)["text"], "Waiting.");
    assert_eq!(
        host.events_where(2, |event| event["result"]["stopReason"] == "parent_stopped").len(),
        2
    );
}

#[test]
fn a_parent_checks_steers_awaits_and_stops_its_children() {
    let world = world();
    let (gate, opening) = (world.gate("gate"), || together([background("one"), background("two")]));
    world.script([("top", vec![opening(), bash("read < gate")])]);
    let mut host = world.host();
    let top = host.spawn("top");
    let [_, one, two] = &host.events_of(3, "run/created")[..] else { panic!() };
    let (one, two) = (&one["runId"], &two["runId"]);
    host.cancel(&top);
    drop(gate);

    // Only now are the ids known that the rest of the script must name.
    let again = |run| call("agent", json!({"resume": run, "background": true}));
    let rest = vec![
        together([again(one), again(two)]),
        together([
            call("agent_result", json!({"run_id": one, "wait": false})),
            call("agent_steer", json!({"run_id": one, "message": "Go left"})),
            call("agent_stop", json!({"run_id": two})),
            call("agent_stop", json!({"run_id": top})),
        ]),
        call("agent_result", json!({"run_id": one})),
        call("agent_steer", json!({"run_id": one, "message": "Too late"})),
        say("Done."),
    ];
    let taken = host.wait(&top)["usage"]["own"]["requests"].as_u64().unwrap() as usize;
    let hold = json!({"calls": [{"name": "ls"}]});
    world.script([
        ("top", [vec![say(""); taken], rest].concat()),
        ("one", vec![hold, say("One."), say("One.")]),
        ("two", vec![hang("Two")]),
    ]);
    host.session_call("run/resume", json!({"runId": top}));
    assert_eq!(host.wait(&top)["text"], "Done.");

    let transcript = host.transcript(&top);
    let outputs = texts_of(&transcript, "toolResult");
    let expected = [
        "has not ended",
        "next turn",
        "it was cancelled",
        "You started no subagent",
        "One.",
        "undelivered",
    ];
    for (output, part) in outputs[outputs.len() - expected.len()..].iter().zip(expected) {
        assert_has(output, part);
    }
    assert!(!texts_of(&transcript, "user").concat().contains("has ended"));
    assert_has(&texts_of(&host.transcript(one), "user").concat(), "Go left");
}

#[test]
fn a_steer_is_read_at_the_next_turn_or_reported_as_undelivered() {
    let world = world();
    let gate = world.gate("gate");
    world.script([
        ("busy", vec![bash("read < gate"), hang("Busy")]),
        ("queued", vec![say("Done.")]),
    ]);
    let mut host = world.host();
    let (busy, queued) = (host.spawn("busy"), host.spawn("queued"));
    host.event("tool/started");
    world.brood(&["steer", text(&busy), "Go left"]).exits(0);
    host.call("run/steer", json!({"runId": queued, "message": "Be brief"}));
    gate.open();
    host.event("text/delta");
    host.call("run/steer", json!({"runId": busy, "message": "Go right"}));

    assert_eq!(host.cancel(&busy)["undeliveredSteers"], json!(["Go right"]));
    assert_eq!(texts_of(&host.transcript(&busy), "user"), ["busy", "Go left"]);
    assert_eq!(host.wait(&queued)["undeliveredSteers"], Value::Null);
    assert_eq!(texts_of(&host.transcript(&queued), "user"), ["queued", "Be brief"]);
    assert_has(&world.brood(&["steer", text(&queued), "More"]).exits(1).stderr, "undelivered");
}

#[test]
fn a_host_finds_its_detached_runs_again() {
    let world = world();
    let gate = world.gate("gate");
    world.turns([bash("read < gate; echo plums"), echo()]);
    let (_process, socket) = world.serve(&["--sidecar"]);
    let mut first = Connection::to(&socket);
    first.open(&world.project, json!({"detached": true}));
    let (run, session) = (first.spawn("go"), first.session.clone());
    drop(first);

    let mut second = Connection::to(&socket);
    second.open(&world.project, json!({"sessionId": session}));
    assert_fields(
        &second.call("run/list", json!({"sessionId": session}))["runs"][0],
        json!({"runId": run, "status": null}),
    );
    gate.open();
    assert_eq!(second.wait(&run)["text"], "plums\n");
    second.spawn("It owns the session now");
}
