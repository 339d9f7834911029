//! A supervisor that runs out of descriptors or processes. `crashes.rs` has the full disk.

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
