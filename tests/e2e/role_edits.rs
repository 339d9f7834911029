//! Editing roles through brood.

use std::os::unix::fs::symlink;

use crate::harness::*;

#[test]
fn a_role_is_created_changed_disabled_and_deleted() {
    let world = World::new();
    let roles = |args: &[&str]| world.brood(&[&["roles"], args].concat());
    roles(&["new", "mine", "description=Use when: asked", "tools=read,grep", "prompt=Look."])
        .exits(0);
    assert_has(&roles(&["new", "MINE", "description=Again"]).exits(2).stderr, "already");
    roles(&["new", "../out", "description=Escapes"]).exits(2);
    roles(&["set", "mine", "max_turns=4", "--unset", "tools"]).exits(0);
    assert_has(&roles(&["set", "mine", "max_turns=many"]).exits(2).stderr, "whole number");
    let file = world.global.join("roles/mine.md");
    assert_eq!(
        world.read(&file).unwrap(),
        "---\ndescription: \"Use when: asked\"\nmax_turns: 4\n---\nLook.\n"
    );

    roles(&["disable", "mine"]).exits(0);
    assert_has(&world.brood(&["run", "--role", "mine", "Go."]).exits(2).stderr, "disabled");
    roles(&["enable", "mine"]).exits(0);
    world.brood(&["run", "--role", "mine", "Go."]).exits(0);
    roles(&["delete", "mine"]).exits(0);
    assert_eq!(world.read(&file), None);
}

#[test]
fn an_edit_keeps_the_rest_of_the_file_and_refuses_a_stale_revision() {
    let world = World::new();
    let before = "\u{feff}---\r\n# Mine\r\ndescription: Use when: asked\r\ncolor: red\r\ntools: Read, Grep # few\r\nskills: [gone]\r\nallow_parent_model_override: true\r\nmodel: test/a\r\n---\r\nWork.\r\n";
    let file = world.write(world.home.join("dotfiles/x.md"), before);
    std::fs::create_dir_all(world.home.join(".claude/agents")).unwrap();
    symlink(&file, world.home.join(".claude/agents/x.md")).unwrap();
    let mut host = world.host();

    let revision = host.call("role/get", json!({"name": "x"}))["revision"].take();
    let update = json!({"name": "x", "revision": revision, "fields": {"tools": ["read", "find"], "model": null}});
    assert_fields(
        &host.call("role/update", update.clone()),
        json!({"model": null, "allowParentModelOverride": true}),
    );
    assert_eq!(
        world.read(&file).unwrap(),
        before.replace("Grep", "Glob").replace("model: test/a\r\n", "")
    );
    host.refused("role/update", update, "conflict");
    host.refused("role/delete", json!({"name": "x", "revision": revision}), "conflict");
}

#[test]
fn of_concurrent_edits_from_one_revision_exactly_one_wins() {
    let world = World::new();
    world.role("x", "");
    let mut host = world.host();
    let revision = host.call("role/get", json!({"name": "x"}))["revision"].take();
    let update = |turns| json!({"name": "x", "revision": revision, "fields": {"maxTurns": turns}});
    let requests: Vec<_> = (1..=8).map(|turns| host.send("role/update", update(turns))).collect();
    let won: Vec<_> =
        requests.iter().filter_map(|id| host.response(id).get("result").cloned()).collect();
    assert_eq!(won.len(), 1);
    assert_eq!(host.call("role/get", json!({"name": "x"}))["fields"], won[0]["fields"]);
}

#[test]
fn a_built_in_role_is_only_overlaid_or_copied() {
    let world = World::new();
    let roles = |args: &[&str]| world.brood(&[&["roles"], args].concat());
    assert_has(&roles(&["set", "explore", "model=test/a"]).exits(2).stderr, "--overlay");
    roles(&["delete", "explore"]).exits(2);
    roles(&["set", "explore", "--overlay", "global", "read_only=false"]).exits(2);
    roles(&["set", "explore", "--overlay", "global", "model=test/a"]).exits(0);
    assert_eq!(world.run(&["--role", "explore", "Go."])["model"], "test/a");
    roles(&["disable", "plan"]).exits(0);
    assert_eq!(world.listed("plan")["status"], "disabled");
    roles(&["copy", "explore", "scout", "read_only=false", "tools=write"]).exits(0);
    assert_fields(&world.listed("scout"), json!({"readOnly": false, "tools": ["write"]}));

    world.config("[roles.explore]\nread_only = false\ntools = ['read', 'write']");
    assert_fields(&world.listed("explore"), json!({"readOnly": true, "tools": ["read"]}));
}

#[test]
fn a_copy_of_another_tools_role_keeps_its_restrictions() {
    let world = World::new();
    let file =
        role_file("tools: {grep: false}\npermission:\n  edit: deny\n  bash: {'*': ask}\nsteps: 3");
    world.write(world.home.join(".config/opencode/agent/theirs.md"), file);
    let copy = world.brood(&["roles", "copy", "theirs", "mine", "--json"]).exits(0).json();
    assert_fields(
        &copy,
        json!({"tools": ["read", "find", "ls", "bash(ask)", "web_fetch", "agent"], "prompt": "Work.", "fields": {"maxTurns": 3}}),
    );
}

#[test]
fn an_edit_never_erases_what_only_another_tool_reads() {
    let world = World::new();
    let (opencode, claude) = (".config/opencode/agent/open.md", ".claude/agents/claude.md");
    let switches = "tools:\n  webfetch: true\n  mymcp_*: true\n  bash: false";
    let opencode = world.write(world.home.join(opencode), role_file(switches));
    let inline = role_file("name: claude\nmcpServers:\n  - db: {command: db, env: {MODE: kept}}");
    let claude = world.write(world.home.join(claude), &inline);
    let mut host = world.host();
    let edit = |name, fields| json!({"cwd": world.project, "name": name, "fields": fields});

    let tools = ["read", "write", "grep", "find", "ls", "bash", "web_fetch", "agent"];
    assert_eq!(
        host.call("role/update", edit("open", json!({"tools": tools})))["tools"],
        json!(tools)
    );
    let file = world.read(opencode).unwrap();
    assert!(file.contains("webfetch: true") && file.contains("mymcp_*") && !file.contains("\"*\""));

    let servers = json!({"mcpServers": [{"scope": "global", "name": "other"}]});
    assert_eq!(host.call("role/update", edit("claude", servers))["mcpServers"][0]["name"], "other");
    assert_eq!(world.read(claude).unwrap(), inline);
}

#[test]
fn a_form_gets_parsed_values_and_each_change_goes_where_it_takes_effect() {
    let world = World::new();
    let file = world
        .write(world.global.join("roles/x.md"), "---\ndescription: Old\ntools: read, grep\n---\n");
    world.config("[roles.x]\nmodel = 'test/a'");
    let mut host = world.host();
    let values =
        |host: &mut Connection| host.call("role/get", json!({"name": "x"}))["values"].take();
    assert_fields(&values(&mut host), json!({"tools": ["read", "grep"], "model": "test/a"}));

    let update = |fields| json!({"name": "x", "effective": true, "fields": fields});
    host.call("role/update", update(json!({"model": "test/b", "description": "New"})));
    assert_fields(&values(&mut host), json!({"model": "test/b", "description": "New"}));
    assert_eq!(world.read(&file).unwrap(), "---\ndescription: New\ntools: read, grep\n---\n");

    let id = host.send("role/update", update(json!({"maxTurns": "many"})));
    assert_eq!(host.response(&id)["error"]["data"]["field"], "maxTurns");
}

#[test]
fn library_wait_answers_when_a_file_changes() {
    let world = World::new();
    let mut host = world.host();
    let before = host.session_call("library/wait", json!({}));
    let waiting =
        host.send("library/wait", json!({"cwd": world.project, "revision": before["revision"]}));
    world.write(world.global.join("roles/new.md"), "---\ndescription: New\n---\n");
    assert_ne!(text(&host.response(&waiting)["result"]["revision"]), before["revision"]);
    host.call("role/get", json!({"name": "new"}));
}

#[test]
fn any_role_that_runs_can_be_disabled() {
    let world = World::new();
    for (name, head) in [("flow", "{description: Flows}"), ("indented", "  description: Indented")]
    {
        world.write(
            world.global.join(format!("roles/{name}.md")),
            format!("---\n{head}\n---\nWork.\n"),
        );
        for (switch, code) in [("disable", 2), ("enable", 0)] {
            world.brood(&["roles", switch, name]).exits(0);
            world.brood(&["run", "--role", name, "Go."]).exits(code);
        }
    }
}

#[test]
fn what_another_tool_would_refuse_goes_to_an_overlay_which_goes_with_its_role() {
    let world = World::new();
    let before = "name = 'x'\ndescription = 'Theirs'\ndeveloper_instructions = 'Work.'\n";
    let file = world.write(world.home.join(".codex/agents/x.toml"), before);
    world.brood(&["roles", "set", "x", "max_turns=4", "model=test/a"]).exits(0);
    assert_eq!(world.read(&file).unwrap(), before);
    assert_eq!(world.listed("x")["model"], "test/a");

    world.brood(&["roles", "delete", "x"]).exits(0);
    assert!(!world.read(world.global.join("config.toml")).unwrap().contains("max_turns"));
}

#[test]
fn a_config_edit_refuses_a_role_that_could_not_run() {
    let world = World::new();
    let update = json!({"settings": {"roles": {"x": {"description": " ", "prompt": "Work."}}}});
    assert_has(&world.host().refused("config/update", update, "invalid_role"), "description");
}

#[test]
fn a_role_gets_only_the_servers_and_extensions_that_it_selects() {
    let world = World::new();
    world.write(world.global.join("mcp.json"), r#"{"s": {"command": "x"}}"#);
    for name in ["kept", "dropped"] {
        world.write(world.global.join(format!("extensions/{name}.js")), "export default () => {}");
    }
    for (keys, servers) in [
        ("mcp_servers: [s]", 0),
        ("mcp_servers: [{scope: global, name: s}]", 0),
        ("tools: mcp__s__get\nload_mcp: true\nmcp_servers: []", 0),
        ("tools: mcp__s__get\nload_mcp: true\nmcp_servers: [s]", 1),
    ] {
        world.role("x", &format!("{keys}\nextensions: true\nexclude_extensions: dropped"));
        let role = world.listed("x");
        let selected = if role["loadMcp"] == true { list(&role["mcpServers"]).len() } else { 0 };
        assert_eq!(selected, servers, "{keys}");
        assert_eq!(role["problems"].to_string().contains("load_mcp"), servers == 0, "{keys}");
        assert_eq!(role["extensions"], json!(["kept"]));
    }
}
