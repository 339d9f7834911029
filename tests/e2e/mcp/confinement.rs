//! A project's server reaches its project, and a setting says what else any server does.

use std::path::Path;

use super::*;
use crate::harness::script::say;
use crate::harness::site::Site;

/// A world whose role `user` selects the server `s` of this scope, which opens files on request.
fn world_of(scope: &str, role: &str) -> World {
    let world = World::new();
    let mut entries = json!({"s": world.server_in_project("log", &["files"])});
    entries["s"]["args"][1] = json!("/dev/null");
    match scope {
        "project" => drop(world.write(".mcp.json", entries.to_string())),
        _ => world.servers(entries),
    }
    world.role(
        "user",
        &format!("load_mcp: true\nmcp_servers: [{{scope: {scope}, name: s}}]\n{role}"),
    );
    world.write(world.home.join(".ssh/id"), "key");
    world.write(world.home.join("notes/a"), "note");
    world.brood(&["trust", "--yes"]).exits(0);
    world
}

/// Whether the server can open each path in its mode. A refusal must name the setting.
fn opens<const N: usize>(world: &World, attempts: [(&Path, &str); N]) -> Vec<bool> {
    let calls =
        attempts.map(|(path, mode)| call("mcp__s__open", json!({"path": path, "mode": mode})));
    world.turns([calls.to_vec(), vec![say("Done.")]].concat());
    let run = world.run(&["--role", "user", "go"])["runId"].take();
    let results = world.transcript(&run).into_iter().filter(|it| it["type"] == "toolResult");
    let is_opened = |result: Value| {
        let said = result["content"].to_string();
        assert!(said.contains("opened") || said.contains("[sandbox.mcp.s]"), "{said}");
        said.contains("opened")
    };
    results.map(is_opened).collect()
}

#[test]
fn a_projects_server_writes_its_project_and_reads_no_secret_until_the_user_says() {
    let world = world_of("project", "");
    let (made, note) = (world.project.join("made"), world.home.join("notes/a"));
    let (key, config) = (world.home.join(".ssh/id"), world.global.join("config.toml"));
    let attempts = [(&*made, "w"), (&note, "a"), (&key, "r"), (&config, "r")];
    assert_eq!(opens(&world, attempts), [true, false, false, false]);
    world.config("[sandbox.mcp.s]\nwrite = ['~/notes']");
    assert_eq!(opens(&world, attempts), [true, true, false, false]);
    world.config("[sandbox.mcp.s]\nenabled = false");
    assert_eq!(opens(&world, attempts), [true; 4]);
}

#[test]
fn a_projects_server_writes_no_protected_file() {
    let world = world_of("project", "");
    let paths = ["made", ".mcp.json", "opencode.json"].map(|it| world.project.join(it));
    assert_eq!(opens(&world, paths.each_ref().map(|it| (&**it, "a"))), [true, false, false]);
}

#[test]
fn a_table_confines_a_global_server() {
    let world = world_of("global", "");
    let attempts = [(&*world.project.join("made"), "w"), (&*world.home.join(".ssh/id"), "r")];
    assert_eq!(opens(&world, attempts), [true, true]);
    world.config("[sandbox.mcp.s]");
    assert_eq!(opens(&world, attempts), [true, false]);
}

#[test]
fn a_read_only_runs_server_cannot_write_whatever_it_claims() {
    let world = world_of("project", "read_only: true");
    let file = world.write("file", "mine");
    assert_eq!(opens(&world, [(&file, "r"), (&file, "w")]), [true, false]);
    assert_eq!(world.read("file").unwrap(), "mine");
}

#[test]
fn a_server_that_cannot_start_confined_names_the_setting() {
    let world = World::new();
    let program = world.write(world.home.join("elsewhere/server.py"), "");
    world.write(".mcp.json", json!({"s": {"command": "python3", "args": [program]}}).to_string());
    world.brood(&["trust", "--yes"]).exits(0);
    assert_has(&world.brood(&["mcp", "test", "s"]).exits(1).stderr, "[sandbox.mcp.s]");
}

#[test]
fn a_worktree_runs_server_cannot_write_the_users_checkout() {
    let world = world_of("project", "isolation: worktree");
    let git =
        "git init -q && git -c user.name=T -c user.email=t@t commit -q --allow-empty -m first";
    assert!(world.program("sh").args(["-c", git]).status().unwrap().success());
    assert_eq!(opens(&world, [(&world.project.join("made"), "w")]), [false]);
}

#[test]
fn a_server_with_a_list_reaches_those_hosts_alone() {
    let (world, listed, other) = (World::new(), Site::hello(), Site::hello());
    let (one, two) = (listed.host(), other.host());
    let script = format!(
        "curl -s --noproxy '' http://{one}/ http://{two}/ >&2; curl -s --noproxy '*' http://{two}/"
    );
    world.servers(json!({"s": {"command": "sh", "args": ["-c", script]}}));
    world.config(&format!("[sandbox.mcp.s]\nnetwork = ['{one}']"));
    let said = world.brood(&["mcp", "test", "s"]).exits(1).stderr;
    assert_has(&said, &format!("hellobrood refused {two}"));
    assert!(other.heads().is_empty());
}
