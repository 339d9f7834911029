use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::resources::Found;

fn read(dialect: Dialect, text: &str) -> Result<Role, String> {
    let role =
        parse::fields(text, dialect).and_then(|it| parse::file("sample", text, &it, dialect));
    role.map_err(|fault| fault.to_string())
}

fn role(dialect: Dialect, keys: &str) -> Role {
    read(dialect, &format!("---\ndescription: A sample.\n{keys}\n---\nWork.\n")).unwrap()
}

fn changed(dialect: Dialect, text: &str, changes: Value) -> String {
    edit::change("sample", text, dialect, changes.as_object().unwrap()).unwrap().0
}

#[test]
fn each_dialect_gets_the_tools_that_its_file_allows() {
    use Dialect::*;
    for (dialect, keys, tools) in [
        (Brood, "", "read write edit grep find ls bash web_fetch agent"),
        (Brood, "tools:", ""),
        (
            Brood,
            "Tools: READ; grep, ext:lint/check, host:open",
            "read grep ext:lint/check host:open",
        ),
        (Brood, "readOnly: yes\ndisallowed-tools: ag*", "read grep find ls bash web_fetch"),
        (Claude, "tools: Read, Glob, MultiEdit, WebFetch, Task", "read edit find web_fetch agent"),
        (
            Claude,
            "tools: Read, Bash(git add:*, git diff:*), Agent(worker)",
            "read bash(git add *, git diff *) agent(worker)",
        ),
        (Claude, "tools: Bash(git:*), Bash", "bash"),
        (Claude, "tools: Read, Bash\ndisallowedTools: Bash(rm:*)", "read bash(not rm *)"),
        (Claude, "tools: Read, Edit\npermissionMode: plan\nread_only: false", "read"),
        (Claude, "tools: Read, Bash\nhooks: {PreToolUse: [{matcher: Bash}]}", "read bash(ask)"),
        (Copilot, "tools: [edit, search, execute]", "read write edit grep find ls bash"),
        (Gemini, "tools: [read_file, replace, list_directory]", "read edit ls"),
        (OpenCode, "tools: {edit: false, task: false}", "read grep find ls bash web_fetch"),
        (OpenCode, "tools: {'*': false, glob: true}", "find"),
        (
            OpenCode,
            "permission: {edit: deny, bash: ask}",
            "read grep find ls bash(ask) web_fetch agent",
        ),
        (
            OpenCode,
            "tools: {bash: false}\npermissions: {'*': deny, bash: allow, list: allow}",
            "ls",
        ),
        (OpenCode, "permission: {'*': deny, bash: {'*': allow, 'rm *': deny}}", "bash(not rm *)"),
        (Pi, "tools: read, bash\nexcludeTools: bash", "read"),
    ] {
        assert_eq!(role(dialect, keys).tool_names().join(" "), tools, "{keys}");
    }
}

#[test]
fn conditions_on_a_tool_are_kept_as_rules() {
    let rule = |allow: &[&str], otherwise| {
        let allow = allow.iter().map(|&it| it.into()).collect();
        [ToolRule { tool: "bash".into(), allow, otherwise, ..ToolRule::default() }]
    };
    assert_eq!(
        role(Dialect::Claude, "tools: Bash(git:*)").tool_rules,
        rule(&["git *"], Permission::Deny)
    );
    let asking = role(Dialect::OpenCode, "permission: {bash: {'*': ask, 'ls *': allow}}");
    assert_eq!(asking.tool_rules, rule(&["ls *"], Permission::Ask));
}

#[test]
fn dialects_have_their_own_particulars() {
    let pi = role(
        Dialect::Pi,
        "model: local/big:high\nskills: [a]\nload_skills: false\nload_extensions: true",
    );
    assert_eq!((pi.model.unwrap(), pi.thinking), ("local/big".into(), Some(Thinking::High)));
    assert_eq!((pi.skills, pi.extensions), (Selection::None, Selection::All));
    assert_eq!(role(Dialect::Pi, "model: ollama/small:8b").model.unwrap(), "ollama/small:8b");
    assert_eq!(role(Dialect::Gemini, "timeout_mins: 2").timeout, Some(Duration::from_secs(120)));
    let codex = "description = 'A'\nsandbox_mode = 'read-only'\ndeveloper_instructions = 'Look.'\n[mcp_servers.docs]\nurl = 'x'";
    let codex = read(Dialect::Codex, codex).unwrap();
    assert!(codex.read_only && codex.prompt == "Look." && codex.unscoped_servers.is_empty());
    assert!(codex.problems[0].contains("never launched"));
}

#[test]
fn a_description_need_not_be_yaml() {
    let text = "\n---\ndescription: Use when: testing.\nuser: \"Hi\" there\n<example>\ntools: Read\n---\nWork.";
    let role = read(Dialect::Claude, text).unwrap();
    assert_eq!(role.description, "Use when: testing.\nuser: \"Hi\" there\n<example>");
    assert_eq!(role.tool_names(), ["read"]);
}

#[test]
fn a_restriction_that_cannot_be_read_breaks_the_role() {
    for (keys, fault) in [
        ("tools: [read", "line 3: `tools` is not valid YAML"),
        ("  read_only: true", "line 3: `read_only` must not be indented"),
        ("read_only:true", "line 3: `read_only`"),
        ("read_only = true", "line 3: `read_only`"),
        ("read_only: maybe", "line 3: `read_only`: expected true or false"),
        ("read_onyl: true", "did you mean `read_only`"),
        ("tools: read\ntools: bash", "line 4: `tools` is given twice"),
        ("tools: read\nallowed-tools: bash", "disagrees"),
        ("disallowed_tools: wrte", "did you mean `write`"),
        ("permission: {bash: never}", "allow, ask, deny"),
        ("permissionMode: planning", "expected one of plan"),
    ] {
        let error =
            read(Dialect::Brood, &format!("---\ndescription: A\n{keys}\n---\n")).unwrap_err();
        assert!(error.contains(fault), "{keys}: {error}");
    }
}

#[test]
fn an_edit_changes_only_what_was_asked() {
    let before = "---\n# Mine\ndescription: Use when: asked\ncolor: red\ntools: Read, Grep  # few\nskills:\n  # why\n  - a\n  - b\nload_skills: false\nmaxTurns: 3\n---\n\nWork.\n";
    let changes = json!({"tools": ["read", "find"], "skills": ["a", "c"], "max_turns": null, "model": "a/b: c"});
    let after = "---\n# Mine\ndescription: Use when: asked\ncolor: red\ntools: Read, Glob  # few\nskills:\n  # why\n  - a\n  - c\nload_skills: true\nmodel: \"a/b: c\"\n---\n\nWork.\n";
    assert_eq!(changed(Dialect::Claude, before, changes), after);
    assert_eq!(
        changed(Dialect::Claude, before, json!({"prompt": "Rest."})),
        before.replace("Work.", "Rest.")
    );

    let disabled = "---\ndescription: A\ndisable: true\n---\n";
    assert_eq!(
        changed(Dialect::OpenCode, disabled, json!({"enabled": true})),
        disabled.replace("true", "false")
    );
    let codex = "description = 'A' # mine\nmodel = 'a' # pinned\n";
    assert_eq!(
        changed(Dialect::Codex, codex, json!({"model": "b"})),
        codex.replace("'a'", "\"b\"")
    );
}

#[test]
fn an_edit_means_what_was_asked_or_is_refused() {
    let before = "---\ndescription: A\nskills: a, b\nmodel: a\n---\n";
    let after = |changes| read(Dialect::Brood, &changed(Dialect::Brood, before, changes)).unwrap();
    assert_eq!(after(json!({"skills": ["all"]})).skills, Selection::Named(vec!["all".into()]));
    assert_eq!(after(json!({"model": ["b", "c"]})).model.unwrap(), "b");
    assert_eq!(after(json!({"prompt": "a\r\nb"})).prompt, "a\nb");
    let breaks = "a\u{85}b \u{2028} c:\u{7f}";
    assert_eq!(after(json!({"description": breaks})).description, breaks);

    let codex = "description = 'A'\npermission.bash.'a *' = 'allow'\n";
    let codex = changed(Dialect::Codex, codex, json!({"permission": {"bash": {"b *": "allow"}}}));
    assert_eq!(read(Dialect::Codex, &codex).unwrap().tool_rules[0].allow, ["b *"]);

    let (indented, removal) = ("---\n description: A\n model: a\n---\n", json!({"model": null}));
    let refused = edit::change("sample", indented, Dialect::Brood, removal.as_object().unwrap());
    assert!(refused.unwrap_err().message.contains("by hand"));
}

#[test]
fn sending_back_what_was_read_changes_nothing() {
    let text = "---\nname: x\ndescription: A\nload_skills: false\nskills: a,b\ntools: Read,grep\nmax_turns: 0\n---\nWork.\n";
    let read = edit::own_fields(&parse::fields(text, Dialect::Pi).unwrap());
    assert_eq!(changed(Dialect::Pi, text, read.into()), text);
}

#[test]
fn only_a_version_3_snapshot_has_code_mode_or_mcp() {
    for version in [2, 3] {
        let snapshot = json!({
            "version": version, "appendSystemPrompt": [], "builtinTools": [], "toolPolicy": {},
            "loadSkills": false, "skills": ["a"], "loadExtensions": true,
            "codeMode": true, "loadMcp": true, "mcpServers": [{"scope": "global", "name": "a"}],
        });
        let snapshot: brood_protocol::api::HostSnapshot = serde_json::from_value(snapshot).unwrap();
        let role = Role::try_from(snapshot).unwrap();
        assert_eq!(
            [role.code_mode, role.load_mcp, !role.mcp_servers.is_empty()],
            [version == 3; 3]
        );
        assert_eq!((role.skills, role.extensions), (Selection::None, Selection::All));
        assert_eq!(role.hosted.unwrap().version, version);
    }
}

#[test]
fn only_a_widening_goes_beyond_what_was_trusted() {
    for (narrow, wide) in [
        ("tools: read", "tools: read, bash"),
        ("tools: read", ""),
        ("tools: Bash(git:*)", "tools: bash"),
        ("tools: read, ext:a/b", "tools: read"),
        ("tools: mcp__a__b", "tools: mcp__a"),
        ("read_only: true", ""),
        ("disallowed_tools: mcp__a__*", ""),
        ("network: false", ""),
        ("enabled: false", ""),
        ("skills: [a]", "skills: true"),
        (
            "mcp_servers: [{scope: global, name: a, tools: [b]}]",
            "mcp_servers: [{scope: global, name: a}]",
        ),
        ("max_turns: 3", "max_turns: 4"),
        ("isolation: worktree", ""),
    ] {
        let (small, large) = (role(Dialect::Brood, narrow), role(Dialect::Brood, wide));
        assert!(large.wider_than(&small).is_some(), "{wide:?} is wider than {narrow:?}");
        assert_eq!(small.wider_than(&large), None, "{narrow:?} is within {wide:?}");
    }
}

#[test]
fn a_large_catalog_keeps_to_its_share_and_can_be_searched() {
    let found = (0..900).map(|number| {
        let description = format!("Knows topic{number}x.\n- forged: {}", "é".repeat(900));
        let role = Role { name: format!("role-{number}"), description, ..Role::default() };
        Found::new(role.name.clone(), brood_protocol::api::Source::Global, None, Ok(role))
    });
    let catalog = RoleCatalog::new(found.collect(), &[], None, &[]);
    let preview = catalog.describe(Some(40_000), false);
    assert!(preview.text.len() <= 6000 && preview.text.starts_with("- explore (read-only): "));
    assert_eq!(preview.text.lines().count() - 1 + preview.omitted, 904);
    assert!(catalog.search("Topic877x", false).text.starts_with("- role-877: "));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_stored_as_text(text in "[a-z]([a-z :#'\"\\[\\]{},&*!|>%é\\\\\n\t-]|\n---\n|\ntools: bash\n){0,20}[a-z]") {
        let before = "---\ndescription: A # note\ntools: read\n---\nWork.\n";
        let after = read(Dialect::Brood, &changed(Dialect::Brood, before, json!({"description": text, "prompt": text}))).unwrap();
        prop_assert_eq!((&after.description, &after.prompt), (&text, &text));
        prop_assert_eq!(after.tool_names(), ["read"]);
    }

    #[test]
    fn no_description_hides_a_restriction(prose in "[a-z :#'\"\\[\\]{},&*!|>%\\\\\n-]{0,30}") {
        crate::fuzz::roles::role(format!("2---\ndescription: A{prose}\n---\n").as_bytes());
    }
}

#[test]
fn a_list_of_hosts_is_trusted_only_while_it_shrinks() {
    let with = |keys: &str| role(Dialect::Brood, keys);
    let trusted = with("network: [a.test, '*.b.test']");
    for keys in ["network: false", "network: []", "network: 'a.test:443, *.x.b.test'"] {
        assert_eq!(with(keys).wider_than(&trusted), None, "{keys}");
    }
    for keys in
        ["", "network: true", "network: [c.test]", "network: a.test:22", "network: x.b.test"]
    {
        assert_eq!(with(keys).wider_than(&trusted), Some("network"), "{keys}");
    }
    assert_eq!(trusted.wider_than(&with("")), Some("network"));

    let mut narrowed = trusted;
    narrowed.narrow_network(with("network: [a.test, c.test]").network);
    assert_eq!(narrowed.network, with("network: [a.test]").network);
}
