//! Whatever dies, and whenever, nothing that was acknowledged is lost.

use std::collections::HashSet;
use std::fs;

use nix::sys::signal::Signal;

use crate::harness::script::{agent, bash, call, hang, say, together};
use crate::harness::*;

#[test]
fn a_role_may_restart_a_crashed_process_so_many_times() {
    let world = World::new();
    let gate = world.gate("gate");
    world.role("sturdy", "restart: 2");
    world.script([
        ("recovers", vec![bash("echo ran >> log; echo > gate; sleep 600"), say("Recovered.")]),
        ("", vec![hang("Again"); 9]),
    ]);
    let mut host = world.host();
    let crash = |host: &mut Host| {
        signal(host.live_runs()[0]["pid"].as_u64().unwrap() as u32, Signal::SIGKILL)
    };

    let run = host.spawn_with(json!({"role": "sturdy", "prompt": "recovers"}));
    gate.wait();
    crash(&mut host);
    assert_eq!(host.wait(&run)["text"], "Recovered.");
    assert_has(text(&host.event("run/notice")["text"]), "killed by signal 9");
    assert_eq!(world.read("log").unwrap(), "ran\n");

    let run = host.spawn_with(json!({"role": "sturdy", "prompt": "go"}));
    for life in 1..=3 {
        host.events_where(life, |event| event["text"] == "Again");
        crash(&mut host);
    }
    assert_eq!(host.wait(&run)["error"]["code"], "child_failed");
}

#[test]
fn the_next_command_stops_what_outlived_its_keeper() {
    let world = World::new();
    let gate = world.gate("gate");
    world.turns([bash("(trap '' TERM; setsid env -i /bin/sh -c 'echo > gate; exec /bin/sleep 600' >/dev/null 2>&1 &); sleep 600")]);
    let running = world.start(&["run", "--no-sandbox", "go"]);
    gate.wait();
    let processes = Processes::from(running.pid());
    let broods = processes.where_name(|name| name.starts_with("brood"));
    // Stopped first, so that none can clean up after another.
    for stop in [Signal::SIGSTOP, Signal::SIGKILL] {
        broods.iter().for_each(|&pid| {
            nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), stop).ok();
        });
    }
    running.wait_alone();
    assert!(!processes.where_name(|name| matches!(name, "sh" | "sleep")).is_empty());

    assert_eq!(world.brood(&["runs", "--json"]).json()["runs"][0]["status"], "interrupted");
    processes.assert_gone();
}

/// `BROOD_TEST_KILLS` asks for more rounds.
#[test]
fn a_supervisor_killed_at_any_point_loses_nothing_and_repeats_nothing() {
    let rounds = std::env::var("BROOD_TEST_KILLS").map_or(12, |it| it.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..rounds {
        let world = World::new();
        world.config("[limits]\nmax_depth = 3\nmax_running = 3");
        let step = |name: &str, number: u8| bash(&format!("echo $TMPDIR {name} {number} >> log"));
        world.script([
            (
                "top",
                vec![
                    step("top", 1),
                    together([agent("middle"), agent("middle")]),
                    step("top", 2),
                    say("Done."),
                    say("Done."),
                ],
            ),
            (
                "middle",
                vec![
                    together([agent("leaf"), agent("leaf"), step("middle", 1)]),
                    say("Done."),
                    say("Done."),
                ],
            ),
            ("leaf", vec![step("leaf", 1), step("leaf", 2), say("Done."), say("Done.")]),
        ]);
        let mut first = world.host();
        first.spawn("top");
        let seen = first.events_where(random.usize(1..=90), |event| event["type"] != "text/delta");
        let session = first.session.clone();
        first.process.kill();

        let mut second = world.host_with(&[], json!({"sessionId": session}));
        assert_eq!(second.events_where(seen.len(), |_| true), seen);
        for event in seen.iter().filter(|event| event["type"] == "run/ended") {
            assert_eq!(second.wait(&event["runId"]), event["result"]);
        }
        for run in list(&second.session_call("run/list", json!({}))["runs"])
            .iter()
            .filter(|run| run["status"] != "completed")
        {
            assert_eq!(run["status"], "interrupted");
            second.session_call("run/resume", json!({"runId": run["runId"]}));
            assert_eq!(second.wait(&run["runId"])["status"], "completed");
        }
        let log = world.read("log").unwrap();
        assert_eq!(log.lines().collect::<HashSet<_>>().len(), log.lines().count(), "{log}");
    }
}

#[test]
fn a_full_disk_fails_a_run_clearly_and_corrupts_nothing() {
    let world = World::new();
    world.script([("long", vec![say(&"plums ".repeat(400_000))]), ("", vec![say("Done.")])]);
    let earlier = world.run(&["go"]);
    // No file may grow past a megabyte, and a write that tries gets an error.
    let mut command = world.program("bash");
    command.args([
        "-c",
        "trap '' XFSZ; ulimit -f 1024; exec \"$0\" run --json long",
        env!("CARGO_BIN_EXE_brood"),
    ]);
    let result = Running::start(command).finish().exits(1).json();
    assert_fields(&result, json!({"status": "failed", "error": {"code": "storage_failed"}}));
    assert_eq!(text(&result["text"]).len(), 2_400_000);
    assert_has(text(&result["error"]["message"]), "brood.db");

    assert_eq!(world.brood(&["runs", "--json"]).json()["runs"][1], earlier);
    assert_eq!(
        world.brood(&["resume", "--json", text(&result["runId"])]).json()["status"],
        "completed"
    );
}

#[test]
fn state_that_is_unusable_or_newer_is_refused_untouched() {
    let world = World::new();
    world.write(world.global.join("state"), "a file");
    assert_has(&world.brood(&["run", "go"]).exits(1).stderr, "state");
    fs::remove_file(world.global.join("state")).unwrap();

    world.run(&["go"]);
    let database = world.global.join("state/brood.db");
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(&database).unwrap();
    assert_has(&world.brood(&["run", "go"]).exits(1).stderr, "version 99");
    assert!(fs::read(&database).unwrap() == before);
}

#[test]
fn only_prune_removes_runs_and_it_takes_whole_ended_trees() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2");
    world.script([
        ("top", vec![agent("leaf"), say("Done.")]),
        ("leaf", vec![say(&"plums ".repeat(100_000))]),
        ("", vec![hang("Busy")]),
    ]);
    let old = world.run(&["top"]);
    let size = || fs::metadata(world.global.join("state/brood.db")).unwrap().len();
    let before = size();
    let mut host = world.host();
    let live = host.spawn("busy");
    world.brood(&["prune"]).exits(2);
    assert_has(&world.brood(&["prune", "--older-than", "1d"]).stdout, "Removed 0 runs");
    assert_has(&world.brood(&["prune", text(&live)]).stdout, "Kept");
    assert_has(&world.brood(&["prune", "--older-than", "0s"]).stdout, "Removed 2 runs");
    host.refused("events/subscribe", json!({"sessionId": old["sessionId"]}), "unknown_session");
    assert_eq!(list(&host.call("run/list", json!({}))["runs"]).len(), 1);
    drop(host);
    assert!(size() < before / 4);
}

#[test]
fn a_crash_keeps_each_of_many_open_requests_and_ends_the_run_at_its_last_event() {
    let world = World::new();
    world.config("[approvals]\nls = 'ask'");
    world.turns([together(vec![call("ls", json!({})); 40])]);
    let mut host = world.host();
    let run = host.spawn("go");
    let asked = host.events_of(40, "approval/requested");
    for request in &asked[..5] {
        host.call(
            "approval/decide",
            json!({"approvalId": request["approvalId"], "decision": "deny"}),
        );
    }
    let last = host.events_of(5, "tool/ended").pop().unwrap();
    let Host { process, .. } = host;
    process.kill();

    let result = &world.brood(&["runs", "--json"]).json()["runs"][0];
    assert_fields(result, json!({"runId": run, "status": "interrupted", "endedAt": last["at"]}));
    let open: HashSet<_> = asked[5..].iter().map(|it| &it["approval"]["callId"]).collect();
    assert_eq!(HashSet::from_iter(list(&result["callsAwaitingApproval"])), open);
}
