//! Many delegations under random faults, and a supervisor that runs out of descriptors.

use std::collections::HashMap;
use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::script::{agent, call, hang, say, together};
use crate::harness::*;

fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

/// `BROOD_TEST_ROUNDS` asks for more rounds, each of about twelve delegations.
#[test]
fn every_run_ends_once_and_nothing_is_left_whatever_goes_wrong() {
    let rounds = std::env::var("BROOD_TEST_ROUNDS").map_or(25, |it| it.parse().unwrap());
    let world = World::new();
    world.config("[limits]\nmax_depth = 2\nmax_running = 5");
    world.script([
        ("top", vec![together(["look", "fail", "quick"].map(agent)), hang("Waiting")]),
        ("look", vec![call("ls", json!({})), say("Done.")]),
        ("fail", vec![json!({"text": "Half", "fail": "The provider failed"})]),
        ("quick", vec![say("Done.")]),
    ]);
    let (mut host, mut random) = (world.host(), fastrand::Rng::with_seed(11));
    host.run("quick");
    host.call("run/list", json!({}));
    let (pid, before) = (host.process.pid(), descriptors(host.process.pid()));

    for _ in 0..rounds {
        let mut owner = Connection::to(&host.socket);
        owner.open(&world.project, json!({}));
        let tops = [(); 3].map(|()| owner.spawn("top"));
        for _ in 0..3 {
            let live = owner.live_runs();
            let Some(victim) = random.choice(&live) else { break };
            match victim["pid"].as_i64().filter(|_| random.bool()) {
                Some(pid) => _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL),
                None => _ = owner.send("run/cancel", json!({"runId": victim["runId"]})),
            }
        }
        host.events.clear();
        host.call("events/subscribe", json!({"sessionId": owner.session}));
        drop(owner);

        tops.iter().for_each(|top| _ = host.event_of(top, "run/ended"));
        let mut open = HashMap::<&str, i32>::new();
        for event in &host.events {
            let change =
                i32::from(event["type"] == "run/created") - i32::from(event["type"] == "run/ended");
            *open.entry(text(&event["runId"])).or_default() += change;
        }
        assert!(open.values().all(|&count| count == 0), "{open:?}");
        assert_eq!(Processes::from(pid).named("brood-keeper"), [] as [u32; 0]);
    }
    host.run("quick");
    assert_eq!(host.live_runs(), [] as [Value; 0]);
    // The last owner's connection may not have been closed yet.
    assert!(descriptors(pid) <= before + 1);
}

#[test]
fn without_descriptors_runs_fail_clearly_and_status_still_answers() {
    let world = World::new();
    world.script([("stay", vec![hang("Busy")]), ("", vec![say("Done.")])]);
    let mut host = world.host();
    host.run("warm");
    let (pid, most) = (host.process.pid(), descriptors(host.process.pid()) as u64 + 12);
    let limit = rustix::process::Rlimit { current: Some(most), maximum: Some(most) };
    rustix::process::prlimit(
        rustix::process::Pid::from_raw(pid as i32),
        rustix::process::Resource::Nofile,
        limit,
    )
    .unwrap();

    let mut staying = Vec::new();
    let failure = loop {
        let run = host.spawn("stay");
        let mut event = host.events_where(1, |it| {
            it["runId"] == run && (it["type"] == "text/delta" || it["type"] == "run/ended")
        });
        match event[0]["result"].take() {
            Value::Null => staying.push(run),
            result => break result,
        }
    };
    assert_has(text(&failure["error"]["message"]), "Too many open files");
    assert_eq!(
        host.live_runs().iter().filter(|it| it["state"] == "running").count(),
        staying.len()
    );
    staying.iter().for_each(|run| _ = host.cancel(run));
    assert_eq!(host.run("again")["text"], "Done.");
}
