//! Config from files, from the socket and from a host's own settings.

use crate::harness::*;

#[test]
fn an_update_applies_at_once_and_keeps_comments_and_keys() {
    let world = World::new();
    let provider = "[providers.far]\napi = 'openai-chat'\nbase_url = 'http://me:hidden@127.0.0.1:1'\napi_key = 'hidden' # mine\nheaders = { x-key = '!echo hidden', x-team = '$TEAM' }";
    world.config(&format!("subagent_model = 'test/a' # cheap\n{provider}"));
    let file = world.global.join("config.toml");
    let before = world.read(&file).unwrap();
    let mut host = world.host();

    let mut config = host.call("config/get", json!({}));
    assert!(!config.to_string().contains("hidden"), "{config}");
    assert_eq!(config["settings"]["providers"]["far"]["headers"]["x-team"], "$TEAM");
    config["settings"]["subagentModel"] = json!("test/b");
    let update = json!({"settings": config["settings"], "revision": config["revision"]});
    assert!(!host.call("config/update", update.clone()).to_string().contains("hidden"));
    assert_eq!(world.read(&file).unwrap(), before.replace("'test/a'", "\"test/b\""));
    assert_eq!(host.run("Go.")["model"], "test/b");

    host.refused("config/update", update, "conflict");
    host.refused(
        "config/update",
        json!({"settings": {"limits": {"maxDepth": 9}}}),
        "invalid_config",
    );
    assert_eq!(
        host.call("config/update", json!({"settings": {"limits": {"maxDepth": 2}}}))["limits"]["maxDepth"],
        2
    );
    assert_has(&world.read(&file).unwrap(), "[limits]\nmax_depth = 2");
}

#[test]
fn after_an_invalid_edit_the_last_good_config_stays_and_no_key_is_quoted() {
    let world = World::new();
    let mut host = world.host();
    world.config("[providers]\nfar = 'hidden'");
    assert_eq!(host.run("Go.")["status"], "completed");
    assert_has(text(&host.event("run/notice")["text"]), "config.toml:3");
    let config = host.call("config/get", json!({}));
    assert_has(text(&config["problems"][0]), "providers.far");
    assert!(!config.to_string().contains("hidden"), "{config}");
}

#[test]
fn a_host_can_keep_everything_in_its_settings() {
    let world = World::new();
    world.role("users", "");
    let server = model_server([wire::answer("openai-chat", "Done.")]);
    let settings = json!({
        "discover": false,
        "providers": {"own": {"api": "openai-chat", "baseUrl": server.url, "apiKey": "the-hosts-key"}},
        "mcpServers": {"docs": {"command": "x"}},
        "approvals": {"timeout": "5m", "agent": "allow", "bash": {"allowlist": ["ls *"]}},
        "roles": {
            "hosts": {"description": "Its own.", "prompt": "Be brief.", "model": "own/small", "tools": ["ls"]},
            "explore": {"loadMcp": true, "mcpServers": ["docs"]},
        },
    });
    let mut host = world.host_with(&[], json!({"settings": settings}));
    let run = host.spawn_with(json!({"role": "hosts", "prompt": "Go."}));
    assert_eq!(host.wait(&run)["model"], "own/small");
    assert_has(&server.seen()[0].head, "the-hosts-key");
    assert_has(&server.system_prompt(), "Be brief.");
    assert_eq!(server.tool_names(), ["ls"]);

    let session = host.session.clone();
    assert_eq!(
        host.call("role/get", json!({"sessionId": session, "name": "explore"}))["mcpServers"][0]["scope"],
        "session"
    );
    host.refused("role/get", json!({"sessionId": session, "name": "users"}), "unknown_role");
    let misspelt =
        json!({"sessionId": session, "settings": {"roles": {"explore": {"raedOnly": true}}}});
    host.refused("session/update", misspelt, "invalid_config");
}
