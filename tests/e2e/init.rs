//! `brood init`.

use crate::harness::wire::*;
use crate::harness::*;

const CODEX: &str = "../home/.codex/config.toml";
const CLAUDE: &str = "../home/.claude.json";
const OPENCODE: &str = "../home/.config/opencode/opencode.jsonc";

/// A user with no config and no agent.
fn newcomer() -> World {
    let mut world = World::new();
    std::fs::remove_file(world.global.join("config.toml")).unwrap();
    let bin = world.home.join("bin");
    std::fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink("/usr/bin/setsid", bin.join("setsid")).unwrap();
    world.env.push(("PATH", bin.display().to_string()));
    world
}

/// The same, with a key for a provider that has these models.
fn with_key(ids: &'static [&str]) -> (World, Wire) {
    let (mut world, server) = (newcomer(), model_server([]));
    server.respond(move |_| {
        Answer::json(200, &json!({"data": Vec::from_iter(ids.iter().map(|id| json!({"id": id})))}))
    });
    world.env.push(("OPENAI_API_KEY", "sk-made-up-for-the-test".into()));
    world.env.push(("OPENAI_BASE_URL", server.url.clone()));
    (world, server)
}

fn config(world: &World) -> String {
    world.read(world.global.join("config.toml")).unwrap_or_default()
}

#[test]
fn it_sets_a_model_and_adds_brood_to_each_agent_and_keeps_all_else() {
    let (world, _server) = with_key(&["gpt-4.1", "gpt-5.2", "gpt-5.2-mini", "text-embedding-3"]);
    world.write(CODEX, "# mine\nmodel = 'x'\n\n[mcp_servers.docs]\ncommand = 'docs'\n");
    world.write(OPENCODE, "\u{feff}{\r\n  // mine\r\n  \"theme\": \"dark\",\r\n}\r\n");
    world.write("../home/bin/claude", "");
    let said = world.brood(&["init", "--yes"]).exits(0).stdout;
    assert_eq!(said.matches("Added brood").count(), 3, "{said}");
    assert_eq!(config(&world), "model = \"openai/gpt-5.2\"\n");

    let files = [CODEX, OPENCODE, CLAUDE].map(|it| world.read(it).unwrap());
    assert!(files[0].starts_with("# mine\nmodel = 'x'\n\n[mcp_servers.docs]\ncommand = 'docs'\n"));
    assert_has(&files[0], "\"OPENAI_API_KEY\"");
    assert!(
        files[1]
            .starts_with("\u{feff}{\r\n  // mine\r\n  \"theme\": \"dark\",\r\n  \"mcp\": {\r\n")
    );
    assert!(
        files.iter().all(|it| it.contains(env!("CARGO_BIN_EXE_brood")) && !it.contains("sk-made"))
    );

    let again = world.brood(&["init", "--yes"]).exits(0).stdout;
    assert_eq!(again.matches("has brood already").count(), 3, "{again}");
    assert_eq!([CODEX, OPENCODE, CLAUDE].map(|it| world.read(it).unwrap()), files);
}

#[test]
fn on_a_terminal_it_asks_about_the_model_and_each_agent() {
    let (world, _server) = with_key(&["gpt-4.1", "gpt-5.2"]);
    world.write(CLAUDE, "{}");
    world.write(CODEX, "");
    let mut terminal = world.terminal(&["init"]);
    for (shown, keys) in [
        ("1. openai/gpt-5.2", "openai/typo\n"),
        ("there is no openai/typo", "openai/gpt-4.1\n"),
        ("Add brood to Claude Code", "n\n"),
        ("Add brood to Codex", "\n"),
    ] {
        terminal.shows(shown);
        terminal.press(keys);
    }
    terminal.exits(0);
    assert_has(&config(&world), "openai/gpt-4.1");
    assert_eq!(world.read(CLAUDE).unwrap(), "{}");
    assert_has(&world.read(CODEX).unwrap(), "[mcp_servers.brood]");
}

#[test]
fn a_step_that_fails_says_why_and_the_others_are_done() {
    let world = newcomer();
    world.write(CLAUDE, "{\"mcpServers\": ");
    world.write(CODEX, "");
    assert_has(&world.brood(&["init"]).exits(2).stderr, "--yes");
    let told = world.brood(&["init", "--yes"]).exits(1).stderr;
    assert_has(&told, "no provider has a key");
    assert_has(&told, ".claude.json: it is not JSON");
    assert_eq!(world.read(CLAUDE).unwrap(), "{\"mcpServers\": ");
    assert_has(&world.read(CODEX).unwrap(), "[mcp_servers.brood]");
    assert_eq!(config(&world), "");
}

#[test]
fn a_second_run_passes_on_the_variables_that_were_set_since() {
    let (mut world, _server) = with_key(&["gpt-5.2"]);
    let gemini = "../home/g/.gemini/settings.json";
    world.env.push(("GEMINI_CLI_HOME", world.home.join("g").display().to_string()));
    world.write(CODEX, "[mcp_servers.brood]\ncommand = 'mine'\nenv_vars = ['MINE']\n");
    world.write(gemini, "{}");
    world.write(world.global.join("mcp.json"), r#"{"s": {"url": "http://127.0.0.1/${TEAM}"}}"#);
    world.brood(&["init", "--yes"]).exits(0);
    let later = ["GROQ_API_KEY", "NODE_EXTRA_CA_CERTS", "TEAM"];
    world.env.extend(later.map(|name| (name, "made-up".into())));
    world.brood(&["init", "--yes"]).exits(0);
    let codex = world.read(CODEX).unwrap();
    for name in later.iter().chain(&["'mine'", "MINE", "OPENAI_API_KEY", "GEMINI_CLI_HOME"]) {
        assert_eq!(codex.matches(name).count(), 1, "{name}: {codex}");
    }
    assert_has(&world.read(gemini).unwrap(), r#""GROQ_API_KEY": "$GROQ_API_KEY""#);
    assert!(!world.brood(&["init", "--yes"]).exits(0).stdout.contains("Added"));
}

#[test]
fn links_stay_links_and_a_read_only_file_stays_as_it_is() {
    let (world, _server) = with_key(&["gpt-5.2"]);
    world.write(CODEX, "");
    let pi = "../home/.pi/agent/mcp.json";
    world.write(pi, "{}");
    world.write(OPENCODE, "{}");
    let home = world.home.clone();
    std::os::unix::fs::symlink("dot.json", home.join(".claude.json")).unwrap();
    world.write("../home/bin/claude", "");
    std::fs::hard_link(home.join(".codex/config.toml"), home.join("dot.toml")).unwrap();
    let read_only = std::os::unix::fs::PermissionsExt::from_mode(0o444);
    std::fs::set_permissions(world.project.join(OPENCODE), read_only).unwrap();
    assert_has(&world.brood(&["init", "--yes"]).exits(1).stderr, "it is read-only");
    assert_eq!(world.read(OPENCODE).unwrap(), "{}");
    for file in ["dot.json", "dot.toml"] {
        assert_has(&world.read(home.join(file)).unwrap(), "--max-wait");
    }
    let report = world.brood(&["doctor", "--json"]).stdout;
    assert!(!report.contains("does not act on"), "{report}");
}

#[test]
fn a_claude_json_of_many_megabytes_is_read_and_edited() {
    let (world, _server) = with_key(&["gpt-5.2"]);
    let own = json!({"history": "x".repeat(5 << 20), "mcpServers": {"mine": {"command": "x"}}});
    let cut = r#""cut": "\ud83d \\ud","#;
    world.write(CLAUDE, own.to_string().replacen('{', &format!("{{{cut}"), 1));
    world.brood(&["init", "--yes"]).exits(0);
    assert!(world.read(CLAUDE).unwrap().contains(cut));
    let listed = world.brood(&["mcp", "list", "--json"]).json();
    assert_eq!(list(&listed["servers"]).len(), 2);
}

#[test]
fn a_cloud_that_claude_code_is_set_up_for_gives_the_model() {
    let (mut world, server) = (newcomer(), model_server([]));
    world.env.push(("CLAUDE_CODE_USE_BEDROCK", "1".into()));
    world.env.push(("AWS_REGION", "us-east-1".into()));
    world.env.push(("AWS_BEARER_TOKEN_BEDROCK", "made-up-for-the-test".into()));
    world.env.push(("ANTHROPIC_BEDROCK_BASE_URL", server.url.clone()));
    world.env.push(("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", server.url.clone()));
    world.brood(&["init", "--yes"]).exits(0);
    assert_has(&config(&world), "bedrock/global.anthropic.claude-sonnet");
}

#[test]
fn an_entry_that_starts_another_copy_gets_this_one_and_keeps_its_settings() {
    let (world, _server) = with_key(&["gpt-5.2"]);
    world.write(CODEX, "[mcp_servers.brood]\ncommand = '/gone/brood'\nargs = ['mine']\n");
    world.write(
        CLAUDE,
        r#"{"mcpServers": {"brood": {"command": "/gone/brood", "args": ["mine"]}}}"#,
    );
    world.write(OPENCODE, r#"{"mcp": {"brood": {"command": ["/gone/brood", "mine"]}}}"#);
    let said = world.brood(&["init", "--yes"]).exits(0).stdout;
    assert_eq!(said.matches("in place of /gone/brood").count(), 3, "{said}");
    for file in [CODEX, CLAUDE, OPENCODE].map(|it| world.read(it).unwrap()) {
        assert!(file.contains(env!("CARGO_BIN_EXE_brood")) && file.contains("mine"), "{file}");
        assert!(!file.contains("gone"), "{file}");
    }
    assert!(!world.brood(&["init", "--yes"]).exits(0).stdout.contains("Added"));
}

#[test]
fn a_copy_among_the_projects_packages_is_not_added() {
    let (mut world, _server) = with_key(&["gpt-5.2"]);
    world.write(CLAUDE, "{}");
    world.write(".git/HEAD", "ref: refs/heads/main\n");
    world.write(".git/objects/none", "");
    world.write(".git/refs/none", "");
    let bin = world.project.join("node_modules/.bin");
    std::fs::create_dir_all(&bin).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_brood"), bin.join("brood")).unwrap();
    world.env.push(("PATH", bin.display().to_string()));
    assert_has(&world.brood(&["init", "--yes"]).exits(1).stderr, "where a run could replace it");
    assert_eq!(world.read(CLAUDE).unwrap(), "{}");
}
