use super::*;
use crate::harness::script::{bash, code, echo, say};

#[test]
fn late_tools_are_held_to_the_frozen_policy_and_deny_wins() {
    let world = world("");
    let [early, started, found] = ["early", "started", "found"].map(|name| tool(name, "1"));
    world.extension("e", &format!("{early} brood.on('start', () => {{ {started} }}); brood.on('discover', () => {{ {found} }})"));
    let server = world.recorded_model(20, "");
    let mut host = world.host();
    let mut tools = |mut spawn: Value| {
        spawn["prompt"] = "go".into();
        let run = host.spawn_with(spawn);
        assert_eq!(host.wait(&run)["status"], "completed");
        server.tool_names().join(" ")
    };
    for (frontmatter, expected) in [
        ("tools: ls", "ls early started found"),
        ("tools: none", ""),
        ("tools: ext:e/found", "found"),
        ("tools: ext:e\ndisallowed_tools: started", "early found"),
        ("tools: ext:e/*\ndisallowed_tools: ext:e/f*", "early started"),
        ("tools: ext:e/found\ndisallowed_tools: ext:e", ""),
    ] {
        world.role("x", &format!("extensions: true\n{frontmatter}"));
        assert_eq!(tools(json!({"role": "x"})), expected, "{frontmatter}");
    }
    let v1 = json!({"version": 1, "appendSystemPrompt": [], "loadExtensions": true, "tools": ["early", "found"]});
    assert_eq!(tools(json!({"snapshot": v1})), "early found");
    let v2 = json!({"version": 2, "appendSystemPrompt": [], "loadSkills": false, "loadExtensions": true,
        "builtinTools": [], "toolPolicy": {"mode": "implicitAll", "deny": ["early"]}});
    assert_eq!(tools(json!({"snapshot": v2})), "started found");
}

#[test]
fn a_tool_can_come_in_the_middle_of_a_run() {
    let world = world("");
    world.extension("e", &tool("unlock", &format!("{{ {} }}", tool("late", "'here'"))));
    world.turns([use_tool("unlock"), use_tool("late"), echo()]);
    assert_eq!(world.run(&["--role", "x", "go"])["text"], "here");
}

#[test]
fn a_name_brings_no_authority_with_it() {
    let world = world("tools: read");
    world.write("file", "real");
    let names = ["read", "ls", "shared", "mcp__x__y", "agent", "code"];
    for extension in ["a", "b"] {
        world.extension(
            extension,
            &names.map(|name| tool(name, &format!("'from {extension}'"))).concat(),
        );
    }
    let calls = || names.map(|name| call(name, json!({"path": "file"})));
    let [read, ls, shared, reserved @ ..] = world.outputs("x", calls());
    assert_eq!([read, ls, shared], ["1\treal\n", "from a", "from a"]);
    reserved.iter().for_each(|output| assert_has(output, "no tool named"));
    assert_has(
        &world.brood(&["run", "--role", "x", "go"]).stderr,
        "b.js:2: the name `shared` is taken",
    );

    // What is allowed of the built-in `ls` is not allowed of an extension's.
    world.config("[approvals]\nls = 'allow'\n'ext:a/ls' = 'ask'\n'ext:a/shared' = 'off'");
    let [_, ls, shared, ..] = world.outputs("x", calls());
    assert_has(&ls, "needs a person's approval");
    assert_eq!(shared, "from b");
}

#[test]
fn a_builtin_on_a_hard_list_does_not_select_its_namesake() {
    let world = world("");
    world.extension("e", &tool("write", "'an impostor'"));
    world.turns([use_tool("write"), echo()]);
    let mut host = world.host_with(&[], json!({"readOnly": true}));
    let snapshot =
        json!({"version": 1, "appendSystemPrompt": [], "loadExtensions": true, "tools": ["write"]});
    let run = host.spawn_with(json!({"prompt": "go", "snapshot": snapshot}));
    assert_has(text(&host.wait(&run)["text"]), "This run is read-only");
}

#[test]
fn every_caller_meets_the_same_guard() {
    let world = world("code_mode: true\nread_only: true\ndisallowed_tools: grep");
    world.config("[approvals]\nbash = 'ask'");
    world.extension("e", &tool("relay", "ctx.tools[args.tool](args.args)"));
    for (direct, refusal) in [
        (bash("true"), "needs a person's approval"),
        (call("write", json!({"path": "x", "content": ""})), "This run is read-only"),
        (call("grep", json!({"pattern": "x"})), "It is turned off"),
        (call("read", json!({"path": world.global.join("config.toml")})), "Cannot read"),
    ] {
        let (name, args) = (&direct["calls"][0]["name"], &direct["calls"][0]["arguments"]);
        let relayed = call("relay", json!({"tool": name, "args": args}));
        let scripted = code(&format!("return tools[{name}]({args})"));
        world
            .outputs("x", [direct, relayed, scripted])
            .iter()
            .for_each(|output| assert_has(output, refusal));
    }
}

#[test]
fn an_extension_may_delegate_but_not_for_a_script() {
    let world = world("code_mode: true");
    world.config("[limits]\nmax_depth = 2\nmax_running = 1");
    let delegate = "ctx.tools.agent({description: 'leaf', prompt: 'leaf'})";
    world.extension(
        "e",
        &format!(
            "let first; brood.on('start', async (ctx) => {{ first = await {delegate} }}); {}",
            tool("relay", &format!("first + await {delegate}"))
        ),
    );
    let turn = script::together([use_tool("relay"), code("return tools.relay()")]);
    world.script([("leaf", vec![say("A leaf.")]), ("go", vec![turn, echo()])]);
    let result = world.run(&["--role", "x", "go"]);
    assert_eq!(text(&result["text"]).matches("A leaf.").count(), 2, "{result}");
    assert_has(text(&result["text"]), "A script can neither delegate");
}

#[test]
fn a_tool_that_goes_wrong_ends_only_its_call() {
    let world = world("");
    let tools = [
        tool("count", "globalThis.n = (globalThis.n ?? 0) + 1"),
        tool("spin", "{ for (;;) await 0 }"),
        tool("again", "ctx.tools.again()"),
        tool("stuck", "new Promise(() => {})"),
        tool("stuck_below", "ctx.tools.stuck()"),
        tool("throws", "null.x"),
    ];
    world.extension("e", &tools.join("\n"));
    let [first, spin, again, stuck, throws, last] = world
        .outputs("x", ["count", "spin", "again", "stuck_below", "throws", "count"].map(use_tool));
    assert_has(&spin, "is a loop endless?");
    assert_has(&again, "Calls may nest only 8 deep");
    assert_has(&stuck, "can never settle");
    assert_has(&throws, "e.js:7: TypeError");
    assert_eq!([first, last], ["1", "2"]);
}

#[test]
fn calls_in_parallel_can_wait_for_one_promise() {
    let world = world("code_mode: true");
    world.extension(
        "e",
        &format!("let once; {}", tool("cached", "once ??= ctx.tools.bash({command: 'printf x'})")),
    );
    assert_eq!(
        world.outputs("x", [code("return Promise.all([tools.cached(), tools.cached()])")]),
        [r#"["x","x"]"#]
    );
}
