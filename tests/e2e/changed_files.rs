//! A result's `changedFiles`, in a checkout that the run shares.

use crate::harness::script::*;
use crate::harness::*;

fn write(path: &str) -> Value {
    call("write", json!({ "path": path, "content": "new" }))
}

#[test]
fn it_has_what_tools_commands_and_children_changed_and_nothing_else() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2");
    for name in ["edited", "removed", "moved", "untouched"] {
        world.write(name, "old");
    }
    world.write(".gitignore", "build/");
    let failing = call("edit", json!({ "path": "untouched", "old_text": "x", "new_text": "y" }));
    let shell =
        bash("echo new > edited; rm removed; mkdir build dir; mv moved dir; touch build/out");
    let script = vec![
        write("./written"),
        write("$TMPDIR/note"),
        failing,
        shell,
        agent("leaf"),
        say("Done."),
    ];
    world.script([
        ("top", script),
        ("leaf", vec![bash("touch childs"), say("Done.")]),
        ("", vec![say("No.")]),
    ]);
    let expected = json!(["childs", "dir/moved", "edited", "moved", "removed", "written"]);
    assert_eq!(world.run(&["top"])["changedFiles"], expected);
    assert_eq!(world.run(&["idle"])["changedFiles"], json!([]));
}

#[test]
fn it_leaves_out_what_others_changed_and_survives_a_cancel() {
    let world = World::new();
    let (started, release) = (world.gate("started"), world.gate("release"));
    let command = bash("touch own; echo > started; read < release");
    world.script([
        ("slow", vec![command, hang("Busy")]),
        ("other", vec![write("siblings"), say("Done.")]),
    ]);
    let mut host = world.host();
    let run = host.spawn("slow");
    started.wait();
    assert_eq!(host.run("other")["changedFiles"], json!(["siblings"]));
    release.open();
    host.event_of(&run, "text/delta");
    let users = world.write("users", "");
    // A file's time may lag by a tick, so this saves it until that is clearly after the command.
    let now = std::time::SystemTime::now();
    while users.metadata().unwrap().modified().unwrap() <= now {
        world.write("users", "saved");
    }
    assert_eq!(host.cancel(&run)["changedFiles"], json!(["own"]));
}
