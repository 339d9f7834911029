//! Which model runs, and why.

use crate::harness::script::*;
use crate::harness::*;

#[test]
fn the_strongest_wish_wins() {
    let world = World::new();
    world.config("[aliases]\nsonnet = 'test/aliased'");
    world.role("pinned", "model: Sonnet");
    world.role("open", "model: test/own\nallow_parent_model_override: true");
    world.role("free", "model: inherit");
    let mut host = world.host_with(&[], json!({"model": "test/parent"}));
    let mut check = |mut spawn: Value, model: &str, source: &str| {
        spawn["prompt"] = json!("Go.");
        let run = host.spawn_with(spawn);
        assert_fields(&host.wait(&run), json!({"model": model, "modelSource": source}));
    };
    check(
        json!({"role": "pinned", "model": "test/wish", "modelOverride": "test/a/b:8b"}),
        "test/a/b:8b",
        "override",
    );
    check(json!({"role": "pinned", "model": "no such thing"}), "test/aliased", "role");
    check(json!({"role": "open", "model": "test/wish"}), "test/wish", "requested");
    check(json!({"role": "free", "model": "test/wish"}), "test/wish", "requested");
    check(json!({"role": "free"}), "test/parent", "inherited");
    world.config("subagent_model = 'test/sub'");
    check(json!({"role": "free"}), "test/sub", "subagentModel");
    check(json!({"role": "open"}), "test/own", "role");
}

#[test]
fn a_parent_agents_nonsense_does_not_touch_a_pinned_role() {
    let world = World::new();
    world.role("pinned", "model: test/own\nthinking: low");
    let wish = json!({"description": "d", "prompt": "Below.", "subagent_type": "pinned", "model": {"a": 1}, "thinking": "high"});
    world.script([("Top", vec![call("agent", wish), echo()]), ("", vec![hang("Hm")])]);
    let mut host = world.host_with(&["--max-depth", "2"], json!({}));
    host.spawn("Top.");
    host.event("text/delta");
    assert_fields(
        &host.live_runs()[1],
        json!({"model": "test/own", "modelSource": "role", "thinking": "low"}),
    );
}

#[test]
fn a_bad_binding_is_listed_and_starts_nothing() {
    let world = World::new();
    world.config("[providers.a]\napi = 'scripted'\nmodels = ['same']\n[providers.b]\napi = 'scripted'\nmodels = ['same']");
    for (model, code, fix) in [
        ("nowhere/x", "unknown_model", "[providers]"),
        ("opus", "unknown_model", "opus = \"PROVIDER/ID\""),
        ("same", "ambiguous_model", "a/same or b/same"),
        ("anthropic/x", "unauthenticated", "ANTHROPIC_API_KEY"),
    ] {
        world.role("bad", &format!("model: {model}"));
        assert_has(text(&world.listed("bad")["problems"][0]), fix);
        assert_eq!(
            world.brood(&["run", "--json", "--role", "bad", "Go."]).exits(2).json()["error"]["code"],
            code
        );
    }
    assert_eq!(world.brood(&["runs", "--json"]).json()["runs"], json!([]));
}

#[test]
fn the_list_joins_config_and_catalogs_and_one_failure_hides_nothing() {
    let world = World::new();
    let catalog = wire::Answer::json(200, &json!({"data": [{"id": "z"}, {"id": "a"}]}));
    let (live, down) = (model_server([catalog.clone(), catalog]), model_server([]));
    let providers = live.provider("live", "openai-chat") + &down.provider("down", "openai-chat");
    world.config(&format!("subagent_model = 'live/a'\n{providers}"));
    let mut host = world.host();
    host.call("role/list", json!({}));
    assert!(live.seen().is_empty());

    let listed = host.call("model/list", json!({}));
    let models: Vec<_> = list(&listed["models"]).iter().map(|it| text(&it["model"])).collect();
    assert_eq!(models, ["live/a", "live/z", "test/model"]);
    assert_eq!(listed["problems"][0]["providerId"], "down");
    host.call("model/list", json!({}));
    assert_eq!(live.seen().len(), 1);
    assert_eq!(world.brood(&["models", "--json"]).exits(0).json(), listed);
}

#[test]
fn a_rename_reaches_every_binding_in_broods_own_files() {
    let world = World::new();
    let config = |provider: &str, id: &str| {
        format!(
            "model = \"{provider}/{id}\" # usual\n\n# Mine\n[providers.{provider}]\napi = 'scripted'\nscript = 'script.json'\n\
             models = [\"{id}\", 'other']\n\n[models.\"{provider}/{id}\"]\ncontext_window = 9000\n\n\
             [aliases]\nfast = \"{provider}/{id}\"\n\n[roles.plan]\nmodel = \"{provider}/other\"\n"
        )
    };
    let file = world.write(world.global.join("config.toml"), config("old", "small"));
    world.role("global", "model: small");
    world.write(".brood/roles/local.md", role_file("model: old/small"));
    world.write(".brood/config.toml", "model = 'old/other'");
    let theirs =
        world.write(world.home.join(".pi/agent/agents/theirs.md"), role_file("model: old/small"));
    world.brood(&["trust", "--yes"]).exits(0);

    assert_has(
        &world.brood(&["models", "rename", "old/small", "old/tiny"]).exits(0).stdout,
        "theirs.md: change it by hand",
    );
    // With no project named, it still reaches those that are trusted.
    world.host().call("model/rename", json!({"from": "old", "to": "new"}));
    assert_eq!(world.read(file).unwrap(), config("new", "tiny"));
    assert_has(&world.read(theirs).unwrap(), "old/small");
    for (role, model) in [("global", "new/tiny"), ("local", "new/tiny"), ("explore", "new/other")] {
        assert_eq!(world.run(&["--role", role, "Go."])["model"], model);
    }
}
