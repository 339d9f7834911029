//! Limits that the user set bind every supervisor that shares a state directory.

use crate::harness::script::{hang, say};
use crate::harness::*;

/// Checks that a run of one supervisor waits for another's, even one that is killed.
fn assert_one_at_a_time(world: &World) {
    let (mut first, mut second) = (world.host(), world.host());
    first.spawn("stay");
    first.event("text/delta");
    let run = second.spawn("go");
    // A spawn is answered once it is stored, by when a free slot has been taken.
    assert_eq!(second.live_runs()[0]["waitingFor"], "a running slot");

    first.process.kill();
    assert_eq!(second.wait(&run)["text"], "Done.");
}

fn world() -> World {
    let world = World::new();
    world.script([("stay", vec![hang("Busy")]), ("", vec![say("Done.")])]);
    world
}

#[test]
fn the_global_max_running_binds_all_supervisors() {
    let world = world();
    world.config("[limits]\nmax_running = 1");
    assert_one_at_a_time(&world);
}

#[test]
fn a_projects_max_running_binds_all_supervisors() {
    let world = world();
    world.write(".brood/config.toml", "[limits]\nmax_running = 1");
    assert_one_at_a_time(&world);
}

#[test]
fn a_providers_max_requests_binds_all_supervisors() {
    let world = world();
    let config = world.read(world.global.join("config.toml")).unwrap();
    world.write(world.global.join("config.toml"), config + "max_requests = 1");
    let (mut first, mut second) = (world.host(), world.host());
    first.spawn("stay");
    first.event("text/delta");
    let run = second.spawn("go");
    // A run that was let through would end, and leave no row here.
    while second.live_runs()[0]["waitingFor"] != "its provider" {}

    first.process.kill();
    assert_eq!(second.wait(&run)["text"], "Done.");
}
