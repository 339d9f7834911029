//! Whatever dies, and whenever, nothing that was acknowledged is lost.

use nix::sys::signal::Signal;

use crate::harness::script::{bash, hang, say};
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
