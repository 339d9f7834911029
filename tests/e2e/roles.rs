//! Finding roles, and offering them to a parent.

use std::os::unix::fs::symlink;

use crate::harness::script::*;
use crate::harness::*;

#[test]
fn other_tools_roles_run_with_the_tools_that_their_files_allow() {
    let world = World::new();
    let server = world.recorded_model(6, "");
    let toml = "name = 'x'\ndescription = 'A role.'\nsandbox_mode = 'read-only'\n";
    for (path, file, tools) in [
        (".github/agents/x.agent.md", role_file("tools: [search]"), "read grep find ls"),
        (".gemini/agents/x.md", role_file("tools: [read_file]"), "read"),
        (
            ".opencode/agent/x.md",
            role_file("permission: {edit: deny, bash: ask}"),
            "read grep find ls bash",
        ),
        (".codex/agents/other.toml", toml.into(), "read grep find ls bash"),
        (
            ".claude/agents/deep/other.md",
            role_file("name: X\ntools: Glob, Bash(git:*)"),
            "find bash",
        ),
        (".pi/agents/x.md", role_file("tools: ls"), "ls"),
    ] {
        // Each file beats those before it.
        world.write(path, file);
        assert_eq!(world.run(&["--trust", "--role", "x", "Go."])["status"], "completed");
        assert_eq!(server.tool_names().join(" "), tools, "{path}");
    }
    world.brood(&["trust", "--yes"]).exits(0);
    let all = world.brood(&["roles", "list", "--json"]).json();
    assert_eq!(list(&all["roles"]).iter().filter(|role| role["status"] == "shadowed").count(), 5);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let world = World::new();
    let clean = role_file("tools: read, grep\nread_only: true");
    let utf16: Vec<_> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        ("a.md", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("b.MD", format!("\n\n{}", clean.replace("tools: read", "Tools: READ")).into_bytes()),
        ("c.md", utf16),
    ];
    for (file, bytes) in saved {
        world.write(world.global.join("roles").join(file), bytes);
        let expected = json!({"readOnly": true, "tools": ["read", "grep"], "problems": []});
        assert_fields(&world.listed(&file[..1]), expected);
    }
}

#[test]
fn a_broken_file_costs_only_itself_and_nothing_stands_in_for_it() {
    let world = World::new();
    let roles = world.global.join("roles");
    world.role("explore", "tools: [read");
    world.role("fine", "");
    nix::unistd::mkfifo(&roles.join("pipe.md"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    symlink(&roles, roles.join("loop")).unwrap();

    let skipped = world.brood(&["roles", "list", "--json"]).json()["skipped"].take();
    assert_eq!(list(&skipped).len(), 2, "{skipped}");
    assert_has(text(&skipped[0]["reason"]), "line 3: `tools`");
    assert_has(&world.brood(&["run", "--role", "explore", "Go."]).exits(2).stderr, "explore.md");
    assert_eq!(world.run(&["--role", "FINE", "Go."])["role"], "fine");
    assert_has(&world.brood(&["run", "--role", "nope", "Go."]).exits(2).stderr, "verify, fine");
}

#[test]
fn the_preview_is_what_the_parent_sees() {
    let world = World::new();
    let server = world.recorded_model(1, "[limits]\nmax_depth = 2\n[roles.plan]\nenabled = false");
    world.role("pinned", "model: test/secret-name");
    world.write(".brood/roles/stranger.md", role_file(""));

    let preview = world.brood(&["roles", "preview"]).exits(0).stdout;
    assert_has(&preview, "- pinned: The pinned role.");
    assert!(
        !["secret-name", "stranger", "- plan"].iter().any(|it| preview.contains(it)),
        "{preview}"
    );
    world.run(&["Go."]);
    assert!(text(&named(&server.tools().into(), "agent")["description"]).ends_with(preview.trim()));
    assert!(!server.tool_names().contains(&"role_search".into()));
}

#[test]
fn roles_that_do_not_fit_can_be_found_and_edits_to_any_are_seen_at_once() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2\n[models.'test/model']\ncontext_window = 16000");
    (0..200).for_each(|number| world.role(&format!("topic{number}x"), ""));
    world.script([
        ("Search", vec![call("role_search", json!({"query": "topic99x"})), echo()]),
        ("", vec![say("Done.")]),
    ]);
    let mut host = world.host();
    assert_has(text(&host.run("Search.")["text"]), "- topic99x: The topic99x role.");

    // Enough requests for the files to be watched, and no longer looked at one by one.
    let request = json!({"sessionId": host.session, "name": "topic7x"});
    for read_only in [true, false, true] {
        (0..20).for_each(|_| drop(host.call("role/get", request.clone())));
        world.role("topic7x", &format!("read_only: {read_only:<5}"));
        assert_eq!(host.call("role/get", request.clone())["readOnly"], read_only);
    }
}

#[test]
fn an_edit_changes_the_next_run_and_not_one_that_has_started() {
    let world = World::new();
    let gate = world.gate("gate");
    let write = call("write", json!({"path": "out", "content": "x"}));
    world.script([
        ("First", vec![bash("read < gate"), write.clone(), echo()]),
        ("", vec![write, echo()]),
    ]);
    world.role("worker", "");
    let mut host = world.host();
    let first = host.spawn_with(json!({"role": "worker", "prompt": "First."}));
    world.role("worker", "read_only: true");
    let second = host.spawn_with(json!({"role": "worker", "prompt": "Second."}));
    assert_has(text(&host.wait(&second)["text"]), "read-only");
    assert_eq!(world.read("out"), None);
    gate.open();
    host.wait(&first);
    assert_eq!(world.read("out").unwrap(), "x");
}

#[test]
fn a_role_has_its_own_timeout() {
    let world = World::new();
    world.turns([hang("Hm")]);
    world.role("hasty", "timeout: 50ms");
    assert_eq!(world.run(&["--role", "hasty", "Go."])["stopReason"], "timeout");
}

#[test]
fn a_server_named_without_a_scope_is_selected_only_if_there_is_one() {
    let world = World::new();
    let servers =
        json!({"docs": {"command": "x"}, "twice": {"url": "http://127.0.0.1:1"}, "bad": 3});
    world.write(world.global.join("mcp.json"), servers.to_string());
    world.write(".mcp.json", json!({"mcpServers": {"twice": {"command": "x"}}}).to_string());
    world.write(
        world.home.join(".claude/agents/x.md"),
        role_file("tools: mcp__docs__find, mcp__twice, mcp__none"),
    );
    world.brood(&["trust", "--yes"]).exits(0);

    let role = world.listed("x");
    assert_fields(
        &role,
        json!({"loadMcp": true, "mcpServers": [{"scope": "global", "name": "docs", "tools": ["find"]}]}),
    );
    assert_has(text(&role["problems"][0]), "no MCP server `none`");
    assert_has(text(&role["problems"][1]), "several MCP servers are named `twice`");
}
