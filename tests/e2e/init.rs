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
