//! Each actor panics in turn, in the middle of a busy tree.
#![cfg(debug_assertions)]

use nix::sys::signal::Signal;

use crate::harness::script::{bash, echo, hang, say};
use crate::harness::*;
use crate::mcp::{of_s, world_with};

/// A tree in which one run works, one waits for a slot and one for a person.
struct Busy {
    host: Host,
    world: World,
    working: Value,
    queued: Value,
    asking: Value,
}

impl Busy {
    fn new() -> Self {
        let mut world = world_with(&[], json!({}));
        world.env.push(("BROOD_TEST_PANICS", world.root.display().to_string()));
        world.config("[limits]\nmax_running = 1\n[approvals]\nbash = 'ask'");
        world.select(&["s"], "disallowed_tools: mcp__s__write");
        world.script([
            ("ask", vec![bash("touch allowed"), echo()]),
            ("work", vec![of_s("echo"), hang("Busy")]),
            ("use", vec![of_s("write"), of_s("echo"), echo()]),
            ("", vec![say("Done.")]),
        ]);
        let mut host = world.host_with(&[], json!({"detached": true}));
        let asking = host.spawn("ask");
        host.event("approval/requested");
        let working = host.spawn_with(json!({"role": "user", "prompt": "work"}));
        host.event_of(&working, "text/delta");
        let queued = host.spawn("queue");
        host.call("run/list", json!({}));
        Self { host, world, working, queued, asking }
    }

    /// Returns once that actor has panicked.
    fn panic(&mut self, actor: &str) {
        let order = self.world.write(self.world.root.join(actor), "");
        self.world.brood(&["status"]);
        assert!(!order.exists(), "no actor is named {actor}");
    }

    /// Checks that new runs work, within their authority, and that nothing is left at the end.
    fn assert_recovered(self) {
        let Self { host, world, .. } = self;
        let mut newcomer = Connection::to(&host.socket);
        newcomer.open(&world.project, json!({}));
        let run = newcomer.spawn_with(json!({"role": "user", "prompt": "use"}));
        assert_has(text(&newcomer.wait(&run)["text"]), "echo {} from");
        assert!(!world.log("s").contains(&"write".into()));
        assert_eq!(world.read("allowed"), None);
        assert_has(&host.process.finish().exits(0).stderr, "as a test asked");
    }
}

#[test]
fn a_service_that_panics_is_restarted_and_no_run_notices() {
    let services = ["Launcher", "Store", "Admission", "ModelGateway", "Listener"];
    let below = ["CapabilityBroker", "McpServer", "Connection"];
    for actor in services.into_iter().chain(below) {
        let mut busy = Busy::new();
        busy.panic(actor);
        let mut host = Connection::to(&busy.host.socket);
        let states: Vec<_> = host.live_runs().iter().map(|run| run["state"].clone()).collect();
        assert_eq!(states, ["running", "running", "queued"], "{actor}");

        let pending = host.call("approval/list", json!({}))["approvals"][0]["approvalId"].take();
        host.call("approval/decide", json!({"approvalId": pending, "decision": "deny"}));
        assert_eq!(host.cancel(&busy.working)["status"], "cancelled", "{actor}");
        assert_eq!(host.wait(&busy.queued)["text"], "Done.", "{actor}");
        assert_eq!(host.wait(&busy.asking)["status"], "completed", "{actor}");
        busy.assert_recovered();
    }
}

#[test]
fn a_run_or_session_that_panics_still_ends_each_run_once() {
    for (actor, cancelled) in [("Run", 2), ("Session", 0)] {
        let mut busy = Busy::new();
        let children = Processes::from(busy.host.process.pid());
        busy.panic(actor);
        let runs = [&busy.asking, &busy.working, &busy.queued];
        let results = runs.map(|run| busy.host.connection.cancel(run));
        let failed = results.iter().filter(|result| result["error"]["code"] == "internal");
        assert_eq!(failed.count(), 3 - cancelled, "{results:#?}");
        assert_eq!(children.named("brood-child"), [] as [u32; 0]);
        busy.assert_recovered();
    }
}

#[test]
fn a_killed_fork_server_grants_nothing_and_costs_no_run() {
    let mut busy = Busy::new();
    busy.panic("Launcher");
    busy.host.cancel(&busy.working);
    assert_eq!(busy.host.wait(&busy.queued)["text"], "Done.");
    signal(Processes::from(busy.host.process.pid()).named("brood-forks")[0], Signal::SIGKILL);
    assert_eq!(busy.host.live_runs()[0]["waitingFor"], "approval of bash");
    busy.assert_recovered();
}

#[test]
fn a_task_that_panics_still_answers_whoever_waits_for_it() {
    let mut busy = Busy::new();
    let order = |busy: &Busy, place: &str| busy.world.write(busy.world.root.join(place), "");
    order(&busy, "status");
    assert_has(&busy.host.refused("status", json!({}), "internal"), "as a test asked");

    order(&busy, "write");
    let mut other = Connection::to(&busy.host.socket);
    other.refused("session/open", json!({"cwd": busy.world.project}), "internal");

    order(&busy, "finish");
    assert_eq!(busy.host.connection.cancel(&busy.working)["error"]["code"], "internal");
    assert_eq!(busy.host.connection.wait(&busy.queued)["text"], "Done.");
    busy.host.connection.cancel(&busy.asking);
    busy.assert_recovered();
}

#[test]
fn a_service_that_keeps_failing_stops_the_supervisor_and_its_runs() {
    let mut busy = Busy::new();
    std::fs::create_dir(busy.world.root.join("Launcher start")).unwrap();
    busy.panic("Launcher");
    // This frees the slot, so that a launch waits for the service.
    busy.host.connection.send("run/cancel", json!({"runId": busy.working}));
    Processes::from(busy.host.process.pid()).assert_ending();
    assert_has(&busy.host.process.finish().exits(1).stderr, "keeps failing");

    std::fs::remove_dir(busy.world.root.join("Launcher start")).unwrap();
    let runs = busy.world.brood(&["runs", "--json"]).json();
    assert!(list(&runs["runs"]).iter().all(|run| run["state"] == "ended"), "{runs:#}");
}
