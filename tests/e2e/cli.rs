//! The commands, as a person or a script uses them.

use std::io::Write;
use std::process::Stdio;

use crate::harness::script::{agent, call, echo, hang, say};
use crate::harness::*;

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let world = World::new();
    world.write("plum.txt", "");
    world.turns([call("ls", json!({})), say("{{prompt}}: {{results}}")]);
    let mut running = world.start(&["run", "-"]);
    running.stdin.as_mut().unwrap().write_all("\u{feff}From stdin".as_bytes()).unwrap();
    let finished = running.finish().exits(0);
    assert_eq!(finished.stdout, "From stdin: plum.txt\n");
    assert_has(&finished.stderr, "ls {}");
    assert_has(&finished.stderr, "completed in");
}

/// Runs a command with `input` on its stdin.
fn piping(world: &World, args: &[&str], input: &[u8]) -> Finished {
    let mut running = Running::with_stdin(world.command(args), Stdio::piped());
    // A command that refuses its input does not read the rest.
    running.stdin.as_mut().unwrap().write_all(input).ok();
    running.finish()
}

#[test]
fn piped_input_follows_the_prompt() {
    let world = World::new();
    world.turns([say("One."), say("Two."), say("Three."), say("Four.")]);
    let run = piping(&world, &["run", "--json", "Review"], b"+ a\r\n").json()["runId"].take();
    piping(&world, &["resume", text(&run), "And"], b"+ b\n").exits(0);
    piping(&world, &["resume", text(&run)], b"+ c\xe9\n").exits(0);
    piping(&world, &["resume", text(&run), "Alone"], b"\n").exits(0);
    let prompts = texts_of(&world.transcript(&run), "user");
    assert_eq!(prompts, ["Review\n\n+ a\r\n", "And\n\n+ b\n", "+ c\u{fffd}\n", "Alone"]);
}

#[test]
fn piped_input_that_is_too_large_or_not_text_starts_no_run() {
    let world = World::new();
    let large = vec![b'a'; 33 << 20];
    for (input, reason) in [(&large[..], "limit of 32 MiB"), (b"a\0b", "not UTF-8 text")] {
        assert_has(&piping(&world, &["run", "Review"], input).exits(2).stderr, reason);
    }
}

#[test]
fn a_stdin_that_stays_silent_is_given_up() {
    let world = World::new();
    world.turns([say("{{prompt}}\n")]);
    let mut running = Running::with_stdin(world.command(&["run", "Review"]), Stdio::piped());
    assert_eq!(running.line(), "Review\n");
    assert_has(&running.finish().exits(0).stderr, "</dev/null");
}

#[test]
fn a_slow_command_that_is_piped_in_is_waited_for() {
    let world = World::new();
    world.turns([say("{{prompt}}")]);
    // The producer speaks only once brood has said that it waits.
    let pipeline = "mkfifo told; (read -r < told; echo late) | \"$0\" run Review 2> >(tee -p told)";
    let mut shell = world.program("bash");
    let output = shell.args(["-c", pipeline, env!("CARGO_BIN_EXE_brood")]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), "Review\n\nlate");
}

#[test]
fn events_are_lines_of_json_with_the_result_last() {
    let world = World::new();
    world.turns([call("ls", json!({})), say("Done.")]);
    let mut lines = world.brood(&["run", "--events", "go"]).exits(0).json_lines();
    let result = lines.pop().unwrap();
    assert_eq!(lines.last().unwrap()["result"], result);
    let kinds: Vec<_> =
        lines.iter().map(|event| text(event.get("state").unwrap_or(&event["type"]))).collect();
    let expected = "run/created starting running usage tool/started tool/ended text/delta usage stopping run/ended";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn bad_usage_and_config_exit_with_2_and_store_nothing() {
    let world = World::new();
    let refused =
        |args: &[&str], advice: &str| assert_has(&world.brood(args).exits(2).stderr, advice);
    refused(&["run", "--role", "wizard", "go"], "explore");
    refused(&["run", "--model", "nowhere/m", "go"], "nowhere");
    refused(&["run", "--max-depth", "6", "go"], "use a depth from 0 to 5");
    refused(&["run", "--attach", "missing.png", "go"], "cannot attach missing.png");
    refused(&["run", ""], "the prompt is empty");
    refused(&["logs", "run_none"], "there is no run run_none");
    refused(&["cancel", "run_none"], "there is no run run_none");
    world.config("[limits]\nmax_depth = 6");
    refused(
        &["run", "go"],
        "config.toml:3: `limits.max_depth`: 6 is out of range; use a depth from 0 to 5",
    );
    world.config("[limits]\nmax_dept = 2");
    refused(&["run", "go"], "`max_depth`");
    assert_eq!(world.brood(&["runs", "--json"]).json()["runs"], json!([]));
}

#[test]
fn status_and_cancel_reach_a_run_in_another_process() {
    let world = World::new();
    world.script([("top", vec![agent("leaf"), echo()]), ("leaf", vec![hang("Half done")])]);
    let mut running = world.start(&["run", "--events", "--max-depth", "2", "top"]);
    let leaf = running.event("text/delta")["runId"].take();

    let status = world.brood(&["status", "--json"]).json();
    let [top_node, leaf_node] = runs_in(&status["supervisors"][0])[..] else { panic!("{status}") };
    assert_fields(
        top_node,
        json!({"state": "running", "waitingFor": "a child", "model": "test/model"}),
    );
    assert_fields(
        leaf_node,
        json!({"runId": leaf, "role": "general-purpose", "waitingFor": "its model"}),
    );
    assert!(leaf_node["memoryBytes"].as_u64().unwrap() > 0 && leaf_node["pid"] != top_node["pid"]);
    let drawn = world.brood(&["status"]).stdout;
    for part in [
        "├─ Store",
        "├─ Launcher",
        "└─ Session",
        &format!("      └─ {}", text(&leaf)),
        "waiting for its model",
    ] {
        assert_has(&drawn, part);
    }
    assert_fields(
        &world.brood(&["runs", "--json"]).json()["runs"][0],
        json!({"runId": leaf, "state": "running"}),
    );

    assert_has(&world.brood(&["cancel", text(&leaf)]).exits(0).stdout, "is cancelled");
    let result = running.finish().exits(0).json();
    assert_has(text(&result["text"]), "it was cancelled. Its last words:\n\nHalf done");
    assert_has(
        &world.brood(&["cancel", text(&result["runId"])]).exits(0).stdout,
        "had already ended: completed",
    );
    assert_has(&world.brood(&["runs", "--limit", "1"]).stdout, "cancelled");
}

#[test]
fn control_characters_reach_no_terminal_output() {
    let world = World::new();
    let trick = "\u{1b}[2J\r\u{202e}\u{9b}";
    world.turns([call(trick, json!(trick)), say(trick)]);
    let run = world.brood(&["run", "--json", trick]);
    let logs = world.brood(&["logs", text(&run.json()["runId"])]).stdout;
    assert_has(&logs, "#5 assistant\n    \\u{1b}[2J\\r\\u{202e}\\u{9b}");
    for shown in [run.stderr, logs, world.brood(&["runs"]).stdout] {
        assert!(!shown.contains(['\u{1b}', '\r', '\u{202e}', '\u{9b}']), "{shown:?}");
    }
}

#[test]
fn the_demo_needs_no_config_and_shows_what_is_really_there() {
    let world = World::new();
    world.write(world.global.join("config.toml"), "not even TOML");
    world.write("README.md", "# Orchard\n");
    world.write("src/tree.rs", "// TODO: prune\n");
    let demo = world.brood(&["demo"]).exits(0);
    for part in ["scripted", "# Orchard", "src/tree.rs:1:", "// TODO: prune", "--model"] {
        assert_has(&demo.stdout, part);
    }
    let count = |status| demo.stderr.matches(status).count();
    assert_eq!((count(" completed in "), count(" cancelled in ")), (7, 2));
    assert_eq!(world.brood(&["runs", "--json"]).json()["runs"], json!([]));
}

#[test]
fn every_command_has_an_example_and_completions() {
    let world = World::new();
    let completions = world.brood(&["completions", "bash"]).exits(0).stdout;
    let mut commands = vec![Vec::new()];
    while let Some(command) = commands.pop() {
        let words: Vec<&str> = command.iter().map(String::as_str).chain(["--help"]).collect();
        let help = world.brood(&words).exits(0).stdout;
        assert_has(
            &help,
            &format!("\n  {}", if command == ["completions"] { "source" } else { "brood" }),
        );
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        for name in
            listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help")
        {
            assert_has(&completions, name);
            commands.push([&command[..], &[name.to_owned()]].concat());
        }
    }
}

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let world = World::new();
    let gate = world.gate("gate");
    world.turns([script::bash("read < gate"), say("Done.")]);
    let mut command = world.program("nohup");
    command.args([env!("CARGO_BIN_EXE_brood"), "run", "--events", "go"]);
    let mut running = Running::start(command);
    running.event("tool/started");
    signal(running.pid(), nix::sys::signal::Signal::SIGHUP);
    gate.open();
    running.finish().exits(0);
}

#[test]
fn a_prompt_that_cannot_be_read_is_an_error_in_json_too() {
    let world = World::new();
    let run = world.run(&["go"])["runId"].take();
    for args in [&["run", "--json", "-"][..], &["resume", "--events", text(&run), "-"]] {
        let mut running = world.start(args);
        running.stdin.as_mut().unwrap().write_all(b"caf\xe9").unwrap();
        assert_has(text(&running.finish().exits(2).json()["error"]["message"]), "not UTF-8");
    }
}
