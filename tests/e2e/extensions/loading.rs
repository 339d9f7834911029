use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::harness::script::{echo, say};

#[test]
fn only_what_is_selected_and_trusted_is_evaluated() {
    let world = world("");
    world.role("picky", "extensions: [good]");
    world.role("none", "");
    world.extension("good", &tool("greet", "'hello'"));
    world.write(".brood/extensions/planted.js", "throw new Error('planted ran')");
    assert_eq!(world.outputs("x", [use_tool("greet")]), ["hello"]);
    assert_has(
        text(&world.run(&["--role", "x", "--trust", "go"])["error"]["message"]),
        "planted ran",
    );

    world.extension("broken", "throw new Error('broken ran')");
    assert_eq!(world.outputs("picky", [use_tool("greet")]), ["hello"]);
    assert_has(&world.outputs("none", [use_tool("greet")])[0], "no tool named `greet`");
}

#[test]
fn a_failure_to_load_fails_the_run_before_any_turn_and_names_the_line() {
    let world = world("");
    let in_body = |body: &str| format!("export default (brood) => {{\n{body}\n}}");
    let with_schema = "brood.registerTool({name: 'a', description: '', parameters: {type: 'object', required: 1}, run() {}})";
    for (source, expected) in [
        ("\n\nlet = = 1".into(), "bad.js:3: SyntaxError"),
        ("\nnull.x".into(), "bad.js:2: TypeError"),
        ("\nimport fs from 'node:fs'".into(), "bad.js:2: ReferenceError: could not load module"),
        ("\n\nimport './other.js'".into(), "bad.js:3: ReferenceError: could not load module"),
        ("export const a = 1".into(), "bad.js: TypeError: its default export must be a function"),
        ("await new Promise(() => {})".into(), "`bad` did not load: it waits for a promise"),
        (in_body("brood.on('begin', () => {})"), "bad.js:2: TypeError: `on` takes one of start"),
        (in_body("brood.on('start', () => missing())"), "bad.js:2: ReferenceError: missing"),
        (in_body("brood.on('discover', () => ({skill: []}))"), "unknown field `skill`"),
        (in_body(&tool("a b", "1")), "bad.js:2: \"a b\" is no tool name"),
        (in_body(with_schema), "bad.js:2: `a` has bad `parameters`"),
    ] {
        world.write(world.global.join("extensions/bad.js"), source);
        let result = world.run(&["--role", "x", "go"]);
        assert_fields(&result, json!({"status": "failed", "usage": {"own": {"requests": 0}}}));
        assert_has(text(&result["error"]["message"]), expected);
    }
}

#[test]
fn a_module_loads_as_editors_save_it() {
    let world = world("");
    let source = format!(
        "#!/usr/bin/env node\r\nexport default (brood) => {{\r\n{}\r\n}}",
        tool("greet", "'héllo'")
    );
    let wide = format!("\u{feff}{source}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{source}").into_bytes(), wide] {
        world.write(world.global.join("extensions/saved.js"), bytes);
        assert_eq!(world.outputs("x", [use_tool("greet")]), ["héllo"]);
    }
}

#[test]
fn a_resumed_run_has_the_bytes_that_were_frozen() {
    let world = world("");
    world.extension("e", &tool("version", "'first'"));
    world.turns([say("Done."), use_tool("version"), echo()]);
    let run = world.run(&["--role", "x", "go"])["runId"].take();
    world.extension("e", &tool("version", "'second'"));
    assert_eq!(world.brood(&["resume", "--json", text(&run), "again"]).json()["text"], "first");
}

#[test]
fn a_skill_is_added_only_within_the_runs_reach() {
    let world = world("");
    let outside = world.write(world.home.join("private/SKILL.md"), "Private.");
    let skills = json!([
        {"name": "inline", "description": "Given as text.", "text": "Be brief."},
        {"name": "outside", "description": "Out of reach.", "path": outside},
    ]);
    world.extension("e", &format!("brood.on('discover', () => ({{skills: {skills}}}))"));
    let [inline, private] = world.outputs(
        "x",
        [script::bash("cat $TMPDIR/skill-inline.md"), call("read", json!({"path": outside}))],
    );
    assert_eq!(inline, "Be brief.");
    assert_has(&private, "Cannot read");

    let server = world.recorded_model(2, "");
    assert_has(
        &world.brood(&["run", "--role", "x", "go"]).exits(0).stderr,
        "its skill `outside` is left out",
    );
    assert_has(&server.system_prompt(), "skill-inline.md): Given as text.");
    assert!(!server.system_prompt().contains("Out of reach."));

    let mut host = world.host();
    let snapshot = json!({"version": 1, "appendSystemPrompt": [], "exactSystemPrompt": "Exact.", "tools": [], "loadExtensions": true});
    let run = host.spawn_with(json!({"prompt": "go", "snapshot": snapshot}));
    host.wait(&run);
    assert_eq!(server.system_prompt(), "Exact.");
}

#[test]
fn the_project_example_adds_a_tool_at_the_start_and_a_skill() {
    let world = world("");
    install_example(&world, "project");
    let run_script = |name| call("run_script", json!({"name": name}));
    assert_has(&world.outputs("x", [run_script("test")])[0], "no tool named");

    let script = world.write("scripts/test", "#!/bin/sh\necho passed");
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    world.write("CONTRIBUTING.md", "Be kind.");
    let [ran, refused] = world.outputs("x", [run_script("test"), run_script("test; touch x")]);
    assert_eq!(ran, "passed\n");
    assert_has(&refused, "Bad arguments: at `/name`");

    let server = world.recorded_model(1, "");
    world.run(&["--role", "x", "go"]);
    assert_has(&server.system_prompt(), "CONTRIBUTING.md): How to make a change here.");
    assert!(server.tool_names().contains(&"run_script".into()));
}

#[test]
fn a_projects_extension_is_not_resumed_once_trust_is_revoked() {
    let world = world("");
    world.write(".brood/extensions/own.js", "export default () => {};");
    world.brood(&["trust", "--yes"]).exits(0);
    let run = world.run(&["--role", "x", "go"])["runId"].take();
    world.brood(&["trust", "--revoke"]).exits(0);
    assert_eq!(world.brood(&["resume", "--json", text(&run)]).json()["error"]["code"], "untrusted");
}

#[test]
fn promises_that_never_settle_end_their_calls_side_by_side() {
    let world = world("");
    let tools = [
        tool("outer", "Promise.all([ctx.tools.inner({}), ctx.tools.inner({})])"),
        tool("inner", "{ await ctx.tools.ls({}); await new Promise(() => {}); }"),
    ];
    world.write(
        world.global.join("extensions/own.js"),
        format!("export default (brood) => {{ {} }};", tools.concat()),
    );
    world.turns([use_tool("outer"), echo()]);
    assert_has(text(&world.run(&["--role", "x", "go"])["text"]), "can never settle");
}
