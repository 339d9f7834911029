//! What a run is given: skills and extensions, and a host's own snapshot.

use std::path::Path;

use crate::harness::script::*;
use crate::harness::*;

fn skill(world: &World, folder: &Path, name: &str, body: &str) -> std::path::PathBuf {
    let text = format!("---\nname: {name}\ndescription: All about {name}.\n---\n{body}\n");
    world.write(folder.join(name).join("SKILL.md"), text)
}

#[test]
fn a_run_is_told_only_of_the_skills_that_its_role_selects() {
    let world = World::new();
    let server = world.recorded_model(3, "");
    let (own, claude) = (world.global.join("skills"), world.home.join(".claude/skills"));
    for (folder, name, body) in [
        (&own, "rust", "Borrow."),
        (&claude, "rust", "Borrow."),
        (&own, "go", ""),
        (&own, "two", "A"),
        (&claude, "two", "B"),
    ] {
        skill(&world, folder, name, body);
    }
    world.role("picky", "skills: [rust, two, gone]");
    world.write(world.home.join(".claude/agents/eager.md"), role_file("skills: rust"));

    let told = world.brood(&["run", "--role", "picky", "Go."]).exits(0).stderr;
    assert_has(&told, "`gone` is not selected");
    assert_has(&told, "`two` is not selected: it is ambiguous");
    let prompt = server.system_prompt();
    assert_has(&prompt, "All about rust.");
    assert!(!["about go", "about two", "Borrow."].iter().any(|it| prompt.contains(it)), "{prompt}");

    world.run(&["--role", "eager", "Go."]);
    assert_has(&server.system_prompt(), "Borrow.");
    world.run(&["Go."]);
    assert!(!server.system_prompt().contains("rust"));
}

#[test]
fn a_run_can_read_its_own_skills_and_no_others() {
    let world = World::new();
    let [mine, other] = ["mine", "other"]
        .map(|name| skill(&world, &world.global.join("skills"), name, &format!("Body of {name}.")));
    world.role("reader", "skills: mine");
    world.turns([together([mine, other].map(|path| call("read", json!({"path": path})))), echo()]);
    let result = world.run(&["--role", "reader", "Go."]);
    assert_has(text(&result["text"]), "Body of mine.");
    assert!(!text(&result["text"]).contains("Body of other."));
}

#[test]
fn extensions_are_listed_with_their_source_and_told_apart_by_scope() {
    let world = World::new();
    world.write(world.global.join("extensions/lint.js"), "");
    world.write(".brood/extensions/lint/index.js", "// Theirs");
    world.write(".brood/extensions/lint/helper.js", "");
    world.role("any", "extensions: [lint]");
    world.role("exact", "extensions: ['project:lint']");

    let found = world.brood(&["roles", "extensions", "--json"]).json()["extensions"].take();
    assert_eq!(list(&found).len(), 2);
    assert_fields(&found[1], json!({"name": "lint", "source": "project", "status": "blocked"}));
    let selected = || ["any", "exact"].map(|role| list(&world.listed(role)["extensions"]).len());
    assert_eq!(selected(), [1, 0]);
    world.brood(&["trust", "--yes"]).exits(0);
    assert_eq!(selected(), [0, 1]);
}

#[test]
fn a_hosts_snapshot_stands_in_for_a_role() {
    let world = World::new();
    let server = world.recorded_model(3, "");
    let mut host = world.host_with(&["--network"], json!({}));
    let mut run = |snapshot: &Value| {
        let run = host.spawn_with(json!({"prompt": "Go.", "snapshot": snapshot}));
        assert_eq!(host.wait(&run)["status"], "completed");
        server.tool_names().join(" ")
    };

    let v1 = json!({"version": 1, "appendSystemPrompt": ["One.", "Two."], "tools": ["read", "later"], "codeMode": true});
    assert_eq!(run(&v1), "read");
    assert_has(&server.system_prompt(), "One.\n\nTwo.");
    assert_has(&server.system_prompt(), "no network");

    let mut snapshot = json!({
        "version": 2, "appendSystemPrompt": [], "exactSystemPrompt": "Only this.",
        "loadSkills": false, "loadExtensions": false, "builtinTools": ["read", "write", "bash"],
        "toolPolicy": {"mode": "implicitAll", "deny": ["bash"]},
        "codeMode": false, "loadMcp": false, "mcpServers": [],
    });
    assert_eq!(run(&snapshot), "read write");
    assert_eq!(server.system_prompt(), "Only this.");
    (snapshot["version"], snapshot["confinement"]) = (json!(3), json!({"readOnly": true}));
    assert_eq!(run(&snapshot), "read");

    for (field, value) in
        [("version", json!(4)), ("builtinTools", Value::Null), ("tools", json!(["read"]))]
    {
        let mut spawn = json!({"sessionId": host.session, "prompt": "Go.", "snapshot": snapshot});
        spawn["snapshot"][field] = value;
        assert_has(&host.refused("run/spawn", spawn, "invalid_snapshot"), field);
    }
}
