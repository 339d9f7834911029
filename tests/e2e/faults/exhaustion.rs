//! A supervisor that runs out of descriptors, processes or disk. `crashes.rs` has more on the disk.

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::descriptors;
use crate::confinement::machine::as_ordinary_user;
use crate::harness::script::{hang, say};
use crate::harness::*;

fn limit(pid: u32, resource: Resource, current: Option<u64>) {
    let limit = Rlimit { current, ..getrlimit(resource) };
    prlimit(Pid::from_raw(pid.cast_signed()), resource, limit).unwrap();
}

#[test]
fn without_descriptors_runs_fail_clearly_and_status_still_answers() {
    let world = World::new();
    world.script([("stay", vec![hang("Busy")]), ("", vec![say("Done.")])]);
    let mut host = world.host();
    host.run("warm");
    let pid = host.process.pid();
    limit(pid, Resource::Nofile, Some(descriptors(pid) as u64 + 12));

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

#[test]
fn without_processes_runs_fail_clearly_and_status_still_answers() {
    as_ordinary_user(|machine| {
        machine.script([("stay", vec![hang("Busy")]), ("", vec![say("Done.")])]);
        let mut host = machine.host();
        let processes = Processes::from(host.process.pid());
        let staying = host.spawn("stay");
        host.event("text/delta");
        // Threads count too.
        let allow = |most| {
            let pids = processes.where_name(|_| true);
            pids.into_iter().for_each(|pid| limit(pid, Resource::Nproc, most))
        };
        allow(Some(1));

        assert_has(text(&host.run("more")["error"]["message"]), "limit on processes");
        assert_eq!(host.live_runs().len(), 1);
        assert_eq!(host.cancel(&staying)["text"], "Busy");
        allow(getrlimit(Resource::Nproc).current);
        assert_eq!(host.run("again")["text"], "Done.");
    });
}

#[test]
fn without_disk_runs_fail_clearly_and_status_still_answers() {
    let world = World::new();
    world.script([("stay", vec![hang("Busy")]), ("", vec![say("Done.")])]);
    // With the signal ignored, a write past the limit gets an error.
    let mut shell = world.program("sh");
    let line = "trap '' XFSZ; exec \"$0\" serve --sidecar";
    shell.args(["-c", line, env!("CARGO_BIN_EXE_brood")]);
    let mut sidecar = Running::start(shell);
    let mut host = Connection::to(text(&sidecar.json_line()["socket"]).as_ref());
    host.open(&world.project, json!({}));
    let staying = host.spawn("stay");
    host.event("text/delta");
    host.call("run/list", json!({}));
    limit(sidecar.pid(), Resource::Fsize, Some(0));

    let refusal = host.session_refused("run/spawn", json!({"prompt": "more"}), "storage_failed");
    assert_has(&refusal, "brood.db");
    assert_fields(&host.live_runs()[0], json!({"runId": staying, "state": "running"}));
    assert_has(&world.brood(&["status"]).exits(0).stdout, text(&staying));
    let result = host.cancel(&staying);
    assert_eq!(result["text"], "Busy");
    assert_eq!(host.wait(&staying), result);
    limit(sidecar.pid(), Resource::Fsize, None);
    assert_eq!(host.run("again")["text"], "Done.");

    // What could not be written then is stored now.
    host.call("run/list", json!({}));
    let stored = world.brood(&["runs", "--json"]).json();
    assert_eq!(list(&stored["runs"]).last(), Some(&result));
    assert_eq!(host.transcript(&staying).last().unwrap()["type"], "assistant");
    world.turns([say("Resumed."), say("Resumed.")]);
    host.session_call("run/resume", json!({"runId": staying, "prompt": "go on"}));
    assert_eq!(host.wait(&staying)["text"], "Resumed.");
}
