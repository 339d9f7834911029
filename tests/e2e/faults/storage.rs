//! A database that is locked, removed, or holds rows that cannot be read or written.

use nix::sys::signal::Signal;

use crate::harness::script::{bash, hang, say};
use crate::harness::*;

fn database(world: &World) -> rusqlite::Connection {
    let database = rusqlite::Connection::open(world.global.join("state/brood.db")).unwrap();
    database.busy_timeout(PATIENCE).unwrap();
    database
}

fn statuses(world: &World) -> Vec<Value> {
    let runs = world.brood(&["runs", "--json"]).exits(0).json();
    list(&runs["runs"]).iter().map(|run| run["status"].clone()).collect()
}

#[test]
fn a_held_lock_delays_a_run_and_never_a_cancel() {
    let world = World::new();
    let gate = world.gate("gate");
    world.script([
        ("work", vec![bash("read < gate"), bash("touch worked"), say("Done.")]),
        ("stay", vec![hang("Busy")]),
    ]);
    let mut host = world.host();
    let (working, staying) = (host.spawn("work"), host.spawn("stay"));
    host.event_of(&staying, "text/delta");
    host.call("run/list", json!({}));

    let holder = database(&world);
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    gate.open();
    assert_eq!(host.cancel(&staying)["status"], "cancelled");
    let status = host.call("status", json!({}));
    assert_has(text(&named(&status["children"], "Store")["detail"]), "locked by another process");
    assert_eq!(world.read("worked"), None);

    holder.execute_batch("ROLLBACK").unwrap();
    assert_eq!(host.wait(&working)["text"], "Done.");
    assert_eq!(statuses(&world), ["cancelled", "completed"]);
}

#[test]
fn a_signal_ends_a_supervisor_that_is_locked_out() {
    let world = World::new();
    world.turns([hang("Busy"), say("Done.")]);
    let mut running = world.start(&["run", "--events", "go"]);
    let run = running.event("text/delta")["runId"].take();
    let holder = database(&world);
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    signal(running.pid(), Signal::SIGTERM);
    running.finish().exits(130);
    // Reading needs no lock.
    assert_eq!(statuses(&world).len(), 1);

    drop(holder);
    assert_eq!(statuses(&world), ["interrupted"]);
    world.turns([say("Done.")]);
    world.brood(&["resume", text(&run)]).exits(0);
}

#[test]
fn a_run_that_outlives_the_state_directory_is_stored_whole() {
    let world = World::new();
    let gate = world.gate("gate");
    world.script([
        ("work", vec![bash("echo > gate; read < go"), say("Done."), say("Again.")]),
        ("", vec![say("Done.")]),
    ]);
    let go = world.gate("go");
    world.run(&["old"]);
    let mut host = world.host();
    let run = host.spawn("work");
    gate.wait();
    std::fs::remove_dir_all(world.global.join("state")).unwrap();
    world.run(&["elsewhere"]);
    assert_eq!(host.run("new")["status"], "completed");
    assert_eq!(statuses(&world), [json!("completed"), Value::Null, json!("completed")]);

    go.open();
    assert_eq!(host.wait(&run)["status"], "completed");
    drop(host);
    assert_eq!(texts_of(&world.transcript(&run), "user"), ["work"]);
    assert_eq!(world.brood(&["resume", "--json", text(&run), "more"]).json()["text"], "Again.");
}

#[test]
fn a_write_that_fails_costs_only_its_own_run() {
    let world = World::new();
    world.script([("doomed", vec![say("Poison."), say("Done.")]), ("", vec![say("Done.")])]);
    let mut host = world.host();
    let trigger = "CREATE TRIGGER refuse BEFORE INSERT ON entries WHEN new.entry LIKE '%Poison%'
        BEGIN SELECT raise(ABORT, 'refused'); END";
    database(&world).execute_batch(trigger).unwrap();
    let prompts = ["fine", "doomed"].repeat(10);
    let requests =
        prompts.iter().map(|prompt| json!({"sessionId": host.session, "prompt": prompt}));
    let requests: Vec<_> = requests.collect();
    let sent: Vec<_> = requests.into_iter().map(|it| host.send("run/spawn", it)).collect();
    for (request, prompt) in sent.iter().zip(prompts) {
        let run = host.response(request)["result"]["runId"].take();
        let expected = match prompt {
            "fine" => json!({"status": "completed"}),
            _ => json!({"status": "failed", "error": {"code": "storage_failed"}}),
        };
        assert_fields(&host.wait(&run), expected);
    }
    assert!(statuses(&world).iter().all(Value::is_string));
}

#[test]
fn a_row_that_cannot_be_read_costs_only_itself() {
    let world = World::new();
    world.turns([say("Done."), say("Again.")]);
    world.write(".brood/roles/x.md", role_file(""));
    world.brood(&["trust", "--yes"]).exits(0);
    let [lost, torn, whole] = ["a", "b", "c"].map(|it| world.run(&[it])["runId"].take());
    let damage = format!(
        "UPDATE runs SET record = '{{\"state\": \"new\"}}', owner = 'dead' WHERE id = '{}';
         UPDATE entries SET entry = 'garbage' WHERE run_id = '{}' AND id = 3;
         UPDATE trust SET grants = 'garbage';",
        text(&lost),
        text(&torn),
    );
    database(&world).execute_batch(&damage).unwrap();

    let listed = world.brood(&["runs", "--json"]).exits(0);
    assert_eq!(list(&listed.json()["runs"]).len(), 2);
    assert_has(&listed.stderr, "cannot be read");
    assert_eq!(world.transcript(&torn).len(), 2);
    assert_has(&world.brood(&["resume", text(&torn), "more"]).exits(1).stderr, "entry 3");
    world.brood(&["resume", "--from", "2", text(&torn)]).exits(0);
    world.brood(&["resume", text(&whole), "more"]).exits(0);
    world.brood(&["run", "--role", "x", "go"]).exits(2);
    world.brood(&["trust", "--yes"]).exits(0);
    world.brood(&["run", "--role", "x", "go"]).exits(0);
    assert_has(&world.brood(&["prune", "--older-than", "0s"]).exits(0).stdout, "Removed 3 runs");
}
