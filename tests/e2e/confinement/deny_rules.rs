//! Other tools' deny rules, in a project that nobody has trusted.

use super::machine::{Kernel, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

const SECRET: &str = "heron-4471";

fn deny(world: &World, rules: &[&str]) {
    let settings = json!({"permissions": {"deny": rules}});
    world.write(".claude/settings.json", format!("// ours\n{settings}"));
}

fn read(path: &str) -> Value {
    call("read", json!({ "path": path }))
}

#[test]
fn they_bind_the_tools_of_a_run_and_its_children_until_the_global_config_says_no() {
    let world = World::new();
    deny(&world, &["Read(./private/**)", "Edit(/docs/**)", "Bash(curl:*)"]);
    world.write(
        world.home.join(".cursor/cli-config.json"),
        r#"{"permissions": {"deny": ["Read(*.pem)"]}}"#,
    );
    world.write(".cursorignore", "# data\ndump.sql\n");
    world.write("opencode.json", r#"{"permission": {"bash": {"*": "ask", "git push *": "deny"}}}"#);
    for file in ["private/a.md", "deep/key.pem", "dump.sql"] {
        world.write(file, SECRET);
    }
    world.write("src/private/open.txt", "Open.");
    world.write("CLAUDE.md", "@private/a.md");
    let attempts = together([
        read("private/a.md"),
        read("deep/key.pem"),
        read("dump.sql"),
        call("write", json!({"path": "docs/new.md", "content": ""})),
        bash("curl --version"),
        bash("git push"),
        call("grep", json!({"pattern": "heron"})),
        read("src/private/open.txt"),
    ]);
    world.script([("top", vec![agent("leaf"), echo()]), ("leaf", vec![attempts, echo()])]);
    for prompt in ["leaf", "top"] {
        let answer = world.brood(&["run", "--max-depth", "2", prompt]).exits(0).stdout;
        assert_eq!(answer.matches("never allows").count(), 6, "{answer}");
        assert!(answer.contains("Open.") && !answer.contains(SECRET), "{answer}");
    }
    let server = world.recorded_model(1, "");
    world.run(&["go"]);
    assert!(!server.system_prompt().contains(SECRET));

    world.config("obey_deny_rules = false");
    world.turns([read("private/a.md"), echo()]);
    assert_has(&world.brood(&["run", "go"]).exits(0).stdout, SECRET);

    world.config("");
    world.write(".brood/config.toml", "obey_deny_rules = false");
    assert_has(
        &world.brood(&["run", "--trust", "go"]).exits(2).stderr,
        "move it to the global config",
    );
}

#[test]
fn a_rule_that_is_added_later_binds_a_resume() {
    let world = World::new();
    world.write("key.pem", SECRET);
    world.turns([say("Done."), read("key.pem"), echo()]);
    let result = world.run(&["go"]);
    deny(&world, &["Read(*.pem)"]);
    assert_has(
        &world.brood(&["resume", text(&result["runId"]), "on"]).exits(0).stdout,
        "never allows",
    );
}

#[test]
fn a_denied_path_is_closed_to_the_shell_or_doctor_says_that_it_is_not() {
    everywhere(|machine| {
        machine.prepare(&format!(
            "git init -q; mkdir -p private docs app; echo {SECRET} | tee private/a app/.env docs/a; git add private"
        ));
        deny(machine, &["Read(./private/**)", "Read(.env)", "Edit(./docs/**)"]);
        machine.allows(&[], &["grep -q heron docs/a", "touch new app/new"]);
        if machine.check("namespaces")["status"] != "ok" {
            return assert_eq!(machine.check("denied paths")["status"], "warning");
        }
        let attempts = [
            "grep -q heron privat?/a",
            "grep -q heron app/.en?",
            "touch private/b",
            "rm docs/a",
            "mv app moved",
        ];
        machine.refuses(&[], &attempts);
        // git must not take a closed file for a deleted one.
        machine.refuses(&[], &["git diff --name-status | grep ^D"]);
        machine.refuses(&["--role", "verify"], &attempts[..2]);
    });
}

#[test]
fn what_is_not_understood_is_told_by_each_run_and_doctor_lists_all_that_it_found() {
    on(Kernel::Native, |machine| {
        deny(machine, &["Skill(deploy)", "Read(.env)"]);
        machine.write(".gemini/settings.json", "{\"tools\": ");
        let told = machine.brood(&["run", "go"]).exits(0).stderr;
        assert_has(&told, "`Skill(deploy)`");
        assert_has(&told, ".gemini/settings.json");

        machine.write("AGENTS.md", "Same.");
        machine.write("CLAUDE.md", "Same.");
        machine.write(".vscode/mcp.json", r#"{"servers": {"theirs": {"command": "x"}}}"#);
        machine.write("../home/.cursor/mcp.json", r#"{"mine": {"command": "x"}}"#);
        machine.write("../home/.codex/skills/a/SKILL.md", "---\ndescription: A.\n---\n");
        machine.write("../home/.claude/settings.json", r#"{"hooks": {"Stop": []}}"#);
        let report = machine.brood(&["doctor", "--json"]).json();
        for (area, name, status, detail) in [
            ("instructions", "AGENTS.md", "ok", "sent to each run"),
            ("instructions", "CLAUDE.md", "ok", "an earlier file has its text"),
            ("deny rules", ".claude/settings.json", "ok", "bind every run"),
            ("deny rules", ".claude/settings.json", "warning", "Skill(deploy)"),
            ("mcp", ".cursor/mcp.json", "ok", "gives mine"),
            ("mcp", "theirs", "warning", "blocked"),
            ("skills", ".codex/skills", "ok", "gives a"),
            ("not used", ".claude/settings.json", "warning", "`hooks`"),
        ] {
            let is_it = |it: &Value| {
                it["area"] == area
                    && it["status"] == status
                    && text(&it["name"]).ends_with(name)
                    && text(&it["detail"]).contains(detail)
            };
            assert!(list(&report["checks"]).iter().any(is_it), "no {area} {name}: {report:#}");
        }
    });
}

#[test]
fn a_denied_file_that_git_tracks_does_not_stop_a_commit() {
    on(Kernel::Native, |machine| {
        deny(machine, &["Read(*.yml)", "Read(./private/**)"]);
        machine.prepare(
            "git init -q; git config user.name T; git config user.email t@t; mkdir private; \
             echo 1 | tee file app.yml private/a; git add .; git commit -qm first; \
             echo /pp.yml > .git/info/exclude",
        );
        machine.write("pp.yml", SECRET);
        machine
            .turns([bash("cat pp.ym?; echo 2 > file; git add -A; git commit -qam next"), echo()]);
        let is_read = machine.brood(&["run", "go"]).exits(0).stdout.contains(SECRET);
        assert_eq!(is_read, !machine.has_namespaces());
        assert_eq!(machine.prepare("git show --format=%s --name-only"), "next\n\nfile\n");
        assert_has(
            &machine.shell(&[], "ls && head -n1 './app.yml'"),
            "never allows reading ./app.yml",
        );
    });
}

#[test]
fn those_between_the_root_and_the_sessions_folder_bind_only_a_session_there() {
    let world = World::new();
    assert!(world.program("git").args(["init", "-q"]).status().unwrap().success());
    let rules = json!({"permissions": {"deny": ["Read(./key)", "Read(/in/a)", "Read(../up)"]}});
    world.write("[id]/.claude/settings.json", rules.to_string());
    world.write("[id]/deep/opencode.json", r#"{"permission": {"read": {"*.pem": "deny"}}}"#);
    let files = ["[id]/key", "[id]/in/a", "up", "[id]/deep/a.pem", "in/a"];
    let reads = files.map(|file| read(world.write(file, SECRET).to_str().unwrap()));
    world.turns([together(reads), echo()]);
    for (folder, open) in [("[id]/deep", 1), ("[id]", 2), (".", 5)] {
        let mut command = world.command(&["run", "go"]);
        command.current_dir(world.project.join(folder));
        let answer = Running::start(command).finish().exits(0).stdout;
        assert_eq!(answer.matches(SECRET).count(), open, "{folder}: {answer}");
    }
}

#[test]
fn each_place_that_a_tool_reads_binds() {
    let opencode = r#"{"permission": {"read": {"key": "deny"}}}"#;
    let gemini = r#"{"tools": {"exclude": ["read_file(key)"]}}"#;
    for (file, settings, variable) in [
        (".opencode/opencode.json", opencode, None),
        ("../home/.opencode/opencode.jsonc", opencode, None),
        ("../home/.config/opencode/config.json", opencode, None),
        ("../home/o.json", opencode, Some(("OPENCODE_CONFIG", "~/o.json"))),
        ("../home/o/opencode.json", opencode, Some(("OPENCODE_CONFIG_DIR", "../home/o"))),
        ("unread", "", Some(("OPENCODE_CONFIG_CONTENT", opencode))),
        ("unread", "", Some(("OPENCODE_PERMISSION", r#"{"read": {"key": "deny"}}"#))),
        ("../home/g/.gemini/settings.json", gemini, Some(("GEMINI_CLI_HOME", "~/g"))),
    ] {
        let mut world = World::new();
        world.env.extend(variable.map(|(name, value)| (name, value.into())));
        world.write(file, settings);
        world.write("key", SECRET);
        world.turns([read("key"), echo()]);
        let answer = world.brood(&["run", "go"]).exits(0).stdout;
        assert!(answer.contains("never allows"), "{file} {variable:?}: {answer}");
    }
}

#[test]
fn a_roles_own_denials_and_its_entry_in_the_settings_bind_the_shell() {
    on(Kernel::Native, |machine| {
        let role = "---\npermission:\n  read: {'*.pem': deny}\n---\nGo.";
        machine.write(machine.home.join(".config/opencode/agents/r.md"), role);
        let entry = |fields: Value| json!({"agent": {"r": fields}}).to_string();
        let own = machine.home.join(".config/opencode/opencode.json");
        machine.write(own, entry(json!({"description": "Reads."})));
        machine.write("opencode.json", entry(json!({"permission": {"read": {"b": "deny"}}})));
        machine.write("a.pem", SECRET);
        machine.write("b", SECRET);
        let answer = |command: &str| {
            machine.turns([bash(command), echo()]);
            machine.brood(&["run", "--role", "r", "go"]).exits(0).stdout
        };
        assert_has(&answer("cat a.pem"), "never allows reading a.pem");
        assert_has(&answer("cat b"), "never allows reading b");
        assert_eq!(answer("cat a.pe?").contains(SECRET), !machine.has_namespaces());
        let report = machine.brood(&["doctor", "--json"]).json();
        assert!(list(&report["checks"]).iter().all(|it| it["area"] != "mcp"), "{report:#}");
    });
}

#[test]
fn a_typo_in_a_file_with_deny_rules_starts_no_run() {
    let world = World::new();
    world.turns([say("Done.")]);
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(key)"}}"#);
    let refusal = world.brood(&["run", "go"]).exits(2).stderr;
    assert_has(&refusal, ".claude/settings.json has deny rules that cannot be read");
    world.config("obey_deny_rules = false");
    world.brood(&["run", "go"]).exits(0);
}

#[test]
fn ask_rules_need_a_person_and_leave_other_calls_alone() {
    let world = World::new();
    let settings = json!({"permissions": {"ask": ["Bash(touch:*)", "Edit"]}});
    world.write(".claude/settings.json", settings.to_string());
    world.write("opencode.json", r#"{"permission": {"bash": {"mkdir *": "ask"}}}"#);
    let write = call("write", json!({"path": "c", "content": ""}));
    world.turns([
        together([
            bash("touch a"),
            bash("mkdir b"),
            write,
            bash("x=free; echo $x > file; cat file"),
        ]),
        echo(),
    ]);
    let answer = world.brood(&["run", "--on-ask", "deny", "go"]).exits(0).stdout;
    assert_eq!(answer.matches("needs a person's approval").count(), 3, "{answer}");
    assert_has(&answer, "free");
}

#[test]
fn a_recursive_search_shows_no_line_of_a_denied_file() {
    everywhere(|machine| {
        machine.prepare(&format!(
            "git init -q; mkdir app; printf 'before\\n{SECRET}\\n' > app/a.yml; echo heron > open; git add ."
        ));
        deny(machine, &["Read(*.yml)"]);
        let found = machine.shell(&[], "grep -rn -B1 heron . --exclude-dir=.git; git grep heron");
        assert!(found.contains("open:heron") && !found.contains(SECRET), "{found}");
        assert!(!found.contains("before"), "{found}");
    });
}
