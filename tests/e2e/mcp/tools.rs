//! What a model is offered, and what it gets back.

use super::*;
use crate::harness::script::together;

const RESOURCE_TOOLS: [&str; 3] =
    ["list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"];

/// The names that `user` is offered at each turn, when its model makes these calls and then ends.
fn offered(world: &World, turns: &[(&str, Value)]) -> Vec<Vec<String>> {
    let calling =
        turns.iter().map(|(name, arguments)| calls("openai-chat", name, arguments.clone()));
    let model = model_server(calling.chain([wire::answer("openai-chat", "Done.")]));
    // A project's `s` writes its log outside the project.
    let provider = model.provider("test", "openai-chat");
    let config = format!("model = 'test/model'\nsandbox.mcp.s.enabled = false\n{provider}");
    world.write(world.global.join("config.toml"), config);
    world.brood(&["run", "--role", "user", "go"]).exits(0);
    let names = |seen: wire::Seen| {
        list(&seen.body["tools"]).iter().map(|it| text(&it["function"]["name"]).into()).collect()
    };
    model.seen().into_iter().map(names).collect()
}

fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|it| it == name)
}

#[test]
fn every_page_is_offered_and_a_change_shows_at_the_next_turn() {
    let world = world_with(&["flawed"], json!({}));
    let turns = offered(&world, &[("mcp__s__grow", json!({})), ("mcp__s__late", json!({}))]);
    assert!(has(&turns[0], "mcp__s__crash") && has(&turns[0], "mcp__s__bare"), "{turns:?}");
    assert!(!has(&turns[0], "mcp__s__flawed") && !has(&turns[0], "tool_search"));
    assert!(!has(&turns[0], "mcp__s__late") && has(&turns[1], "mcp__s__late"));
    assert_eq!(world.log("s"), ["start", "grow", "late"]);
}

#[test]
fn names_fit_and_each_leads_to_its_own_server_and_tool() {
    let world = world_with(&[], json!({}));
    world.write(".mcp.json", json!({"s": world.server("other", &[])}).to_string());
    world.brood(&["trust", "--yes"]).exits(0);
    world.role(
        "user",
        "load_mcp: true\nmcp_servers: [{scope: global, name: s}, {scope: project, name: s}]",
    );
    let mut names = offered(&world, &[]).remove(0);
    names.retain(|name| name.starts_with("mcp__s__get") || name.starts_with("mcp__s__xx"));
    assert!(names.iter().all(|name| name.len() <= 64 && !name.contains('.')), "{names:?}");

    offered(&world, &names.iter().map(|name| (name.as_str(), json!({}))).collect::<Vec<_>>());
    for log in ["s", "other"] {
        assert_eq!(world.log(log)[2..], ["get.it", "get_it", &"x".repeat(80)]);
    }
}

#[test]
fn images_structured_results_and_nulls_get_through() {
    let world = world_with(&[], json!({}));
    assert_has(&world.answer_to([call("mcp__s__echo", json!({"due": null}))]), r#"{"due": null}"#);
    world.turns([of_s("rich"), echo()]);
    let run = world.run(&["--role", "user", "go"]);
    assert_eq!(
        run["text"],
        "[3 bytes of image/jpeg are left out, since models do not take them]\n{\"answer\":42}"
    );
    assert_has(&json!(world.transcript(&run["runId"])).to_string(), r#""mediaType":"image/png""#);
}

#[test]
fn resource_tools_cover_only_the_runs_own_servers() {
    let world = world_with(&[], json!({}));
    world.servers(Value::from_iter(
        ["s", "second", "other"].map(|name| (name, world.server(name, &[]))),
    ));
    world.select(&["s", "second"], "");
    let read = |server| call("read_mcp_resource", json!({"server": server, "uri": "note://1"}));
    let listings = RESOURCE_TOOLS[..2].iter().map(|name| call(name, json!({})));
    let told = world.answer_to([together(listings.chain([read("s"), read("other")]))]);
    for part in [
        "note://s\"",
        "note://second",
        "note://{id}",
        "the text of note://1",
        r#"servers: ["s", "second"]"#,
    ] {
        assert_has(&told, part);
    }
    assert!(world.log("other").is_empty());
}

#[test]
fn resource_tools_stay_while_a_catalog_lags_unless_turned_off() {
    let world = world_with(&["slow"], json!({"timeouts": {"turn": "1ms"}}));
    let gate = world.gate("../s.gate");
    world.select(&["s"], "tools: [ls]\ndisallowed_tools: read_mcp_resource");
    assert_eq!(offered(&world, &[])[0][1..], RESOURCE_TOOLS[..2]);

    world.config("[approvals]\nls = 'ask'");
    let read = call("read_mcp_resource", json!({"server": "s", "uri": "note://1"}));
    world.turns([
        call("list_mcp_resources", json!({})),
        read,
        call("ls", json!({})),
        of_s("echo"),
        echo(),
    ]);
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    host.event("tool/started");
    gate.open();
    assert_has(text(&host.events_of(2, "run/notice")[1]["text"]), "is ready now");
    decide(&mut host, 1, "allow-once");
    assert_has(&answer(&mut host, &run), "echo {} from");
    let ended = host.events_of(2, "tool/ended");
    assert_has(text(&ended[0]["preview"]), "note://s");
    assert_has(text(&ended[1]["preview"]), "the tool is turned off");
}

#[test]
fn many_tools_are_deferred_until_they_are_searched_for() {
    let world = world_with(&["many"], json!({}));
    world.select(&["s"], "disallowed_tools: mcp__s__filler70");
    let search = |query| ("tool_search", json!({"query": query}));
    let turns = offered(&world, &[search("filler7"), ("mcp__s__grow", json!({}))]);
    assert!(has(&turns[0], "tool_search") && !turns[0].iter().any(|it| it.starts_with("mcp__")));
    for later in &turns[1..] {
        assert!(
            has(later, "mcp__s__filler7")
                && !has(later, "mcp__s__filler70")
                && !has(later, "mcp__s__echo")
        );
    }
    assert_eq!(world.log("s"), ["start", "grow"]);
}
