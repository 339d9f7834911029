//! `brood mcp`, and the demo.

use super::*;

#[test]
fn the_overview_gives_reasons_hides_secrets_and_has_no_effect() {
    let world = World::new();
    let wires = Tripwires::new(&world);
    let more = json!({
        "off": {"command": "x", "args": ["--token", "hush"], "env": {"A": "hush"}, "disabled": true},
        "broken": {"args": ["hush"]},
    });
    world.servers(with(wires.entries.clone(), more));
    world.write(".mcp.json", json!({"local": {"url": "https://a.example/?key=hush"}}).to_string());
    world.write(".pi/mcp.json", "{");

    let overview = world.host().session_call("mcp/overview", json!({}));
    assert_eq!(world.brood(&["mcp", "list", "--json"]).json(), overview);
    let expected = [
        ("off", "disabled", "disabled in"),
        ("broken", "invalid", "`command` or `url`"),
        ("local", "blocked", "brood trust"),
    ];
    let shown = world.brood(&["mcp", "list"]).exits(0).stdout;
    for (name, status, reason) in expected {
        assert_eq!(named(&overview["servers"], name)["status"], status);
        assert_has(&shown, reason);
        world.brood(&["mcp", "test", name]).exits(2);
    }
    assert_has(&shown, ".pi/mcp.json: it is not JSON");
    assert!(!format!("{overview}{shown}").contains("hush"), "{shown}");
    assert_eq!(wires.tripped(&world, &shown), [false; 4]);
}

#[test]
fn a_test_starts_one_server_and_leaves_nothing() {
    let world = world_with(&["stubborn", "flawed"], json!({}));
    let tested = world.brood(&["mcp", "test", "s", "--json"]).exits(0).json();
    assert_eq!(tested["protocolVersion"], "2024-11-05");
    assert_eq!(named(&tested["tools"], "echo")["readOnly"], true);
    assert_has(text(&tested["problems"][0]), "`flawed` is left out");
    assert_has(&world.brood(&["mcp", "test", "gone"]).exits(2).stderr, "no MCP server `gone`");
    assert_has(&world.brood(&["mcp", "login", "s"]).exits(1).stderr, "only a server with a `url`");
}

#[test]
fn a_login_is_kept_refreshed_and_masked() {
    let world = world_with(&[], json!({}));
    let python = |args: &[&str]| {
        let mut command = world.program("python3");
        command.args(args);
        Running::start(command)
    };
    let mut server = python(&[&format!("{FIXTURES}/oauth.py")]);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    world.servers(json!({"s": {"url": server.json_line(), "oauth": {"callbackPort": port}}}));
    assert_has(&world.brood(&["mcp", "test", "s"]).exits(1).stderr, "run `brood mcp login s`");

    let mut login = world.start(&["mcp", "login", "s"]);
    let browse = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])";
    let address = login.line();
    assert_has(&address, &format!("localhost%3A{port}%2Fcallback"));
    python(&["-c", browse, address.trim()]).finish().exits(0);
    login.finish().exits(0);
    assert_has(&world.brood(&["mcp", "test", "s"]).exits(0).stdout, "Protocol: 2026-07-28");
    assert_eq!(world.answer_to([of_s("whoami"), of_s("whoami")]), "2: [secret]\n");
    assert_eq!(world.answer_to([of_s("whoami")]), "3: [secret]\n");
}

#[test]
fn the_demo_makes_a_call_and_is_denied_another() {
    let shown = World::new().brood(&["demo"]).exits(0).stdout;
    assert_has(&shown, "The counter is at 0");
    assert_has(&shown, "`counter` is denied: this run is read-only");
}

#[test]
fn a_server_that_is_missing_because_of_a_typo_in_its_file_says_so() {
    let world = World::new();
    world.select(&["s"], "");
    world.write(world.global.join("mcp.json"), r#"{"s": {"command": "true"}"#);
    for args in
        [&["run", "--role", "user", "go"][..], &["mcp", "test", "s"], &["roles", "show", "user"]]
    {
        let Finished { stdout, stderr, .. } = world.brood(args);
        assert_has(&(stdout + &stderr), "mcp.json: it is not JSON: Unterminated object");
    }
}
