//! The user's keys and agent config, where they lie in a run's own workspace.

use std::os::unix::fs::symlink;

use crate::harness::script::{bash, call, echo, together};
use crate::harness::*;

fn write(path: &str) -> Value {
    call("write", json!({"path": path, "content": "changed"}))
}

#[test]
fn a_key_that_no_run_has_used_is_masked_and_withheld_under_any_name() {
    let mut world = World::new();
    world.env.extend([("OTHER_KEY", "sk-never-used".into()), ("ALIAS", "sk-never-used".into())]);
    world.config("[sandbox]\nenv = ['ALIAS']\n[providers.other]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:1'\napi_key = '$OTHER_KEY'");
    world.write(".env", "KEY=sk-never-used\n");
    world.turns([bash("cat .env; echo ${#ALIAS}"), echo()]);
    assert_eq!(world.run(&["go"])["text"], "KEY=[secret]\n0\n");
}

#[test]
fn roles_linked_from_a_project_and_agent_config_at_any_depth_are_protected() {
    let world = World::new();
    let role = world.write("dotfiles/agents/explore.md", role_file("name: helper"));
    std::fs::create_dir(world.home.join(".claude")).unwrap();
    symlink(role.parent().unwrap(), world.home.join(".claude/agents")).unwrap();
    let paths = [
        "dotfiles/agents/explore.md",
        "sub/.claude/settings.json",
        "sub/.mcp.json",
        ".vscode/mcp.json",
    ];
    world.turns([together(paths.map(write)), echo()]);
    assert_eq!(text(&world.run(&["go"])["text"]).matches("it is protected").count(), paths.len());
}

#[test]
fn file_tools_make_no_directory_named_after_a_variable() {
    let world = World::new();
    world.turns([
        together([write("$TMPDIR/note"), write("~/note"), bash("cat $TMPDIR/note")]),
        echo(),
    ]);
    let answer = world.run(&["go"])["text"].take();
    assert!(text(&answer).contains("full path") && text(&answer).ends_with("changed"), "{answer}");
    assert_eq!(std::fs::read_dir(&world.project).unwrap().count(), 0);
}

#[test]
fn edits_keep_the_comments_inside_lists() {
    let world = World::new();
    let flow = world.write(
        world.global.join("roles/flow.md"),
        role_file("tools: [\n  read, # to look\n  grep\n  ]"),
    );
    let block =
        world.write(world.global.join("roles/block.md"), role_file("tools:\n  - read\n  # - bash"));
    for (name, file, comment) in [("flow", flow, "# to look"), ("block", block, "# - bash")] {
        world.brood(&["roles", "set", name, "tools=read,ls"]).exits(0);
        assert_has(&world.read(file).unwrap(), comment);
        assert_eq!(world.listed(name)["tools"], json!(["read", "ls"]));
    }

    world.config("[sandbox]\nenv = [\n  'A', # first\n  'B', # second\n]");
    world.host().call("config/update", json!({"settings": {"sandbox": {"env": ["A", "B", "C"]}}}));
    assert_has(
        &world.read(world.global.join("config.toml")).unwrap(),
        "\"A\", # first\n  \"B\", # second\n\"C\",\n]",
    );
}
