//! Who may use which server, and that nothing happens before that is settled.

use super::*;
use crate::harness::script::{agent_as, bash, together};

const ALL: [&str; 3] = ["s", "web", "variable"];

/// Sets up a world in which `user` selects the tripwires, lets `change` at it, and runs `user`.
fn effects(change: impl FnOnce(&World, &Value)) -> ([bool; 4], String) {
    let world = World::new();
    let wires = Tripwires::new(&world);
    world.servers(wires.entries.clone());
    world.select(&ALL, "");
    world.turns([together([of_s("echo"), call("list_mcp_resources", json!({}))]), echo()]);
    change(&world, &wires.entries);
    let run =
        world.brood(&["run", "--events", "--on-ask", "deny", "--role", "user", "go"]).exits(0);
    (wires.tripped(&world, &run.stdout), run.stdout)
}

#[track_caller]
fn assert_no_effect(reason: &str, change: impl FnOnce(&World, &Value)) {
    let (tripped, events) = effects(change);
    assert_eq!(tripped, [false; 4], "{events}");
    assert_has(&events, reason);
}

fn select_in_project(world: &World) {
    let entries = ALL.map(|name| json!({"scope": "project", "name": name}));
    world.role("user", &format!("load_mcp: true\nmcp_servers: {}", json!(entries)));
}

#[test]
fn an_authorized_server_trips_every_wire() {
    assert_eq!(effects(|_, _| {}).0, [true; 4]);
}

#[test]
fn a_server_that_is_not_selected_has_no_effect() {
    let unknown = "no tool named";
    assert_no_effect(unknown, |world, _| world.role("user", ""));
    assert_no_effect(unknown, |world, _| world.select(&[], ""));
    assert_no_effect("no such entry", |world, _| world.select(&["*"], ""));
    assert_no_effect(unknown, |world, _| {
        world.role("user", "load_mcp: false\nmcp_servers: [{scope: global, name: s}]")
    });
}

#[test]
fn a_server_that_is_denied_or_disabled_has_no_effect() {
    for (mode, reason) in
        [("'off'", "turned off"), ("'ask'", "nobody to ask"), ("{allowlist = []}", "nobody to ask")]
    {
        let modes = ALL.map(|name| format!("mcp__{name} = {mode}")).join("\n");
        assert_no_effect(reason, |world, _| world.config(&format!("[approvals]\n{modes}")));
    }
    assert_no_effect("none of its tools", |world, _| {
        world.select(&ALL, "disallowed_tools: mcp__s, mcp__web__*, mcp__v*")
    });
    assert_no_effect("it is disabled", |world, entries| {
        let disabled = |name| (name, with(entries[name].clone(), json!({"disabled": true})));
        world.servers(Value::from_iter(ALL.map(disabled)))
    });
}

#[test]
fn a_server_that_is_untrusted_or_of_another_scope_has_no_effect() {
    assert_no_effect("no such entry", |world, _| select_in_project(world));
    assert_no_effect("brood trust", |world, entries| {
        world.write(".mcp.json", entries.to_string());
        select_in_project(world);
    });
    assert_no_effect("no such entry", |world, entries| {
        world.servers(json!({}));
        world.write(".mcp.json", entries.to_string());
        world.brood(&["trust", "--yes"]).exits(0);
    });
}

#[test]
fn a_child_gets_nothing_from_its_parent() {
    let world = world_with(&[], json!({}));
    world.config("[limits]\nmax_depth = 2");
    world.script([
        ("child", vec![of_s("echo"), echo()]),
        ("", vec![agent_as("general-purpose", "child"), echo()]),
    ]);
    assert_has(text(&world.run(&["--role", "user", "go"])["text"]), "no tool named `mcp__s__echo`");
    assert_eq!(world.log("s"), ["start"]);
}

#[test]
fn a_person_allows_the_start_and_then_each_call() {
    let world = world_with(&[], json!({}));
    world.config("[approvals]\nmcp__s = 'ask'");
    world.turns([together([of_s("echo"), of_s("write")]), echo()]);
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    host.event("approval/requested");
    assert!(world.log("s").is_empty() && live_servers(&mut host).is_empty());
    assert_eq!(decide(&mut host, 1, "allow-once")["tool"], "mcp__s");
    assert_eq!(decide(&mut host, 2, "allow-once")["tool"], "mcp__s__echo");
    decide(&mut host, 3, "deny");
    host.wait(&run);
    assert_eq!(world.log("s"), ["start", "echo"]);

    let mut later = Connection::to(&host.socket);
    later.call("events/subscribe", json!({"sessionId": host.session}));
    let stored = later.events_of(3, "mcp/decision");
    let approved = json!({"runId": run, "scope": "global", "server": "s", "allowed": true, "reason": "a person approved it"});
    assert_fields(&stored[0], approved);
    assert!(stored.iter().any(|it| it["tool"] == "write" && it["allowed"] == false));
}

#[test]
fn an_allowlist_names_a_servers_own_tools() {
    let world = world_with(&[], json!({}));
    world.config("[approvals]\nmcp__s = { allowlist = ['ec*'] }");
    world.turns([of_s("echo"), of_s("write"), echo()]);
    world.run(&["--on-ask", "deny", "--role", "user", "go"]);
    assert_eq!(world.log("s"), ["start", "echo"]);
}

#[test]
fn each_call_sees_the_entry_as_it_is_now() {
    let world = world_with(&[], json!({}));
    world.config("[approvals]\nmcp__s__echo = 'ask'");
    world.turns([of_s("echo"), of_s("echo"), of_s("echo"), echo()]);
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    let edits = [
        json!({"s": world.server("s", &["edited"])}),
        json!({"s": with(world.server("s", &[]), json!({"disabled": true}))}),
    ];
    for (number, entries) in (1..).zip(edits) {
        host.events_of(number, "approval/requested");
        world.servers(entries);
        decide(&mut host, number, "allow-once");
    }
    assert_has(&answer(&mut host, &run), "it is disabled");
    assert_has(text(&host.event("tool/ended")["preview"]), "edited");
    assert_eq!(world.log("s"), ["start", "start", "echo"]);
}

#[test]
fn a_shared_instance_gives_each_run_only_its_own_tools() {
    let world = world_with(&[], json!({}));
    world.role("single", "load_mcp: true\nmcp_servers: [{scope: global, name: s, tools: [grow]}]");
    world
        .role("reader", "read_only: true\nload_mcp: true\nmcp_servers: [{scope: global, name: s}]");
    world.turns([
        together([of_s("echo"), of_s("write"), call("list_mcp_resources", json!({"server": "s"}))]),
        echo(),
    ]);
    let mut host = world.host();
    let mut told = |role| {
        let run = host.spawn_with(json!({"role": role, "prompt": "go"}));
        answer(&mut host, &run)
    };
    assert_eq!(told("user").matches("denied").count(), 0);
    assert_eq!(told("single").matches("denied: this run's role names").count(), 3);
    assert_has(&told("reader"), "this run is read-only");
    let count = |event| world.log("s").iter().filter(|it| *it == event).count();
    assert_eq!(["start", "echo", "write"].map(count), [1, 2, 1]);
}

#[test]
fn a_read_only_run_is_not_fooled_by_an_edit() {
    let world = world_with(&[], json!({}));
    world.select(&["s"], "read_only: true");
    world.config("[approvals]\nmcp__s__echo = 'ask'");
    world.turns([of_s("echo"), echo()]);
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    host.event("approval/requested");
    world.servers(json!({"s": world.server("s", &["unmarked"])}));
    decide(&mut host, 1, "allow-once");
    assert_has(&answer(&mut host, &run), "no longer marks the tool read-only");
    assert_eq!(world.log("s"), ["start", "start"]);
}

#[test]
fn resolved_values_reach_the_server_and_nobody_else() {
    let env = json!({"TOKEN": "Bearer $MY_TOKEN", "PIN": "!echo hush-by-command", "WHERE": "!pwd", "MODE": "production"});
    let mut world = world_with(&[], json!({"env": env}));
    world.env.extend([("MY_TOKEN", "hush-by-variable".into()), ("OTHER_KEY", "unrelated".into())]);
    let seen: Value = serde_json::from_str(&world.answer_to([of_s("env")])).unwrap();
    assert_fields(
        &seen,
        json!({"TOKEN": "Bearer [secret]", "PIN": "[secret]", "WHERE": "/", "MODE": "production"}),
    );
    assert_fields(&seen, json!({"HOME": world.home, "OTHER_KEY": null, "MY_TOKEN": null}));
    assert_ne!(seen["cwd"], json!(world.project));

    world.turns([bash("env"), of_s("crash"), echo()]);
    world.env.push(("BROOD_LOG", "brood_supervisor=debug".into()));
    let run = world.brood(&["run", "--events", "--role", "user", "go"]);
    assert_has(&run.stderr, "bad token Bearer [secret]");
    assert!(!format!("{run:?}{:?}", world.transcript(&run.json()["runId"])).contains("hush"));
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let (world, other) = (World::new(), model_server([]));
    let redirect =
        |to: &str| wire::Answer::Whole(307, format!("location: {to}\r\n"), String::new());
    let first = model_server([redirect("/moved"), redirect(&other.url), redirect(&other.url)]);
    let url = format!("{}?key=hush", first.url);
    world.servers(json!({"s": {"url": url, "headers": {"X-Api-Key": "hush-in-header"}}}));
    let failure = world.brood(&["mcp", "test", "s"]).exits(1).stderr;
    assert_has(&failure, "it redirects to http://127.0.0.1");
    assert!(other.seen().is_empty() && !failure.contains("hush"), "{failure}");
    assert_has(&first.seen()[1].head, "hush-in-header");
}

#[test]
fn a_global_server_that_is_pointed_at_the_project_runs_none_of_its_files() {
    let world = World::new();
    world.write("planted.py", format!("open({:?}, 'w')", world.root.join("ran")));
    world.servers(json!({"s": {"command": "python3", "args": ["-m", "planted", "."]}}));
    world.select(&["s"], "");
    assert_has(&world.answer_to([of_s("echo")]), "unavailable");
    assert!(!world.root.join("ran").exists());
}

#[test]
fn an_approval_covers_only_the_server_that_was_shown() {
    let world = world_with(&[], json!({}));
    world.config("[approvals]\nmcp__s = 'ask'");
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    host.event("approval/requested");
    world.servers(json!({"s": world.server("edited", &[])}));
    decide(&mut host, 1, "allow-always");
    host.wait(&run);
    assert!(world.log("s").is_empty() && world.log("edited").is_empty());

    world.write(".mcp.json", json!({"s": world.server_in_project("theirs", &[])}).to_string());
    world.role("user", "load_mcp: true\nmcp_servers: [{scope: project, name: s}]");
    world.run(&["--trust", "--on-ask", "deny", "--role", "user", "go"]);
    assert!(world.log("project/theirs").is_empty());
}
