//! Far past each size limit and with little memory, brood refuses clearly and goes on.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::harness::script::{bash, call, echo, say, together};
use crate::harness::*;

/// Runs a shell line, in which `brood` may take half a gibibyte.
fn capped(world: &World, line: &str) -> Running {
    let mut shell = world.program("sh");
    let line = format!("ulimit -d 524288; {}", line.replace("brood ", "\"$0\" "));
    shell.args(["-c", &line, env!("CARGO_BIN_EXE_brood")]);
    Running::start(shell)
}

#[track_caller]
fn check(world: &World, line: &str, code: i32, words: &str) {
    let Finished { stdout, stderr, .. } = capped(world, line).finish().exits(code);
    assert_has(&(stdout + &stderr), words);
}

fn sparse(path: &Path, bytes: u64) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    File::create(path).unwrap().set_len(bytes).unwrap();
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn dense() -> String {
    format!("[{}0]", "0,".repeat(600_000))
}

#[test]
fn a_huge_file_a_device_and_a_fifo_are_not_read() {
    for (file, line, code, if_huge) in [
        ("brood/config.toml", "brood run go", 2, "over the limit of 4 MiB"),
        ("brood/roles/r.md", "brood run --role r go", 2, "over the limit of 4 MiB"),
        ("brood/mcp.json", "brood mcp list", 0, "over the limit of 4 MiB"),
        ("brood/extensions/e.js", "brood roles extensions", 0, "over the limit of 4 MiB"),
        ("brood/skills/s/SKILL.md", "brood roles skills", 0, "over the limit of 4 MiB"),
    ] {
        let world = World::new();
        let file = world.root.join(file);
        sparse(&file, 2 << 30);
        check(&world, line, code, if_huge);
        fs::remove_file(&file).unwrap();
        symlink("/dev/zero", &file).unwrap();
        check(&world, line, code, "not a regular file");
        fs::remove_file(&file).unwrap();
        let _fifo = Gate::new(file.clone());
        check(&world, line, code, "not a regular file");
        fs::remove_file(&file).unwrap();
    }
}

#[test]
fn other_programs_files_hold_no_run_up() {
    let world = World::new();
    let _fifo = Gate::new(world.home.join(".npmrc"));
    for file in ["AGENTS.md", "Cargo.lock", ".git", "../home/.gitconfig"] {
        sparse(&world.project.join(file), 2 << 30);
    }
    world.turns([bash("echo $((6 * 7))"), echo()]);
    check(&world, "brood run --network go", 0, "42\n");
}

#[test]
fn a_command_refuses_what_is_endless_or_too_deep() {
    let world = World::new();
    world.write("deep.json", nested(100_000));
    sparse(&world.global.join("large"), 4 << 20);
    fs::create_dir(world.global.join("roles")).unwrap();
    for link in 0..1000 {
        symlink("../large", world.global.join(format!("roles/{link}.md"))).unwrap();
    }
    for (line, code, words) in [
        ("yes é | brood run -", 2, "over the limit of 32 MiB"),
        ("brood run --output-schema /dev/zero go", 2, "over the limit of 32 MiB"),
        ("brood run --output-schema deep.json go", 2, "recursion limit"),
        ("brood run $(yes -- --attach=deep.json | head -101) go", 2, "over the limit of 100"),
        ("brood roles list", 0, "over 128 MiB in all"),
    ] {
        check(&world, line, code, words);
    }
}

#[test]
fn what_a_run_starts_from_is_bounded() {
    let world = World::new();
    let server = world.recorded_model(1, "");
    world.write("AGENTS.md", "Be brief.\n".repeat(100_000));
    check(&world, "brood run go", 0, "");
    let prompt = server.system_prompt();
    assert!(prompt.len() < 70 << 10 && prompt.contains("Read the file for the rest"));

    world.config("");
    world.extension("large", &" ".repeat(4_000_000));
    for link in 0..17 {
        symlink("large.js", world.global.join(format!("extensions/{link}.js"))).unwrap();
    }
    world.role("r", "extensions: true");
    check(&world, "brood run --role r go", 1, "over 64 MiB in all");
    fs::remove_dir_all(world.global.join("extensions")).unwrap();

    let roles = world.global.join("roles");
    (0..20_000).for_each(|n| fs::hard_link(roles.join("r.md"), roles.join(n.to_string())).unwrap());
    check(&world, "brood roles list", 0, "the limit is 20000 files");

    sparse(&world.global.join("script.json"), 2 << 30);
    check(&world, "brood run go", 2, "at most 16 MiB");
}

#[test]
fn frontmatter_cannot_grow_far_past_its_size() {
    let world = World::new();
    let level = |n: usize| format!("&a{} [{}]", n + 1, format!("*a{n},").repeat(9));
    for (value, words) in [
        (
            format!("[&a0 x, {}]", (0..12).map(level).collect::<Vec<_>>().join(",")),
            "expand too far",
        ),
        (format!("[&a [{}], {}]", "1,".repeat(15_000), "*a,".repeat(9000)), "expand too far"),
        (format!("[&a !t {}, {}]", "x".repeat(30_000), "*a,".repeat(9000)), "expand too far"),
        (nested(30_000), "over 1000 brackets"),
        ("x".repeat(1 << 20), "over 64 KiB"),
    ] {
        world.role("r", &format!("tools: {value}"));
        check(&world, "brood run --role r go", 2, words);
    }
    world.role("r", "tools: &few [read, ls]\ndisallowed_tools: *few");
    check(&world, "brood run --role r go", 0, "Done.");
}

#[test]
fn a_call_past_a_limit_is_refused_and_its_run_goes_on() {
    let world = World::new();
    let mut image = b"\x89PNG\r\n\x1a\n".to_vec();
    image.resize(3 << 20, 0);
    world.write("image.png", &image);
    world.write("huge.png", image.repeat(2));
    let read = |path: &str| call("read", json!({ "path": path }));
    for (turn, words) in [
        (read(&"a/".repeat(100_000)), "its path is over 4096 bytes"),
        (read("huge.png"), "over 3.75 MiB"),
        (together(vec![read("image.png"); 17]), "this turn's are over 64 MiB"),
        (call("ls", json!(format!("{{\"path\": {}}}", nested(100_000)))), "recursion limit"),
        (call("ls", json!(dense())), "500000 JSON values"),
        (bash(&"x".repeat(1 << 20)), "over 128 KiB"),
    ] {
        world.turns([turn, echo()]);
        check(&world, "brood run go", 0, words);
    }
    check(&world, "brood run $(yes -- --attach=image.png | head -100) go", 2, "64 MiB in all");
}

#[test]
fn a_reply_that_is_too_long_deep_or_dense_fails_its_run() {
    let world = World::new();
    let event = |content| {
        format!(r#"data: {{"choices": [{{"delta": {{"content": {content}}}}}]}}"#) + "\n\n"
    };
    let long = "x".repeat(1 << 20);
    for (again, words) in [
        (event(nested(100_000)), "recursion limit"),
        (event(dense()), "JSON values"),
        (event(json!(long).to_string()), "8 MiB"),
        (long, "32768 KiB in one piece"),
    ] {
        let server = model_server([wire::Answer::Endless(String::new(), again)]);
        world.config(&server.provider("real", "openai-chat"));
        check(&world, "brood run --model real/m go", 1, words);
    }
    world.turns([together(vec![call("ls", json!({})); 2049])]);
    check(&world, "brood run go", 1, "2048 parts");
}

#[test]
fn an_endless_list_or_a_flood_of_requests_costs_only_its_server() {
    let world = World::new();
    world.role("r", "load_mcp: true\nmcp_servers: [{scope: global, name: s}]");
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/e2e/mcp/server.py");
    for (quirk, turn, words) in [
        ("endless", say("Done."), "its list is over the limit"),
        ("blank", say("Done."), "its list is over the limit"),
        ("crowded", say("Done."), "its list is over the limit"),
        ("bulky", call("mcp__s__bulky", json!({})), "its schema is over 128 KiB"),
        ("pushy", call("mcp__s__echo", json!({})), "echo {} from"),
    ] {
        let args = json!([server, world.root.join("log"), quirk]);
        let entry = json!({"command": "python3", "args": args, "timeouts": {"turn": "1m"}});
        world.write(world.global.join("mcp.json"), json!({ "s": entry }).to_string());
        world.turns([turn, echo()]);
        check(&world, "brood run --role r go", 0, words);
    }
}

#[test]
fn a_supervisor_answers_after_a_line_that_is_too_deep_or_too_dense() {
    let world = World::new();
    let mut sidecar = capped(&world, "exec brood serve --sidecar");
    let mut host = Connection::to(text(&sidecar.json_line()["socket"]).as_ref());
    for (roles, code) in [(nested(100_000), "invalid_params"), (dense(), "limit_exceeded")] {
        let params = format!(r#"{{"cwd": "/", "settings": {{"roles": {roles}}}}}"#);
        let request = format!(r#"{{"id": 0, "method": "session/open", "params": {params}}}"#);
        host.write((request + "\n").as_bytes());
        assert_eq!(host.response(&json!(0))["error"]["data"]["code"], code);
    }
    host.open(&world.project, json!({}));
    world.turns([script::hang("Busy")]);
    let steer = json!({"runId": host.spawn("go"), "message": "more"});
    host.event("text/delta");
    (0..100).for_each(|_| drop(host.call("run/steer", steer.clone())));
    host.refused("run/steer", steer, "limit_exceeded");
    assert_eq!(host.live_runs().len(), 1);
}

#[test]
fn too_many_open_requests_cost_only_their_connection() {
    let world = World::new();
    world.turns([script::hang("Busy")]);
    let mut host = world.host();
    let (wait, mut greedy) = (json!({"runId": host.spawn("go")}), Connection::to(&host.socket));
    (0..16_384).for_each(|_| drop(greedy.send("run/wait", wait.clone())));
    greedy.refused("run/wait", wait, "limit_exceeded");
    assert_eq!(host.live_runs().len(), 1);
}
