//! When servers start and stop, and what one that fails costs.

use nix::sys::signal::Signal;

use super::*;
use crate::harness::script::{hang, together};

/// A server's process and those below it.
fn processes(server: &Value) -> Processes {
    Processes::from(server["pid"].as_u64().unwrap() as u32)
}

/// Starts this many runs, and returns once each has made a call and hangs.
fn holding(world: &World, runs: usize) -> (Host, Vec<Value>) {
    world.turns([of_s("echo"), hang("holding")]);
    let mut host = world.host();
    assert!(live_servers(&mut host).is_empty());
    let runs: Vec<_> = (0..runs).map(|_| spawn(&mut host, "go")).collect();
    host.events_of(runs.len(), "text/delta");
    (host, runs)
}

#[test]
fn eight_runs_share_one_process_until_their_session_ends() {
    let world = world_with(&["stubborn"], json!({}));
    let (mut host, runs) = holding(&world, 8);
    let [server] = &live_servers(&mut host)[..] else { panic!("not one server") };
    assert_fields(
        server,
        json!({"name": "s", "scope": "global", "state": "ready", "sessionId": host.session}),
    );
    assert!(runs.iter().all(|run| list(&server["holders"]).contains(run)));
    assert_has(
        &world.brood(&["status"]).stdout,
        &format!("McpServer s (global)  pid {}  ready", server["pid"]),
    );
    assert_eq!(world.log("s").iter().filter(|it| *it == "start").count(), 1);

    let mut other = Connection::to(&host.socket);
    other.open(&world.project, json!({}));
    spawn(&mut other, "go");
    other.event("text/delta");
    let processes = processes(server);
    host.session_call("session/close", json!({}));
    processes.assert_gone();
    assert_eq!(live_servers(&mut host).len(), 1);
}

#[test]
fn a_per_run_server_ends_with_its_run() {
    let world = world_with(&["stubborn"], json!({"instance": "per-run"}));
    let (mut host, _) = holding(&world, 2);
    let [one, other] = &live_servers(&mut host)[..] else { panic!("not two servers") };
    let processes = processes(one);
    host.cancel(&one["holders"][0]);
    processes.assert_gone();
    assert_eq!(live_servers(&mut host), std::slice::from_ref(other));
}

#[test]
fn an_idle_server_stops_and_starts_again() {
    let world = world_with(&["stubborn"], json!({"timeouts": {"idle": "1ms"}}));
    let (mut host, runs) = holding(&world, 1);
    let processes = processes(&live_servers(&mut host)[0]);
    host.cancel(&runs[0]);
    processes.assert_ending();
    spawn(&mut host, "go");
    host.events_of(2, "text/delta");
    assert_eq!(world.log("s"), ["start", "echo", "start", "echo"]);
}

#[test]
fn a_wrapped_server_that_ignores_everything_dies_with_the_supervisor() {
    let world = world_with(&[], json!({}));
    let inner = world.server("s", &["stubborn"]);
    let mut args = vec![json!("-c"), json!("trap '' TERM; python3 \"$@\"; true"), json!("wrapper")];
    args.extend_from_slice(list(&inner["args"]));
    world.servers(json!({"s": {"command": "sh", "args": args}}));
    let (mut host, _) = holding(&world, 1);
    let processes = processes(&live_servers(&mut host)[0]);
    assert_eq!(processes.named("python3").len(), 1);
    host.process.kill();
    processes.assert_ending();
}

#[test]
fn progress_and_cancellation_reach_only_the_caller() {
    let world = world_with(&[], json!({}));
    let hanging = |name| (name, vec![call("mcp__s__hang", json!({"message": name})), echo()]);
    world.script([hanging("one"), hanging("two"), ("", vec![of_s("echo"), echo()])]);
    let mut host = world.host();
    let (one, two) = (spawn(&mut host, "one"), spawn(&mut host, "two"));
    assert_eq!(host.event_of(&one, "tool/progress")["message"], "one");
    assert_eq!(host.event_of(&two, "tool/progress")["message"], "two");
    host.cancel(&one);
    let third = spawn(&mut host, "go");
    host.wait(&third);
    assert_eq!(world.log("s"), ["start", "hang", "hang", "cancelled", "echo"]);
    assert_eq!(host.events.iter().filter(|it| it["type"] == "tool/progress").count(), 2);

    signal(live_servers(&mut host)[0]["pid"].as_u64().unwrap() as u32, Signal::SIGKILL);
    assert_has(&answer(&mut host, &two), "it was killed by signal 9");
}

#[test]
fn a_crash_fails_the_calls_in_flight_and_replays_none() {
    let world = world_with(&["stubborn"], json!({}));
    world.turns([together([of_s("hang"), of_s("crash")]), of_s("crash"), of_s("echo"), echo()]);
    let events = world.brood(&["run", "--events", "--role", "user", "go"]).exits(0).json_lines();
    let ended: Vec<_> = events.iter().filter(|it| it["type"] == "tool/ended").collect();
    for failed in &ended[..3] {
        assert_has(
            text(&failed["preview"]),
            "exited with code 1; its stderr ends: fatal: bad token",
        );
    }
    assert_eq!(ended[3]["isError"], false);
    assert_eq!(world.log("s"), ["start", "hang", "crash", "start", "crash", "start", "echo"]);
}

#[test]
fn noise_a_huge_reply_and_silence_harm_only_their_own_calls() {
    let world = world_with(&[], json!({}));
    let told = world.answer_to([together([of_s("noisy"), of_s("huge"), of_s("echo")])]);
    for part in ["noisy {} from", "its reply is over the limit of 16 MiB", "echo {} from"] {
        assert_has(&told, part);
    }
    world.servers(json!({"s": with(world.server("s", &[]), json!({"timeouts": {"call": "1s"}}))}));
    let told = world.answer_to([together([of_s("hang"), of_s("echo")])]);
    assert_has(&told, "it was silent for 1s");
    assert_has(&told, "echo {} from");
}

#[test]
fn a_reply_that_cannot_be_read_fails_its_call_with_the_cause() {
    let (deep, dense) = ("[".repeat(200) + &"]".repeat(200), "0,".repeat(500_000));
    let replies = [
        (r#""id": ID, "result": {"a": NaN}"#.to_owned(), "expected value"),
        (r#""id": ID, "result": {"a": "Latin-1 é"}"#.to_owned(), "invalid unicode"),
        (r#""id": ID, "error": "no such row""#.to_owned(), r#"its error is "no such row""#),
        (format!(r#""result": {deep}, "id": ID"#), "recursion limit"),
        (format!(r#""result": [{dense}0], "id": ID"#), "it is over the limit of 500000 JSON"),
    ];
    let world = world_with(&[], json!({}));
    for (fields, cause) in replies {
        let raw = format!(r#"{{"jsonrpc": "2.0", {fields}}}"#);
        let told =
            world.answer_to([together([call("mcp__s__echo", json!({"raw": raw})), of_s("echo")])]);
        assert_has(&told, &format!("its reply cannot be read: {cause}"));
        assert_has(&told, "echo {} from");
    }
}

#[test]
fn a_server_that_cannot_start_is_a_notice_and_costs_no_other() {
    let world = World::new();
    world.servers(json!({
        "s": world.server("s", &["strict"]),
        "missing": {"command": "no-such-program"},
        "failing": {"command": "sh", "args": ["-c", "echo no licence >&2; exit 4"]},
        "mute": {"command": "sleep", "args": [600], "timeouts": {"start": "50ms"}},
    }));
    world.select(&["s", "missing", "failing", "mute"], "");
    world.turns([of_s("echo"), echo()]);
    let run = world.brood(&["run", "--role", "user", "go"]).exits(0);
    assert_has(&run.stdout, "echo {} from");
    for notice in [
        "`no-such-program` cannot be run",
        "exited with code 4; its stderr ends: no licence",
        "not ready within 50ms",
    ] {
        assert_has(&run.stderr, notice);
    }
}

#[test]
fn a_server_can_save_once_its_stdin_is_closed() {
    let world = world_with(&["saves"], json!({}));
    world.answer_to([of_s("echo")]);
    assert_eq!(world.log("s"), ["start", "echo", "saved"]);
}

#[test]
fn a_server_that_never_answers_discovery_is_ready_before_rmcp_would_give_up_on_it() {
    let world = world_with(&["mute"], json!({"timeouts": {"start": "9s"}}));
    assert_has(&world.answer_to([of_s("echo")]), "echo {}");
    assert_eq!(world.log("s"), ["start", "echo"]);
}
