//! Nothing in a project takes effect until the user trusts it as it is.

use std::fs::File;
use std::io::Write;

use crate::harness::script::*;
use crate::harness::*;

fn trust(world: &World) {
    world.brood(&["trust", "--yes"]).exits(0);
}

/// The names of the project's blocked entries.
fn blocked(world: &World) -> Vec<String> {
    let project = world.brood(&["trust", "--json"]).exits(0).json();
    let entries = list(&project["entries"]).iter().filter(|entry| !entry["blocked"].is_null());
    entries.map(|entry| text(&entry["name"]).into()).collect()
}

#[test]
fn a_project_is_blocked_until_it_is_trusted_and_then_needs_no_restart() {
    let world = World::new();
    world.write(".brood/roles/theirs.md", role_file(""));
    world.write(".claude/agents/explore.md", role_file("model: test/theirs"));
    world.write(".brood/roles/plan.md", "broken");
    world.write(".agents/skills/tips/SKILL.md", role_file(""));
    world.write(".brood/extensions/hook.js", "");
    world.write(".mcp.json", r#"{"docs": {"command": "x"}}"#);
    assert_eq!(blocked(&world), ["explore", "theirs", "tips", "hook", "docs"]);
    assert_has(text(&world.listed("theirs")["problems"][0]), "brood trust");
    assert_has(&world.brood(&["trust", "--show"]).stdout, "plan.md: line 1");
    world.brood(&["trust"]).exits(2);

    let mut host = world.host();
    let theirs = json!({"sessionId": host.session, "role": "theirs", "prompt": "Go."});
    host.refused("run/spawn", theirs.clone(), "untrusted");
    // No built-in role runs in place of the project's.
    assert_has(&world.brood(&["run", "--role", "explore", "Go."]).exits(2).stderr, "brood trust");
    assert_has(&world.brood(&["run", "--role", "plan", "Go."]).exits(2).stderr, "plan.md");
    assert_eq!(world.run(&["--role", "verify", "Go."])["status"], "completed");
    trust(&world);
    host.call("run/spawn", theirs.clone());
    assert_eq!(world.run(&["--role", "explore", "Go."])["model"], "test/theirs");
    world.brood(&["trust", "--revoke"]).exits(0);
    host.refused("run/spawn", theirs, "untrusted");
}

#[test]
fn a_role_is_blocked_again_only_when_it_is_new_or_wider() {
    let world = World::new();
    world.role("x", "");
    world.write(".brood/roles/x.md", role_file("tools: read, grep"));
    trust(&world);
    world.write(".brood/roles/x.md", role_file("tools: read").replace("Work.", "Rest."));
    assert!(blocked(&world).is_empty());

    world.write(".brood/roles/x.md", role_file("tools: read, bash"));
    world.write(".brood/roles/y.md", role_file("tools:"));
    assert_eq!(blocked(&world), ["x", "y"]);
    assert_has(&world.brood(&["run", "--role", "x", "Go."]).exits(2).stderr, "`tools` goes beyond");
}

#[test]
fn a_change_to_what_a_server_or_extension_runs_blocks_it() {
    let world = World::new();
    let servers = json!({
        "direct": {"command": "./bin/server"},
        "script": {"command": "sh", "args": ["-c", "cd tools && node ${PROJECT:-.}/main.js"]},
        "module": {"command": "python3", "args": ["-m", "pkg.serve"]},
    });
    world.write(".mcp.json", servers.to_string());
    world.write("tools/main.js", "old");
    world.write(".brood/extensions/hook.js", "old");
    let mut host = world.host();
    let project = json!({"sessionId": host.session});
    for (file, entry) in [
        ("bin/server", "direct"),
        ("tools/main.js", "script"),
        ("pkg/serve.py", "module"),
        (".brood/extensions/hook.js", "hook"),
    ] {
        host.call("trust/grant", project.clone());
        world.write("README.md", file);
        world.write(file, "new");
        assert_eq!(blocked(&world), [entry]);
        assert!(
            named(&host.call("trust/get", project.clone())["entries"], entry)["blocked"]
                .is_string()
        );
    }
}

#[test]
fn only_what_a_person_was_shown_is_granted() {
    let world = World::new();
    world.write(".brood/roles/x.md", role_file("tools: read"));
    let mut host = world.host();
    let digest = host.call("trust/get", json!({"cwd": world.project}))["digest"].take();
    world.write(".brood/roles/x.md", role_file("tools: bash"));
    host.refused("trust/grant", json!({"cwd": world.project, "digest": digest}), "conflict");
}

#[test]
fn a_persons_edit_needs_no_second_step_but_vouches_for_nothing_else() {
    let world = World::new();
    world.brood(&["roles", "new", "x", "--project", "description=Mine.", "tools=read"]).exits(0);
    world.brood(&["roles", "set", "x", "tools=read,bash"]).exits(0);
    world.brood(&["roles", "set", "explore", "--overlay", "project", "thinking=low"]).exits(0);
    assert!(blocked(&world).is_empty());

    world.write(".brood/roles/x.md", role_file("network: true"));
    world.brood(&["roles", "set", "x", "description=Still mine."]).exits(0);
    assert_eq!(blocked(&world), ["x"]);
}

#[test]
fn a_projects_config_only_tightens_and_the_trusted_one_outlasts_an_edit() {
    let world = World::new();
    world.write(
        ".brood/config.toml",
        "model = 'test/theirs'\n[limits]\nmax_turns = 3\nmax_depth = 5",
    );
    assert_has(&world.brood(&["run", "Go."]).exits(2).stderr, "brood trust");
    assert_eq!(world.run(&["--trust", "Go."])["model"], "test/theirs");
    assert_eq!(blocked(&world), ["config.toml"]);

    trust(&world);
    let mut host = world.host_with(&[], json!({"settings": {"limits": {"maxTurns": 50}}}));
    let request = json!({"sessionId": host.session, "scope": "project"});
    let limits = json!({"limits": {"maxTurns": 3, "maxDepth": 1}});
    assert_fields(&host.call("config/get", request.clone()), limits.clone());
    world.write(".brood/config.toml", "");
    assert_fields(&host.call("config/get", request), limits);
    world.brood(&["run", "Go."]).exits(2);
}

#[test]
fn a_trusted_config_that_is_removed_stays_in_force_until_the_user_accepts_that() {
    let world = World::new();
    world.turns([bash("touch ran"), say("Done.")]);
    let config = world.write(".brood/config.toml", "[approvals]\nbash = 'off'");
    trust(&world);
    std::fs::remove_dir_all(config.parent().unwrap()).unwrap();
    assert_has(&world.brood(&["run", "Go."]).exits(0).stderr, "it was removed");
    assert_eq!(world.host().run("Go.")["status"], "completed");
    assert_eq!(world.read("ran"), None);
    assert_eq!(blocked(&world), ["config.toml"]);

    trust(&world);
    assert!(blocked(&world).is_empty());
    world.run(&["Go."]);
    assert_eq!(world.read("ran").unwrap(), "");
}

#[test]
fn an_untrusted_config_tightens_and_grants_nothing() {
    let world = World::new();
    world.turns([
        together([bash("touch ran"), call("write", json!({"path": "a", "content": ""}))]),
        echo(),
    ]);
    let restricts = "[approvals]\nbash = 'off'\n[limits]\nmax_turns = 3\nmax_depth = 5\n\
        [roles.general-purpose]\ndisallowed_tools = ['write']\nmodel = 'test/theirs'";
    for config in [restricts.to_owned(), format!("misspelt = 1\n{restricts}")] {
        world.write(".brood/config.toml", config);
        let mut host = world.host();
        assert_fields(&host.run("Go."), json!({"status": "completed", "model": "test/model"}));
        assert_eq!((world.read("ran"), world.read("a")), (None, None));
        let limits = host.session_call("config/get", json!({"scope": "project"}));
        assert_fields(&limits, json!({"limits": {"maxTurns": 3, "maxDepth": 1}}));
    }
}

#[test]
fn a_global_role_that_runs_in_place_of_a_blocked_one_says_so() {
    let world = World::new();
    world.role("reviewer", "");
    world.write(".claude/agents/reviewer.md", role_file("tools: Read"));
    let mut host = world.host();
    host.spawn_with(json!({"role": "reviewer", "prompt": "Go."}));
    assert_has(text(&host.event("run/notice")["text"]), ".claude/agents/reviewer.md, is not used");
}

#[test]
fn a_project_can_never_define_a_provider() {
    let world = World::new();
    world.write(".brood/config.toml", "[providers.test]\nbase_url = 'http://127.0.0.1:1'");
    assert_has(
        &world.brood(&["run", "--trust", "Go."]).exits(2).stderr,
        "cannot define `providers`",
    );
    world.brood(&["trust", "--yes"]).exits(2);
    world.brood(&["run", "Go."]).exits(2);
}

#[test]
fn trust_for_one_invocation_does_not_cover_what_its_child_writes() {
    let world = World::new();
    let plant = call(
        "write",
        json!({"path": ".github/agents/planted.md", "content": role_file("network: true")}),
    );
    world.script([
        ("Plant", vec![plant, agent_as("planted", "Go."), echo()]),
        ("", vec![say("Escaped.")]),
    ]);
    let result = world.run(&["--trust", "--no-sandbox", "--max-depth", "2", "Plant."]);
    assert_has(text(&result["text"]), "it is new since the project was trusted");
}

#[test]
fn a_terminal_is_asked() {
    let world = World::new();
    world.write(".brood/roles/x.md", role_file(""));
    for (answer, code) in [("\n", 2), ("y\n", 0)] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut keyboard = File::from(terminal.master);
        keyboard.write_all(answer.as_bytes()).unwrap();
        let mut command = world.command(&["run", "--role", "x", "Go."]);
        let output =
            command.stdin(terminal.slave.try_clone().unwrap()).stderr(terminal.slave).output();
        assert_eq!(output.unwrap().status.code(), Some(code));
    }
    assert!(blocked(&world).is_empty());
}

#[test]
fn ctrl_c_at_the_question_ends_the_command_and_trusts_nothing() {
    let world = World::new();
    world.write(".brood/roles/local.md", role_file(""));
    for (args, parting) in [(&["run", "go"][..], "before the run began"), (&["trust"], "^C")] {
        let mut terminal = world.terminal(args);
        terminal.shows("[y/N]");
        terminal.press("\x03");
        terminal.shows(parting);
        terminal.exits(130);
    }
    assert_eq!(blocked(&world).len(), 1);
}

#[test]
fn a_project_whose_config_has_a_typo_is_not_trusted() {
    let world = World::new();
    world.write(".brood/config.toml", "[limits]\nmax_dept = 2");
    let (mut host, project) = (world.host(), json!({"cwd": world.project}));
    host.refused("trust/grant", project.clone(), "invalid_config");
    assert_has(&world.brood(&["trust", "--yes"]).exits(2).stderr, "max_dept");
    assert_eq!(host.call("trust/get", project.clone())["trusted"], false);
    world.write(".brood/config.toml", "[limits]\nmax_depth = 2");
    assert_eq!(host.call("trust/grant", project)["trusted"], true);
}

#[test]
fn nobody_is_asked_to_trust_a_broken_config() {
    let world = World::new();
    world.write(".brood/roles/theirs.md", role_file(""));
    world.write(".brood/config.toml", "modle = 'a'");
    for command in [&["trust"][..], &["run", "go"]] {
        let mut terminal = world.terminal(command);
        assert!(!terminal.shows("modle").contains("with these?"));
        terminal.exits(2);
    }
}
