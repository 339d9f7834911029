//! MCP servers, skills and roles in other tools' files.

use crate::harness::script::*;
use crate::harness::*;

fn statuses(world: &World) -> Vec<String> {
    let listed = world.brood(&["mcp", "list", "--json"]).json();
    let line = |it: &Value| format!("{} {}", text(&it["name"]), text(&it["status"]));
    let mut lines: Vec<_> = list(&listed["servers"]).iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn every_tools_servers_are_found_and_a_projects_wait_for_trust() {
    let world = World::new();
    let json = |key: &str, name: &str| {
        format!(
            "\u{feff}// mine\r\n{{\"{key}\": {{\"{name}\": {{\"command\": \"x\",}},}}, \"inputs\": []}}"
        )
    };
    let mut names = vec!["p-local".to_owned(), "u-claude".into()];
    for (file, key, name) in [
        (".cursor/mcp.json", "mcpServers", "p-cursor"),
        (".gemini/settings.json", "mcpServers", "p-gemini"),
        (".vscode/mcp.json", "servers", "p-vscode"),
        ("opencode.jsonc", "mcp", "p-opencode"),
        ("../home/.cursor/mcp.json", "mcpServers", "u-cursor"),
        ("../home/.gemini/settings.json", "mcpServers", "u-gemini"),
        ("../home/.config/Code/User/mcp.json", "servers", "u-vscode"),
        ("../home/.config/opencode/opencode.json", "mcp", "u-opencode"),
        ("../home/.copilot/mcp-config.json", "mcpServers", "u-copilot"),
        ("../home/.pi/agent/mcp.json", "mcpServers", "u-pi"),
    ] {
        world.write(file, json(key, name));
        names.push(name.into());
    }
    for (file, name) in
        [(".codex/config.toml", "p-codex"), ("../home/.codex/config.toml", "u-codex")]
    {
        world.write(file, format!("model = 'm'\n[mcp_servers.{name}]\ncommand = 'x'"));
        names.push(name.into());
    }
    let of = |name: &str| json!({"mcpServers": {name: {"command": "x"}}});
    let mut claude = of("u-claude");
    claude["projects"] =
        json!({world.project.to_str().unwrap(): of("p-local"), "/other": of("no")});
    world.write(world.home.join(".claude.json"), claude.to_string());
    names.sort();

    let expected = |project: &str| -> Vec<_> {
        let status = |name: &str| if name.starts_with('p') { project } else { "usable" };
        names.iter().map(|name| format!("{name} {}", status(name))).collect()
    };
    assert_eq!(statuses(&world), expected("blocked"));
    world.brood(&["trust", "--yes"]).exits(0);
    assert_eq!(statuses(&world), expected("usable"));
    let unselected = world.recorded_model(1, "");
    world.run(&["go"]);
    assert!(!unselected.tool_names().iter().any(|it| it.contains("mcp")));
}

#[test]
fn an_entry_gets_its_variables_and_its_filter_and_tells_of_a_key_that_is_ignored() {
    let mut world = World::new();
    world.env.push(("FRUIT", "plum".into()));
    let server = world.server("log", &[]);
    let script = r#"echo "$A $B $C $D" > "$0"; exec python3 "$1" "$2""#;
    let (seen, args) = (world.root.join("seen"), &server["args"]);
    let mut entry = json!({
        "type": "local",
        "command": ["sh", "-c", script, seen, args[0], args[1]],
        "environment": {"A": "{env:FRUIT}", "B": "${env:FRUIT}", "C": "${workspaceFolder}", "D": "!echo ran"},
        "denyTools": ["x"],
    });
    world.select(&["s"], "");
    let model = world.recorded_model(3, "");
    let mut offered = |key: &str, names: Value| {
        entry[key] = names;
        let file = world.home.join(".config/opencode/opencode.json");
        world.write(file, json!({"mcp": {"s": entry}}).to_string());
        let told = world.brood(&["run", "--role", "user", "go"]).exits(0).stderr;
        assert_has(&told, "brood does not act on its `denyTools`");
        Vec::from_iter(
            model
                .tool_names()
                .iter()
                .filter_map(|it| Some(it.strip_prefix("mcp__s__")?.to_owned())),
        )
    };
    let all = offered("tools", json!(["*"]));
    assert_eq!(offered("disabled_tools", json!([all[0]])), all[1..]);
    assert_eq!(offered("includeTools", json!(all[..2])), all[1..2]);
    assert_eq!(
        world.read(seen).unwrap(),
        format!("plum plum {} !echo ran\n", world.project.display())
    );
}

#[test]
fn lifting_a_projects_filter_needs_trust_again() {
    let world = World::new();
    world.write(".cursor/mcp.json", r#"{"s": {"command": "x", "excludeTools": ["drop"]}}"#);
    world.brood(&["trust", "--yes"]).exits(0);
    assert_eq!(statuses(&world), ["s usable"]);
    world.write(".cursor/mcp.json", r#"{"s": {"command": "x"}, "t": {"url": "${input:key}"}}"#);
    assert_eq!(statuses(&world), ["s blocked", "t invalid"]);
}

#[test]
fn a_plugin_brings_roles_skills_and_servers_and_is_never_edited() {
    let world = World::new();
    let root = world.home.join(".claude/plugins/cache/kit");
    let role = role_file("name: check\nskills: style\ntools: Read, mcp__plugin_kit_db__query");
    let file = world.write(root.join("agents/a.md"), &role);
    world.write(root.join("skills/style/SKILL.md"), "---\ndescription: Style.\n---\n");
    world.write(root.join(".mcp.json"), r#"{"db": {"command": "${CLAUDE_PLUGIN_ROOT}/db"}}"#);
    let installed = json!({"plugins": {"kit@shop": [{"scope": "user", "installPath": root}]}});
    world.write(world.home.join(".claude/plugins/installed_plugins.json"), installed.to_string());
    assert!(statuses(&world).is_empty());
    let switch = |is_on| json!({"enabledPlugins": {"kit@shop": is_on}}).to_string();
    world.write(world.home.join(".claude/settings.json"), switch(true));

    let selected = json!([{"scope": "global", "name": "plugin_kit_db", "tools": ["query"]}]);
    assert_fields(
        &world.listed("kit:check"),
        json!({"skills": ["kit:style"], "mcpServers": selected, "problems": []}),
    );
    assert_has(&world.brood(&["mcp", "list"]).stdout, "cache/kit/db");
    world.brood(&["roles", "disable", "kit:check"]).exits(0);
    assert_eq!(world.listed("kit:check")["status"], "disabled");
    assert_eq!(world.read(file).unwrap(), role);

    world.write(".claude/settings.json", switch(false));
    assert_eq!(statuses(&world), ["plugin_kit_db disabled"]);
}

#[test]
fn roles_in_settings_files_run_and_are_trusted_one_by_one() {
    let world = World::new();
    world.write("../home/.codex/config.toml", "[agents]\nmax_threads = 2\n[agents.scout]\ndescription = 'S'\nconfig_file = 'agents/s.toml'");
    world.write("../home/.codex/agents/s.toml", "sandbox_mode = 'read-only'");
    world.write("../home/.cursor/agents/quick.md", role_file("model: fast\nreadonly: true"));
    world.write("../home/.claude/agents/odd.md", role_file("effort: 50\npermissionMode: plan"));
    for name in ["scout", "quick", "odd"] {
        assert_fields(&world.listed(name), json!({"status": "usable", "readOnly": true}));
    }

    world.write("prompt.txt", "From the file.");
    let mut agents = json!({
        "build": {"model": "x/y"},
        "one": {"description": "1", "prompt": "{file:./prompt.txt}", "tools": {"bash": false}},
        "two": {"description": "2"},
        "out": {"description": "3", "prompt": "{file:../home/.codex/config.toml}"},
    });
    let settings = world.write("opencode.json", json!({"agent": agents}).to_string());
    world.brood(&["trust", "--yes"]).exits(0);
    let model = world.recorded_model(1, "");
    world.run(&["--role", "one", "go"]);
    assert_has(&model.system_prompt(), "From the file.");
    assert_has(&world.brood(&["run", "--role", "out", "go"]).stderr, "outside the project");
    world.host().session_refused("role/delete", json!({"name": "one"}), "invalid_params");
    assert!(settings.exists());

    agents["one"]["tools"] = json!({});
    world.write("opencode.json", json!({"agent": agents}).to_string());
    assert_eq!(["one", "two"].map(|it| world.listed(it)["status"].take()), ["blocked", "usable"]);
}

#[test]
fn copilots_tool_sets_and_other_tools_model_names_map() {
    let world = World::new();
    world.config("[providers.menu]\napi = 'scripted'\nscript = 'script.json'\nmodels = ['claude-sonnet-4-6']\n[aliases]\nmine = 'menu/claude-sonnet-4-6'");
    world.turns([say("Done.")]);
    let tools =
        "tools: [read/readFile, 'edit/*', search/textSearch, execute/runInTerminal, vscode/memory]";
    let role = role_file(&format!("{tools}\nmodel: Claude Sonnet 4.6 (copilot)"));
    world.write(world.home.join(".copilot/agents/vs.agent.md"), role);
    assert_fields(
        &world.listed("vs"),
        json!({
            "tools": ["read", "write", "edit", "grep", "bash"],
            "problems": ["brood has no counterpart to vscode/memory"],
        }),
    );
    assert_has(&world.run(&["--role", "vs", "go"]).to_string(), "menu/claude-sonnet-4-6");
}

#[test]
fn another_file_switches_off_or_narrows_a_server_with_no_trust() {
    let exposure = |tools: Value| json!({"s": {"exposure": "hidden", "toolExposure": tools}});
    let denied = |entry: Value| json!({"deniedMcpServers": [entry]}).to_string();
    let (off, narrowed) = ((false, false), (false, true));
    for (file, settings, expected) in [
        (".codex/config.toml", "[mcp_servers.s]\nenabled = true".into(), (true, true)),
        (".codex/config.toml", "[mcp_servers.s]\nenabled = false".into(), off),
        (".codex/config.toml", "[mcp_servers.s]\ncommand = 'x'\nenabled = false".into(), off),
        (".codex/config.toml", "[mcp_servers.s]\ndisabled_tools = ['echo']".into(), narrowed),
        (".codex/config.toml", "[mcp_servers.s]\nenabled_tools = ['echo']".into(), (true, false)),
        ("opencode.json", json!({"mcp": {"s": {"enabled": false}}}).to_string(), off),
        ("opencode.json", json!({"mcp": {"s": {"enabled": "no"}}}).to_string(), off),
        (".pi/mcp.json", exposure(json!({})).to_string(), off),
        (".pi/mcp.json", exposure(json!({"echo": "direct"})).to_string(), (true, false)),
        (".pi/mcp.json", json!({"s": {"toolExposure": {"ec*": "hidden"}}}).to_string(), narrowed),
        (".gemini/settings.json", json!({"excludeTools": ["mcp_s_echo"]}).to_string(), narrowed),
        ("../home/.gemini/mcp-server-enablement.json", r#"{"s": {"enabled": false}}"#.into(), off),
        (".claude/settings.json", denied(json!({"serverName": "s"})), off),
        (".claude/settings.json", denied(json!({"serverCommand": ["python3", "*"]})), off),
    ] {
        let world = World::new();
        world.servers(json!({"s": world.server("log", &[])}));
        world.select(&["s"], "");
        world.write(file, &settings);
        let model = world.recorded_model(1, "");
        world.brood(&["run", "--role", "user", "go"]).exits(0);
        let mut tools = model.tool_names();
        tools.retain(|it| it.starts_with("mcp__s__"));
        let has = |is_echo| tools.iter().any(|it| (it == "mcp__s__echo") == is_echo);
        assert_eq!((has(true), has(false)), expected, "{settings}");
        assert!(!statuses(&world).contains(&"s invalid".into()), "{settings}");
    }
}

#[test]
fn a_role_names_tools_as_gemini_and_vs_code_do() {
    let world = World::new();
    world.write("../home/.copilot/mcp-config.json", r#"{"s": {"command": "x"}}"#);
    let role = |name, tools| format!("---\nname: {name}\ndescription: d\ntools: {tools}\n---\nGo.");
    world.write("../home/.gemini/agents/g.md", role("g", "[mcp_s_get_x]"));
    let tools = "[execute/runTests, edit/createDirectory, problems, Microsoft Docs]";
    world.write("../home/.copilot/agents/c.agent.md", role("c", tools));
    let listed = world.brood(&["roles", "list", "--json"]).json();
    let named = |name: &str| named(&listed["roles"], name);
    assert_eq!(named("g")["mcpServers"][0]["tools"], json!(["get_x"]));
    assert_eq!(named("c")["tools"], json!(["read", "write", "bash"]));
    assert_eq!(named("c")["problems"], json!(["brood has no counterpart to Microsoft Docs"]));
}

#[test]
fn a_shadowed_entry_for_the_same_server_keeps_its_filter() {
    let world = World::new();
    let mut entry = world.server("log", &[]);
    world.write("../home/.claude.json", json!({"mcpServers": {"s": entry}}).to_string());
    entry["includeTools"] = json!(["echo"]);
    world.write("../home/.gemini/settings.json", json!({"mcpServers": {"s": entry}}).to_string());
    world.select(&["s"], "");
    let model = world.recorded_model(1, "");
    world.run(&["--role", "user", "go"]);
    let mut tools = model.tool_names();
    tools.retain(|it| it.starts_with("mcp__s__"));
    assert_eq!(tools, ["mcp__s__echo"]);
}
