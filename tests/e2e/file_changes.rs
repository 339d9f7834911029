//! No run's change to a file undoes another's.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use nix::sys::signal::Signal;

use crate::harness::script::*;
use crate::harness::*;

fn read(path: &str) -> Value {
    call("read", json!({ "path": path }))
}

fn write(path: &str, content: &str) -> Value {
    call("write", json!({ "path": path, "content": content }))
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    call("edit", json!({ "path": path, "old_text": old, "new_text": new }))
}

/// Whether each `write` of a run was made. The others must have been refused as stale.
fn writes_made(world: &World, run: &Value) -> Vec<bool> {
    let writes = world.transcript(run).into_iter().filter(|entry| entry["tool"] == "write");
    let was_made = |entry: Value| {
        let told = text(&entry["content"][0]["text"]);
        assert!(told.starts_with("Wrote") || told.contains("Read it again"), "{told}");
        told.starts_with("Wrote")
    };
    writes.map(was_made).collect()
}

#[test]
fn several_supervisors_lose_no_edit_of_one_file() {
    let (world, writers) = (World::new(), ["first", "second", "third", "fourth"]);
    let line = |word, writer, number| format!("{word} {writer} {number};\n");
    let file = |word| -> String {
        writers.iter().flat_map(|it| (0..50).map(move |number| line(word, *it, number))).collect()
    };
    world.write("file", file("todo"));
    let (arrived, go) = (world.gate("arrived"), world.gate("go"));
    world.script(writers.map(|it| {
        let edits = (0..50).map(|n| edit("file", &line("todo", it, n), &line("done", it, n)));
        (it, vec![bash("echo > arrived; head -c1 go"), together(edits), echo()])
    }));
    let runs = writers.map(|writer| world.start(&["run", writer]));
    writers.iter().for_each(|_| arrived.wait());
    writers.iter().for_each(|_| go.open());
    for run in runs {
        assert_eq!(run.finish().exits(0).stdout.matches("Replaced 1 match").count(), 50);
    }
    assert_eq!(world.read("file").unwrap(), file("done"));
}

#[test]
fn write_refuses_what_changed_since_the_run_saw_it_or_began() {
    let world = World::new();
    let files = ["read", "unread", "made", "untouched"];
    for name in ["read", "unread", "untouched"] {
        world.write(name, "old");
    }
    let (arrived, go) = (world.gate("arrived"), world.gate("go"));
    world.turns([
        read("read"),
        bash("echo > arrived; read < go"),
        together(files.map(|name| write(name, "the run's"))),
        together([read("made"), write("made", "written before the read's result came")]),
        write("made", "both"),
        say("Done."),
    ]);
    let running = world.start(&["run", "--json", "go"]);
    arrived.wait();
    for name in &files[..3] {
        world.write(name, "new");
    }
    go.open();
    let run = running.finish().json()["runId"].take();
    assert_eq!(writes_made(&world, &run), [false, false, false, true, false, true]);
    assert_eq!(files.map(|name| world.read(name).unwrap()), ["new", "new", "both", "the run's"]);
}

#[test]
fn what_the_runs_own_shell_wrote_needs_a_read_unless_nothing_would_be_lost() {
    let world = World::new();
    let shell = bash("echo a | tee made same removed $TMPDIR/note; touch empty; rm removed");
    let writes =
        [("made", "b"), ("same", "a\n"), ("removed", "b"), ("$TMPDIR/note", "b"), ("empty", "b")];
    world.turns([
        shell,
        together(writes.map(|(path, content)| write(path, content))),
        say("Done."),
    ]);
    assert_eq!(writes_made(&world, &world.run(&["go"])["runId"]), [false, true, true, true, true]);
}

#[test]
fn a_resumed_run_remembers_what_it_saw() {
    let world = World::new();
    let files = ["own", "own-changed", "read-changed", "unread-changed", "untouched"];
    for name in &files[2..] {
        world.write(name, "old");
    }
    world.turns([
        together([write("own", "first"), write("own-changed", "first"), read("read-changed")]),
        say("Done."),
        together(files.map(|name| write(name, "second"))),
        say("Done."),
    ]);
    let run = world.run(&["go"])["runId"].take();
    world.transcript(&run);
    for name in &files[1..4] {
        world.write(name, "the user's");
    }
    world.brood(&["resume", text(&run), "again"]).exits(0);
    assert_eq!(writes_made(&world, &run)[2..], [true, false, false, false, true]);
}

#[test]
fn a_restarted_run_remembers_what_it_saw() {
    let world = World::new();
    world.role("tough", "restart: 1");
    let arrived = world.gate("arrived");
    world.turns([
        together([write("own", "first"), write("changed", "first")]),
        bash("echo > arrived; sleep 100"),
        together([write("own", "second"), write("changed", "second")]),
        say("Done."),
    ]);
    let running = world.start(&["run", "--json", "--role", "tough", "go"]);
    arrived.wait();
    world.write("changed", "the user's");
    signal(Processes::from(running.pid()).named("brood-child")[0], Signal::SIGKILL);
    let run = running.finish().json()["runId"].take();
    assert_eq!(writes_made(&world, &run), [true, true, true, false]);
}

#[test]
fn a_new_worktrees_files_can_be_written_unread() {
    let world = World::new();
    let init =
        "git init -q; echo a > file; git add .; git -c user.name=a -c user.email=a@b commit -qm a";
    assert!(world.program("sh").args(["-ec", init]).status().unwrap().success());
    world.turns([write("file", "b"), say("Done.")]);
    assert_eq!(writes_made(&world, &world.run(&["--worktree", "go"])["runId"]), [true]);
}

#[test]
fn a_file_that_cannot_be_made_anew_keeps_its_owner_and_mode() {
    let world = World::new();
    let mode = |path: &str, mode| {
        fs::set_permissions(world.project.join(path), fs::Permissions::from_mode(mode)).unwrap();
    };
    let paths = ["shared", "closed/file", "read-only"];
    let files = paths.map(|path| world.write(path, "old"));
    mode("shared", 0o666);
    mode("closed", 0o555);
    mode("read-only", 0o444);
    // Only root can give a file away, and a run has none of root's powers.
    if nix::unistd::geteuid().is_root() {
        chown(&files[0], Some(12345), Some(12345)).unwrap();
    }
    let attributes = || {
        files.each_ref().map(|it| it.metadata().map(|it| (it.uid(), it.gid(), it.mode())).unwrap())
    };
    let before = attributes();
    world.turns([together(paths.map(|path| edit(path, "old", "new"))), echo()]);
    assert_has(text(&world.run(&["go"])["text"]), "Cannot edit read-only: Permission denied");
    assert_eq!(paths.map(|path| world.read(path).unwrap()), ["new", "new", "old"]);
    assert_eq!(attributes(), before);
    mode("closed", 0o755);
}

#[test]
fn a_change_that_cannot_be_written_leaves_the_file_whole() {
    let world = World::new();
    let files = ["plain", "linked", "closed/file"].map(|name| world.write(name, "old"));
    // No draft can be made there, so the file itself is half written, and then put back.
    let closed = world.project.join("closed");
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o555)).unwrap();
    fs::hard_link(&files[1], world.project.join("twin")).unwrap();
    let (arrived, go) = (world.gate("arrived"), world.gate("go"));
    let long = "x".repeat(10_000);
    let changes = together([
        write("plain", &long),
        edit("linked", "old", &long),
        write("closed/file", &long),
    ]);
    world.turns([bash("echo > arrived; read < go"), changes, echo()]);
    // A limit on the size of files stands for a full disk.
    let mut command = world.program("sh");
    command.args([
        "-c",
        "trap '' XFSZ; exec \"$0\" run go </dev/null",
        env!("CARGO_BIN_EXE_brood"),
    ]);
    let running = Running::start(command);
    arrived.wait();
    let child = Processes::from(running.pid()).named("brood-child")[0].to_string();
    assert!(
        world.program("prlimit").args(["--fsize=100", "--pid", &child]).status().unwrap().success()
    );
    go.open();
    assert_eq!(running.finish().exits(0).stdout.matches("File too large").count(), 3);
    assert_eq!(files.map(|file| world.read(file).unwrap()), ["old"; 3]);
    assert_eq!(fs::read_dir(&world.project).unwrap().count(), 6, "a draft is left");
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn write_refuses_a_file_that_came_with_a_renamed_directory() {
    let world = World::new();
    world.write("other/file", "theirs");
    world.write("stays/file", "old");
    world.turns([
        bash("mv other moved; touch stays/new"),
        together([write("moved/file", "mine"), write("stays/file", "mine")]),
        say("Done."),
    ]);
    assert_eq!(writes_made(&world, &world.run(&["go"])["runId"]), [false, true]);
}
