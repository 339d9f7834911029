//! The instruction files of every tool, as a run's model gets them.

use std::os::unix::fs::symlink;

use crate::harness::wire::answer;
use crate::harness::*;

const API: &str = "openai-chat";

#[test]
fn each_file_arrives_once_with_its_imports_and_the_nearest_last() {
    let world = World::new();
    let server = world.recorded_model(1, "");
    let files = [
        "../home/.pi/agent/CLAUDE.md",
        "../home/.pi/agent/APPEND_SYSTEM.md",
        "../home/.claude/CLAUDE.md",
        "../home/.claude/rules/a.md",
        "../home/.codex/AGENTS.md",
        "../home/.config/opencode/AGENTS.md",
        "../home/.gemini/GEMINI.md",
        "../brood/AGENTS.md",
        "../CLAUDE.md",
        "AGENTS.md",
        "docs/deep/more.md",
        ".claude/CLAUDE.md",
        ".claude/rules/deep/b.md",
        "CLAUDE.local.md",
        ".cursorrules",
        "GEMINI.md",
        ".github/copilot-instructions.md",
    ];
    for (index, file) in files.iter().enumerate() {
        world.write(file, format!("\u{feff}Marker {index}.\r\n"));
    }
    world.write(
        "CLAUDE.md",
        "@AGENTS.md\nSee @docs/rules.md, @copy.md and `@code.md`. Ask @nobody.",
    );
    world.write("docs/rules.md", "@deep/more.md @../CLAUDE.md");
    world.write("copy.md", "Marker 9.");
    world.write("code.md", "Unwanted.");
    world.write(".cursor/rules/on.mdc", "---\nglobs:\nalwaysApply: true\n---\nAlways.");
    world.write(".cursor/rules/off.mdc", "---\ndescription: x\n---\nUnwanted.");
    world.write("sub/AGENTS.md", "Unwanted.");

    world.run(&["go"]);
    let prompt = server.system_prompt();
    let places = files.iter().enumerate().map(|(index, file)| {
        let marker = format!("Marker {index}.");
        assert_eq!(prompt.matches(&marker).count(), 1, "{file}: {prompt}");
        prompt.find(&marker)
    });
    assert!(places.is_sorted(), "{prompt}");
    assert_has(&prompt, "Always.");
    assert!(!prompt.contains("Unwanted") && !prompt.contains("cannot be read"), "{prompt}");
}

#[test]
fn an_override_replaces_agents_md_and_a_variable_moves_a_tools_folder() {
    let mut world = World::new();
    let server = world.recorded_model(1, "");
    world.env.push(("CLAUDE_CONFIG_DIR", world.root.join("moved").display().to_string()));
    world.write("../moved/CLAUDE.md", "Moved.");
    world.write("../home/.claude/CLAUDE.md", "Unwanted.");
    world.write("AGENTS.md", "Unwanted too.");
    world.write("AGENTS.override.md", "Mine.");
    world.run(&["go"]);
    let prompt = server.system_prompt();
    assert_eq!(["Moved.", "Mine.", "Unwanted"].map(|it| prompt.contains(it)), [true, true, false]);
}

#[test]
fn a_projects_import_leaves_it_only_with_trust_and_only_for_markdown() {
    let world = World::new();
    let server = world.recorded_model(2, "");
    for file in ["notes.md", "linked.md", "diary.txt", ".ssh/keys.md", "rules/a.md"] {
        world.write(world.home.join(file), format!("Text of {file}"));
    }
    world.write(".env", "Text of .env");
    world.write("CLAUDE.md", "@~/notes.md @link.md @../home/diary.txt @~/.ssh/keys.md @.env");
    world.write(".claude/CLAUDE.md", "");
    symlink(world.home.join("linked.md"), world.project.join("link.md")).unwrap();
    symlink(world.home.join("rules"), world.project.join(".claude/rules")).unwrap();

    world.run(&["go"]);
    assert!(!server.system_prompt().contains("Text of"), "{}", server.system_prompt());
    assert_has(&server.system_prompt(), "`brood trust` allows it");

    world.brood(&["trust", "--yes"]).exits(0);
    world.run(&["go"]);
    let prompt = server.system_prompt();
    let sent: Vec<_> = prompt.lines().filter_map(|it| it.strip_prefix("Text of ")).collect();
    assert_eq!(sent, ["notes.md", "linked.md", "rules/a.md"]);
}

#[test]
fn a_subfolders_files_and_a_paths_rules_arrive_at_the_first_touch_and_never_again() {
    let world = World::new();
    let read = |path| calls(API, "read", json!({ "path": path }));
    let server = model_server([
        read("top.txt"),
        read("short/a.ts"),
        read("web/src/b.ts"),
        calls(API, "bash", json!({"command": "cat api/x.py"})),
        answer(API, "Done."),
        read("web/src/a.ts"),
        answer(API, "Done."),
    ]);
    world.config(&server.provider("real", API));
    for file in ["top.txt", "web/src/a.ts", "web/src/b.ts", "api/x.py"] {
        world.write(file, "x");
    }
    world.write("AGENTS.md", "Everywhere.");
    world.write("web/AGENTS.md", "Everywhere.");
    world.write("web/CLAUDE.md", "For the web.");
    world.write(".claude/rules/ts.md", "---\npaths:\n  - '**/*.ts'\n---\nFor TypeScript.");
    world.write(
        ".github/instructions/py.instructions.md",
        "---\napplyTo: '**/*.py'\n---\nFor Python.",
    );

    // A rule may be a link, and a file may be reached by one.
    symlink("web/src", world.project.join("short")).unwrap();
    std::fs::rename(world.project.join(".claude/rules/ts.md"), world.project.join("ts.md"))
        .unwrap();
    symlink("../../ts.md", world.project.join(".claude/rules/ts.md")).unwrap();

    let result = world.run(&["--model", "real/m", "go"]);
    world.brood(&["resume", text(&result["runId"]), "again"]).exits(0);
    let markers = ["Everywhere.", "For the web.", "For TypeScript.", "For Python."];
    let counts: Vec<_> =
        server.bodies().iter().map(|body| markers.map(|it| body.matches(it).count())).collect();
    assert_eq!(counts[..4], [[1, 0, 0, 0], [1, 0, 0, 0], [1, 1, 1, 0], [1, 1, 1, 0]]);
    assert_eq!(counts[4..], [[1; 4]; 3]);
}

#[test]
fn settings_name_more_files_and_exclude_some() {
    let world = World::new();
    let server = world.recorded_model(1, "");
    let codex = "developer_instructions = 'Kept 1.'\nproject_doc_fallback_filenames = ['A.md', 'B.md', 'C.md']";
    for (file, text) in [
        ("../home/.codex/config.toml", codex),
        ("B.md", "Kept 2."),
        ("C.md", "Unwanted."),
        (".gemini/settings.json", r#"{"context": {"fileName": ["CTX.md", ".env"]}}"#),
        ("CTX.md", "Kept 3."),
        (".env", "Unwanted."),
        (".claude/settings.json", r#"{"claudeMdExcludes": ["**/CLAUDE.md", "**/rules/old/**"]}"#),
        ("CLAUDE.md", "Unwanted."),
        (".claude/rules/old/a.md", "Unwanted."),
        ("../home/.claude/CLAUDE.md", "Kept 4."),
        ("../home/.copilot/instructions/a.instructions.md", "---\napplyTo: '**'\n---\nKept 5."),
    ] {
        world.write(file, text);
    }
    world.run(&["go"]);
    let prompt = server.system_prompt();
    assert!(prompt.matches("Kept").count() == 5 && !prompt.contains("Unwanted"), "{prompt}");
}
