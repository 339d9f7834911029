//! Limits that the user set bind every supervisor that shares a state directory.

use crate::harness::script::{hang, say};
use crate::harness::*;

/// Checks that a run of one supervisor waits for another's, even one that is killed.
fn assert_one_at_a_time(world: &World, waiting_for: &str) {
    let (mut first, mut second) = (world.host(), world.host());
    first.spawn("stay");
    first.event("text/delta");
    let run = second.spawn("go");
    // A spawn is answered once it is stored, by when a free slot has been taken.
    assert_eq!(second.live_runs()[0]["waitingFor"], waiting_for);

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
    assert_one_at_a_time(&world, "a running slot");
}

#[test]
fn a_projects_max_running_binds_all_supervisors() {
    let world = world();
    world.write(".brood/config.toml", "[limits]\nmax_running = 1");
    assert_one_at_a_time(&world, "a running slot");
}
