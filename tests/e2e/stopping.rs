//! Stop means stop: however a run or anything above it ends, nothing that it started is left.

use nix::sys::signal::Signal;

use crate::harness::script::{agent, bash, echo, hang, say, together};
use crate::harness::wire::{Answer, saying, sse};
use crate::harness::*;

/// Leaves one process in a session of its own and one with no parent, and then blocks. None of
/// them heeds SIGTERM.
const LEAK: &str = "trap '' TERM
    setsid sh -c 'echo > gate; exec sleep 600' >/dev/null 2>&1 &
    (setsid sh -c 'echo > gate; exec sleep 600' >/dev/null 2>&1 &)
    echo > gate; sleep 600";

/// A world in which `top` delegates to a run that leaks, and that run's gate.
fn leaky_world() -> (World, Gate) {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2");
    world.script([
        ("top", vec![agent("leak"), echo()]),
        ("leak", vec![bash(LEAK)]),
        ("", vec![say("Fine.")]),
    ]);
    let gate = world.gate("gate");
    (world, gate)
}

fn await_leak(gate: &Gate) {
    (0..3).for_each(|_| gate.wait());
}

fn pid(node: &Value) -> u32 {
    node["pid"].as_u64().unwrap() as u32
}

/// Everything of a supervisor's runs, from their keepers down.
fn kept_by(supervisor: u32) -> Vec<Processes> {
    Processes::from(supervisor).named("brood-keeper").into_iter().map(Processes::from).collect()
}

#[test]
fn cancel_stops_parents_first_and_answers_when_every_process_is_gone() {
    let (world, gate) = leaky_world();
    let mut host = world.host();
    let top = host.spawn("top");
    await_leak(&gate);
    let kept = kept_by(host.process.pid());
    assert_eq!(kept.len(), 2);

    let result = host.cancel(&top);
    kept.iter().for_each(Processes::assert_gone);
    assert_fields(
        &result,
        json!({"status": "cancelled", "stopReason": "cancelled", "usage": {"own": {"requests": 1}}}),
    );
    assert_eq!(host.cancel(&top), result);

    let ended = host.events_of(2, "run/ended");
    assert_fields(
        &ended[0],
        json!({"parentRunId": top, "result": {"stopReason": "parent_stopped"}}),
    );
    assert_eq!(host.events_where(1, |event| event["state"] == "stopping")[0]["runId"], top);
    let last = host.transcript(&ended[0]["runId"]).pop().unwrap();
    assert_has(text(&last["content"][0]["text"]), "interrupted, outcome unknown");
}

#[test]
fn cancel_aborts_a_model_stream_and_keeps_what_it_said() {
    let (world, api) = (World::new(), "openai-chat");
    let server =
        model_server([Answer::Endless(sse(&saying(api, "So far")), ": keep-alive\n\n".into())]);
    world.config(&server.provider("real", api));
    let mut host = world.host_with(&[], json!({"model": "real/m"}));
    let run = host.spawn("go");
    host.event("text/delta");
    assert_fields(&host.cancel(&run), json!({"status": "cancelled", "text": "So far"}));
    assert_eq!(
        host.transcript(&run).pop().unwrap()["blocks"],
        json!([{"type": "text", "text": "So far"}])
    );
}

#[test]
fn a_cancel_at_any_moment_ends_each_run_once() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 3\nmax_running = 3");
    world.script([
        ("top", vec![together([agent("middle"), agent("middle")]), hang("Never done")]),
        ("middle", vec![together([agent("leaf"), agent("leaf")]), echo()]),
        ("leaf", vec![say("A leaf.")]),
    ]);
    let mut host = world.host();
    for moment in 0..50 {
        host.events.clear();
        let top = host.spawn("top");
        host.events_where(moment, |_| true);
        assert_eq!(host.cancel(&top)["status"], "cancelled");
        assert_eq!(kept_by(host.process.pid()).len(), 0);
        host.event_of(&top, "run/ended");
        let runs_with = |kind: &str| {
            let events = host.events.iter().filter(|event| event["type"] == kind);
            let mut runs: Vec<_> = events.map(|event| text(&event["runId"])).collect();
            runs.sort();
            runs
        };
        assert_eq!(runs_with("run/created"), runs_with("run/ended"));
    }
    assert_eq!(host.live_runs(), [] as [Value; 0]);
}

#[test]
fn a_signal_to_the_supervisor_leaves_nothing() {
    for stop in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        let (world, gate) = leaky_world();
        let running = world.start(&["run", "--json", "top"]);
        await_leak(&gate);
        let processes = Processes::from(running.pid());
        signal(running.pid(), stop);
        let finished = running.finish();
        processes.assert_ending();
        if stop != Signal::SIGKILL {
            assert_eq!(finished.exits(130).json()["status"], "interrupted");
        }
        let runs = world.brood(&["runs", "--json"]).json();
        assert_eq!(
            list(&runs["runs"]).iter().filter(|run| run["status"] == "interrupted").count(),
            2,
            "{runs}"
        );
    }
}

#[test]
fn a_sidecar_stops_with_its_host() {
    let (world, gate) = leaky_world();
    let mut host = world.host_with(&[], json!({"detached": true}));
    let top = host.spawn("top");
    await_leak(&gate);
    let processes = Processes::from(host.process.pid());
    host.process.stdin = None;
    assert_eq!(host.event_of(&top, "run/ended")["result"]["status"], "interrupted");
    processes.assert_ending();
    assert!(!host.socket.exists());
}

#[test]
fn a_session_ends_with_its_owner_unless_it_is_detached() {
    let world = World::new();
    world.turns([hang("Working")]);
    let mut host = world.host();
    let [attached, detached] = [false, true].map(|detached| {
        let mut owner = Connection::to(&host.socket);
        owner.open(&world.project, json!({"detached": detached}));
        let run = owner.spawn("go");
        owner.event("text/delta");
        (owner.session.clone(), run)
    });
    assert_fields(
        &host.wait(&attached.1),
        json!({"status": "interrupted", "stopReason": "owner_gone", "text": "Working"}),
    );
    assert_eq!(host.call("run/get", json!({"runId": detached.1}))["state"], "running");
    host.call("session/close", json!({"sessionId": detached.0}));
    assert_eq!(kept_by(host.process.pid()).len(), 0);
    assert_eq!(host.wait(&detached.1)["stopReason"], "session_closed");
}

#[test]
fn a_killed_child_fails_alone_and_its_parent_is_told_why() {
    let (world, gate) = leaky_world();
    world.script([
        ("top", vec![together([agent("leak"), agent("other")]), echo()]),
        ("leak", vec![bash(LEAK)]),
        ("", vec![say("Fine.")]),
    ]);
    let mut host = world.host();
    let top = host.spawn("top");
    await_leak(&gate);
    let processes = Processes::from(host.process.pid());
    let victim = host.live_runs().into_iter().find(|run| run["description"] == "leak").unwrap();
    signal(pid(&victim), Signal::SIGKILL);

    let result = host.wait(&top);
    assert_eq!(result["status"], "completed");
    assert_has(text(&result["text"]), "its process was killed by signal 9");
    assert_has(text(&result["text"]), "Fine.");
    assert_eq!(host.wait(&victim["runId"])["error"]["code"], "child_failed");
    assert_eq!([processes.named("sleep"), processes.named("sh")].concat(), [] as [u32; 0]);
}

#[test]
fn a_killed_keeper_leaves_nothing() {
    let (world, gate) = leaky_world();
    let mut host = world.host();
    let run = host.spawn("leak");
    await_leak(&gate);
    let keeper = Processes::from(host.process.pid()).named("brood-keeper")[0];
    let processes = Processes::from(keeper);
    signal(keeper, Signal::SIGKILL);
    assert_eq!(host.wait(&run)["error"]["code"], "child_failed");
    processes.assert_gone();
}

#[test]
fn runs_outlive_the_fork_server_and_new_ones_start() {
    let world = World::new();
    let gate = world.gate("gate");
    world.script([("slow", vec![bash("read < gate"), say("Slow.")]), ("", vec![say("Fine.")])]);
    let mut host = world.host();
    let slow = host.spawn("slow");
    host.event("tool/started");
    signal(Processes::from(host.process.pid()).named("brood-forks")[0], Signal::SIGKILL);
    assert_eq!(host.run("quick")["text"], "Fine.");
    gate.open();
    assert_eq!(host.wait(&slow)["text"], "Slow.");
}

#[test]
fn a_child_that_cannot_start_is_reported_before_any_request() {
    let world = World::new();
    let mut host = world.host();
    host.run("first");
    std::fs::remove_dir_all(world.root.join("tmp")).unwrap();
    world.write(world.root.join("tmp"), "no longer a directory");
    let result = host.run("second");
    assert_fields(&result, json!({"status": "failed", "usage": {"own": {"requests": 0}}}));
    assert_has(text(&result["error"]["message"]), "brood-scratch");
}
