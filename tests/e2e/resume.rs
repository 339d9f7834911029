//! An ended run goes on from its snapshot and transcript.

use crate::harness::script::{agent, bash, call, echo, hang, say, together};
use crate::harness::wire::{APIS, answer};
use crate::harness::*;

fn resume(world: &World, run: &Value, more: &[&str]) -> Value {
    world.brood(&[&["resume", "--json", text(run)], more].concat()).json()
}

#[test]
fn a_run_keeps_its_snapshot_and_model_whatever_became_of_its_role() {
    let (world, api) = (World::new(), "openai-chat");
    let server = model_server([answer(api, "First."), answer(api, "Second.")]);
    world.config(&server.provider("real", api));
    world.role("keeper", "model: real/old\ntools: read\nthinking: low");
    let first = world.run(&["--role", "keeper", "one"]);
    std::fs::remove_file(world.global.join("roles/keeper.md")).unwrap();

    let mut host = world.host();
    host.session_call("run/resume", json!({"runId": first["runId"], "prompt": "two", "model": 42}));
    let expected = json!({"text": "Second.", "model": "real/old", "modelSource": "role", "thinking": "low", "usage": {"own": {"requests": 2}}});
    assert_fields(&host.wait(&first["runId"]), expected);
    assert_eq!(host.event("run/created")["resumed"], true);
    assert_eq!(server.tool_names(), ["read"]);
    assert_has(&server.system_prompt(), "You are keeper.");
    let said: Vec<_> = list(&server.seen()[1].body["messages"])[1..]
        .iter()
        .map(|it| it["content"].clone())
        .collect();
    assert_eq!(said, ["one", "First.", "two"]);
}

#[test]
fn present_restrictions_tighten_a_run_and_nothing_widens_it() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2");
    world.role("changing", "read_only: true");
    world.turns([say("First."), together([bash("touch file"), agent("leaf")]), echo()]);
    let (reader, writer) = (world.run(&["--role", "changing", "go"]), world.run(&["go"]));
    world.role("changing", "");
    world.config("");
    assert_has(
        text(&resume(&world, &reader["runId"], &["--no-sandbox"])["text"]),
        "No depth of delegation remains",
    );

    let mut host = world.host_with(&[], json!({"readOnly": true}));
    host.session_call("run/resume", json!({"runId": writer["runId"]}));
    assert_eq!(host.wait(&writer["runId"])["status"], "completed");
    assert_eq!(world.read("file"), None);
}

#[test]
fn a_run_never_has_two_owners() {
    let world = World::new();
    world.turns([say("First."), hang("Second"), say("Third.")]);
    let run = world.run(&["go"])["runId"].take();
    let mut host = world.host();
    let order = json!({"sessionId": host.session, "runId": run});
    let ids = [(); 2].map(|()| host.send("run/resume", order.clone()));
    let mut codes = ids.map(|id| host.response(&id)["error"]["data"]["code"].to_string());
    codes.sort();
    assert_eq!(codes, ["\"run_active\"", "null"]);
    host.event("text/delta");
    assert_eq!(resume(&world, &run, &[])["error"]["code"], "run_active");
    host.cancel(&run);
    assert_eq!(resume(&world, &run, &[])["text"], "Third.");
}

#[test]
fn an_agent_resumes_only_its_own_children() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2");
    let leaf = || ("leaf", vec![say("Leaf one."), say("Leaf two.")]);
    world.script([("top", vec![agent("leaf"), echo()]), leaf()]);
    let top = world.run(&["top"])["runId"].take();
    let child = world.brood(&["runs", "--json"]).json()["runs"][0]["runId"].take();

    let again = || {
        call(
            "agent",
            json!({"description": "d", "prompt": "more", "resume": child, "model": "nonsense"}),
        )
    };
    world.script([
        ("top", vec![say(""), say(""), again(), echo()]),
        ("stranger", vec![again(), echo()]),
        leaf(),
    ]);
    assert_has(text(&world.run(&["stranger"])["text"]), "is not a subagent of yours");
    assert_has(text(&resume(&world, &top, &["go on"])["text"]), "Leaf two.");
}

#[test]
fn a_persons_model_lasts_and_a_branch_has_its_own() {
    let world = World::new();
    world.config("[providers.other]\napi = 'scripted'\nscript = 'script.json'");
    world.turns([say("First."), say("Second."), say("Third.")]);
    let run = world.run(&["go"])["runId"].take();
    world.brood(&["set-model", text(&run), "nowhere/m"]).exits(2);
    world.brood(&["set-model", text(&run), "other/m", "--thinking", "low"]).exits(0);
    assert_fields(
        &resume(&world, &run, &["more"]),
        json!({"text": "Second.", "model": "other/m", "thinking": "low"}),
    );

    world.config("");
    let refusal = world.brood(&["resume", text(&run)]).exits(2).stderr;
    assert_has(&refusal, "keeps its model, other/m");
    assert_fields(
        &resume(&world, &run, &["--from", "3", "otherwise"]),
        json!({"text": "Second.", "model": "test/model"}),
    );
    assert_fields(&resume(&world, &run, &[]), json!({"text": "Third.", "model": "test/model"}));
    assert_has(&world.brood(&["logs", text(&run)]).stdout, "#7 (branches after #3)");
    world.brood(&["resume", text(&run), "--from", "99"]).exits(2);
}

#[test]
fn a_pick_that_names_no_model_keeps_the_reason_for_the_old_one() {
    let world = World::new();
    let run = world.run(&["go"])["runId"].take();
    assert_has(&world.brood(&["set-model", text(&run), "inherit"]).exits(0).stdout, "(inherited)");
}

#[test]
fn a_model_set_on_a_run_that_never_spoke_is_its_model() {
    let world = World::new();
    world.config("[limits]\nmax_running = 1");
    world.script([("busy", vec![hang("Busy")]), ("", vec![say("Done.")])]);
    let mut host = world.host();
    let (busy, queued) = (host.spawn("busy"), host.spawn("go"));
    world.brood(&["set-model", text(&queued), "test/large"]).exits(0);
    assert_eq!(host.cancel(&queued)["usage"]["own"]["requests"], 0);
    host.cancel(&busy);
    assert_fields(&resume(&world, &queued, &[]), json!({"text": "Done.", "model": "test/large"}));
}

#[test]
fn a_call_that_a_crash_left_open_is_closed_on_every_api_and_never_run_again() {
    for api in APIS {
        let world = World::new();
        let gate = world.gate("gate");
        let command = json!({"command": "echo ran >> log; echo > gate; sleep 600"});
        let server = model_server([calls(api, "bash", command), answer(api, "Done.")]);
        world.config(&server.provider("real", api));
        let mut running = world.start(&["run", "--events", "--model", "real/m", "go"]);
        let run = running.event("run/created")["runId"].take();
        gate.wait();
        running.kill();

        assert_eq!(resume(&world, &run, &[])["text"], "Done.");
        assert_has(&server.seen()[1].body.to_string(), "interrupted, outcome unknown");
        assert_eq!(world.read("log").unwrap(), "ran\n");
    }
}

#[test]
fn a_withdrawn_approval_is_asked_again() {
    for crashes in [true, false] {
        let world = World::new();
        world.config("[approvals]\nbash = 'ask'");
        world.turns([bash("echo ran >> log"), say("Done.")]);
        let mut first = world.start(&["run", "--events", "go"]);
        let run = first.event("approval/requested")["runId"].take();
        if crashes {
            first.kill();
        } else {
            world.brood(&["cancel", text(&run)]).exits(0);
        }

        // It is asked about although a new call would not be.
        world.config("");
        let mut second = world.start(&["resume", "--events", text(&run)]);
        let asked = second.event("approval/requested");
        assert_eq!(asked["approval"]["arguments"]["command"], "echo ran >> log");
        world.brood(&["approve", text(&asked["approvalId"])]).exits(0);
        assert_fields(
            &second.finish().json(),
            json!({"text": "Done.", "callsAwaitingApproval": null}),
        );
        assert_eq!(world.read("log").unwrap(), "ran\n");
    }
}

#[test]
fn a_resumed_parent_is_told_of_the_results_that_it_missed() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2");
    let fan_out = || together([agent("stuck"), agent("quick")]);
    world.script([
        ("top", vec![fan_out()]),
        ("stuck", vec![hang("Stuck")]),
        ("quick", vec![say("Paid work.")]),
    ]);
    let mut running = world.start(&["run", "--events", "top"]);
    let quick = running.event("run/ended");
    running.kill();

    world.turns([fan_out(), call("agent_result", json!({"run_id": quick["runId"]})), echo()]);
    assert_has(text(&resume(&world, &quick["parentRunId"], &[])["text"]), "Paid work.");
    assert_has(
        &texts_of(&world.transcript(&quick["parentRunId"]), "user")[1],
        text(&quick["runId"]),
    );
}

#[test]
fn a_denied_resume_adds_nothing_and_loses_nothing() {
    let world = World::new();
    world.turns([say("First."), say("Second.")]);
    let mut first = world.host();
    let run = first.run("one")["runId"].take();
    let mut second =
        world.host_with(&[], json!({"settings": {"approvals": {"agent": "ask", "timeout": "0s"}}}));
    second.session_call("run/resume", json!({"runId": run, "prompt": "refused"}));
    assert_fields(&second.wait(&run), json!({"stopReason": "denied", "text": "First."}));
    resume(&world, &run, &["two"]);
    assert_eq!(texts_of(&world.transcript(&run), "user"), ["one", "two"]);
    assert_eq!(first.session_call("run/list", json!({}))["runs"][0]["runId"], run);

    let session = first.session.clone();
    drop(first);
    assert_eq!(second.call("events/subscribe", json!({"sessionId": session}))["live"], false);
    world.brood(&["prune", text(&run)]).exits(0);
    second.refused("events/subscribe", json!({"sessionId": session}), "unknown_session");
}

#[test]
fn a_file_attached_at_one_resume_is_there_at_the_next() {
    let world = World::new();
    let file = world.write(world.home.join("given.txt"), "plums");
    world.turns([say("First."), say("Second."), call("read", json!({"path": file})), echo()]);
    let run = world.run(&["go"])["runId"].take();
    resume(&world, &run, &["--attach", file.to_str().unwrap()]);
    assert_has(text(&resume(&world, &run, &[])["text"]), "plums");
    assert_has(&world.brood(&["resume", text(&run), "--from", "1"]).exits(2).stderr, "has no task");
}

#[test]
fn what_a_resumed_child_spends_reaches_its_ancestors_totals() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 3");
    let gate = world.gate("gate");
    world.script([
        ("top", vec![agent("middle"), bash("read < gate"), say("Done.")]),
        ("middle", vec![agent("leaf"), say("Done.")]),
        ("leaf", vec![say("Done."); 3]),
    ]);
    let mut host = world.host();
    let top = host.spawn("top");
    let leaf = host.events_of(2, "run/ended")[0]["runId"].clone();
    let assert_totals = |host: &mut Host| {
        let runs = host.call("run/list", json!({}))["runs"].take();
        let own = list(&runs).iter().map(|it| it["usage"]["own"]["inputTokens"].as_u64().unwrap());
        assert_eq!(host.wait(&top)["usage"]["tree"]["inputTokens"], own.sum::<u64>());
    };
    // Once while the top-level run is live, and once after it has ended.
    world.brood(&["resume", text(&leaf), "more"]).exits(0);
    gate.open();
    host.wait(&top);
    assert_totals(&mut host);
    world.brood(&["resume", text(&leaf), "more"]).exits(0);
    assert_totals(&mut host);
}
