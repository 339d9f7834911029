//! The built-in tools, as a model meets them.

use crate::harness::script::*;
use crate::harness::*;

/// The outputs of every call that these turns make.
fn outputs(world: &World, turns: impl IntoIterator<Item = Value>) -> Vec<Value> {
    world.turns(turns.into_iter().chain([say("Done.")]).collect::<Vec<_>>());
    let result = world.run(&["go"]);
    assert_fields(&result, json!({ "status": "completed" }));
    let entries = world.transcript(&result["runId"]);
    entries.into_iter().filter(|entry| entry["type"] == "toolResult").collect()
}

fn texts(world: &World, turns: impl IntoIterator<Item = Value>) -> Vec<String> {
    outputs(world, turns).iter().map(|output| text(&output["content"][0]["text"]).into()).collect()
}

fn read(path: &str) -> Value {
    call("read", json!({ "path": path }))
}

#[test]
fn each_tool_sees_the_calls_before_it_in_one_turn() {
    let world = World::new();
    let turn = together([
        call("write", json!({ "path": "src/a.txt", "content": "one\ntwo\n" })),
        call("edit", json!({ "path": "src/a.txt", "old_text": "two", "new_text": "three" })),
        read("src/a.txt"),
        call("grep", json!({ "pattern": "th.ee" })),
        call("find", json!({ "pattern": "*.txt" })),
        call("ls", json!({})),
        bash("cat src/a.txt; echo oops >&2; exit 3"),
    ]);
    let expected = [
        "Wrote 8 bytes to src/a.txt.",
        "Replaced 1 match in src/a.txt.\n@@ -1,2 +1,2 @@\n one\n-two\n+three",
        "1\tone\n2\tthree\n",
        "src/a.txt:2:three",
        "src/a.txt",
        "src/\n",
        "one\nthree\noops\n[The command exited with code 3.]",
    ];
    assert_eq!(texts(&world, [turn]), expected);
}

#[test]
fn parallel_calls_are_reported_in_order() {
    let world = World::new();
    world.write("slow", "line\n".repeat(300_000) + "last\n");
    let names: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    names.iter().for_each(|name| drop(world.write(name, name)));
    let slow = call("read", json!({ "path": "slow", "offset": 300_001 }));
    let seen =
        texts(&world, [together([slow].into_iter().chain(names.iter().map(|name| read(name))))]);
    assert_eq!(seen[0], "300001\tlast\n");
    assert_eq!(seen[1..], names.iter().map(|name| format!("1\t{name}\n")).collect::<Vec<_>>());
}

#[test]
fn a_bad_call_is_explained_and_the_run_goes_on() {
    let calls = [
        read("missing"),
        call("read", json!({ "file": "x" })),
        call("ls", json!("{")),
        call("fly", json!({})),
    ];
    let seen = texts(&World::new(), [together(calls)]);
    for (text, reason) in seen.iter().zip(["No such file", "`file`", "JSON", "fly"]) {
        assert_has(text, reason);
    }
}

#[test]
fn a_long_output_is_cut_and_can_be_read_from_its_file() {
    let world = World::new();
    // The script cannot know the scratch directory, so a symlink leads there.
    let middle =
        call("read", json!({ "path": "scratch/output-1.txt", "offset": 50_000, "limit": 1 }));
    let seen = texts(&world, [bash("ln -s $TMPDIR scratch; seq 100000"), middle]);
    assert!(
        seen[0].starts_with("1\n2\n")
            && seen[0].ends_with("\n100000\n")
            && seen[0].len() < 32 << 10
    );
    let scratch = world.project.join("scratch").read_link().unwrap();
    assert_has(&seen[0], &format!("All 588895 bytes are in {}/output-1.txt", scratch.display()));
    assert!(seen[1].starts_with("50000\t50000\n"));
}

#[test]
fn an_image_reaches_the_model_as_an_image() {
    let world = World::new();
    let call = wire::calling("anthropic", "read", &json!({ "path": "dot" }));
    let call = wire::Answer::events(&[call, wire::finishing("anthropic", false)].concat());
    let server = model_server([call, wire::answer("anthropic", "A dot.")]);
    let facts = "models = ['eyes']\n[models.'real/eyes']\ninput = ['text', 'image']";
    world.config(&(server.provider("real", "anthropic") + facts));
    world.write("dot", b"\x89PNG\r\n\x1a\n\0");
    assert_eq!(world.run(&["--model", "real/eyes", "look"])["text"], "A dot.");
    let image = &server.seen()[1].body["messages"][2]["content"][0]["content"][0];
    assert_fields(
        image,
        json!({ "type": "image", "source": { "media_type": "image/png", "data": "iVBORw0KGgoA" } }),
    );
}

#[test]
fn a_background_process_outlives_its_command_but_not_its_run() {
    let world = World::new();
    let (_asked, _answered) = (world.gate("asked"), world.gate("answered"));
    // It holds the first command's pipe, and writes more than that can hold.
    let server = "(read < asked; seq 100000; echo alive > answered; exec flock held sleep 100) & echo started";
    let seen = texts(&world, [bash(server), bash("echo > asked; head -1 answered")]);
    assert_eq!(seen, ["started\n", "alive\n"]);
    assert!(world.program("flock").args(["-n", "held", "true"]).status().unwrap().success());
}

#[test]
fn a_command_that_times_out_is_killed_with_what_it_started() {
    let world = World::new();
    let slow = call(
        "bash",
        json!({ "command": "setsid flock held sleep 100 & sleep 100", "timeout_s": 0.2 }),
    );
    let seen = texts(&world, [slow, bash("flock -n held echo free")]);
    assert_has(&seen[0], "timed out");
    assert_eq!(seen[1], "free\n");
}

#[test]
fn the_user_is_told_of_a_refusal_and_not_of_a_file_that_quotes_one() {
    let world = World::new();
    let outside = world.write(world.home.join("notes"), "private");
    world.turns([read(outside.to_str().unwrap()), echo()]);
    let refused = world.brood(&["run", "go"]).exits(0);
    assert_has(&refused.stdout, "say in your report what you needed");
    assert_has(&refused.stderr, "the sandbox may have refused");

    world.write("quote.txt", refused.stdout);
    world.turns([read("quote.txt"), echo()]);
    let quoted = world.brood(&["run", "go"]).exits(0);
    assert_has(&quoted.stdout, "under [sandbox]");
    assert!(!quoted.stderr.contains("refused"), "{}", quoted.stderr);
}

#[test]
fn read_reaches_what_the_shell_may_read_and_no_more() {
    let world = World::new();
    let source = world.write(world.home.join(".cargo/registry/src/it's $(odd).rs"), "a\nb\n");
    let key = world.write(world.home.join(".ssh/id_rsa"), "key");
    let paths = [source.to_str().unwrap(), key.to_str().unwrap(), "/dev/zero"];
    let seen = texts(&world, [together(paths.map(read))]);
    assert_eq!(seen[0], "1\ta\n2\tb\n");
    assert_has(&seen[1], "outside this run's reach");
    assert_has(&seen[2], "outside this run's reach");
}

#[test]
fn colour_codes_and_progress_bars_do_not_reach_the_model() {
    let noisy = bash(r"printf '\033[32mok\033[0m\n'; printf '\r%s%%' $(seq 100); echo");
    assert_eq!(texts(&World::new(), [noisy]), ["ok\n100%\n"]);
}
