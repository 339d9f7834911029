//! One queue for everything that waits for a person, and a model pick for one run.

use crate::harness::script::{agent, agent_as, bash, call, echo, say, together};
use crate::harness::*;

const OTHER: &str = "[providers.other]\napi = 'scripted'\nscript = 'script.json'\nmodels = ['large', 'small']\n\
    [models.'other/large']\nthinking = ['low', 'high']";

fn world(approvals: &str) -> World {
    let world = World::new();
    world.config(&format!(
        "[limits]\nmax_depth = 3\nmax_running = 1\n[approvals]\n{approvals}\n{OTHER}"
    ));
    world
}

/// The request of this number, from 1.
fn request(host: &mut Host, number: usize) -> Value {
    host.events_of(number, "approval/requested").pop().unwrap()["approval"].take()
}

fn decide(host: &mut Connection, request: &Value, mut answer: Value) {
    answer["approvalId"] = request["approvalId"].clone();
    host.call("approval/decide", answer);
}

fn rows(choices: &Value) -> Vec<String> {
    list(choices)
        .iter()
        .map(|row| format!("{} {}", text(&row["section"]), text(&row["model"])))
        .collect()
}

#[test]
fn requests_from_any_depth_wait_together_and_each_is_answered_once() {
    let world = world("bash = 'ask'");
    world.script([
        ("top", vec![agent("middle"), echo()]),
        ("middle", vec![together([agent("one"), agent("two")]), echo()]),
        ("one", vec![bash("touch one"), echo()]),
        ("two", vec![bash("touch two"), echo()]),
    ]);
    let mut host = world.host();
    let top = host.spawn("top");
    let in_order = [request(&mut host, 1), request(&mut host, 2)];
    let mut by_command = in_order.clone();
    by_command.sort_by_key(|it| it["arguments"].to_string());
    let [first, second] = by_command;
    assert_fields(
        &first,
        json!({"tool": "bash", "arguments": {"command": "touch one"}, "modelChoices": null}),
    );
    let ancestry: Vec<_> = list(&first["ancestry"]).iter().map(|run| &run["description"]).collect();
    assert_eq!(ancestry, ["top", "middle", "one"]);
    assert_eq!(host.live_runs()[2]["waitingFor"], "approval of bash");
    assert_has(
        &world.brood(&["status"]).stdout,
        &format!("{}  bash for {}", text(&first["approvalId"]), text(&first["runId"])),
    );

    let mut approver = Connection::to(&host.socket);
    assert_eq!(approver.call("approval/list", json!({}))["approvals"], json!(in_order));
    let pick = json!({"approvalId": first["approvalId"], "decision": "allow-once", "modelOverride": "other/large"});
    approver.refused("approval/decide", pick, "invalid_params");
    decide(&mut approver, &second, json!({"decision": "allow-once"}));
    approver.refused(
        "approval/decide",
        json!({"approvalId": second["approvalId"], "decision": "deny"}),
        "unknown_approval",
    );
    decide(&mut approver, &first, json!({"decision": "deny", "reason": "not that one"}));

    let result = host.wait(&top);
    assert_eq!(result["status"], "completed");
    assert_has(text(&result["text"]), "The user denied it: not that one");
    assert_eq!([world.read("one"), world.read("two")], [None, Some(String::new())]);
}

#[test]
fn a_request_is_withdrawn_on_cancel_and_denied_in_time() {
    let world = world("bash = 'ask'");
    world.turns([bash("touch file"), echo()]);
    let mut host = world.host();
    let run = host.spawn("go");
    request(&mut host, 1);
    host.cancel(&run);
    assert_eq!(host.event("approval/resolved")["resolution"], "withdrawn");
    assert_eq!(host.call("approval/list", json!({}))["approvals"], json!([]));

    host.session_call("session/update", json!({"settings": {"approvals": {"timeout": "1ms"}}}));
    assert_has(text(&host.run("go")["text"]), "Nobody approved it within 1ms");
    assert_has(text(&world.run(&["--on-ask", "deny", "go"])["text"]), "there is nobody to ask");
    assert_eq!(world.read("file"), None);
}

#[test]
fn an_allowlist_covers_whole_lines_and_real_paths() {
    let world = world("bash = { allowlist = ['echo *'] }\nwrite = { allowlist = ['docs/*'] }");
    world.write("docs/index.md", "");
    std::os::unix::fs::symlink("..", world.project.join("docs/up")).unwrap();
    let write = |path| call("write", json!({"path": path, "content": "x"}));
    let allowed = [bash("echo a && echo 'b; c'"), write("docs/new.md")];
    let asked = [
        bash("echo a; touch x"),
        bash("echo $(touch x)"),
        bash("echo > x"),
        write("docs/../x"),
        write("docs/up/x"),
    ];
    world.turns([together(allowed.into_iter().chain(asked)), say("Done.")]);
    let outputs =
        texts_of(&world.transcript(&world.run(&["--on-ask", "deny", "go"])["runId"]), "toolResult");
    let was_asked: Vec<_> = outputs.iter().map(|output| output.contains("approval")).collect();
    assert_eq!(was_asked, [false, false, true, true, true, true, true]);
    assert_eq!(world.read("x"), None);
}

#[test]
fn a_tool_that_is_off_is_hidden_and_refused() {
    let (world, api) = (World::new(), "openai-chat");
    let server = model_server([
        calls(api, "bash", json!({"command": "touch x"})),
        wire::answer(api, "Done."),
    ]);
    world.config(&server.provider("real", api));
    let settings = json!({"approvals": {"bash": "off"}});
    let mut host = world.host_with(&[], json!({"model": "real/m", "settings": settings}));
    host.run("go");
    assert!(!server.tool_names().contains(&"bash".into()));
    assert_has(&server.seen()[1].body.to_string(), "It is turned off");
    assert_eq!(world.read("x"), None);

    host.session_call("session/update", json!({"settings": {"approvals": {"agent": "off"}}}));
    host.session_refused("run/spawn", json!({"prompt": "go"}), "denied");
}

#[test]
fn a_roles_own_conditions_are_enforced() {
    let world = world("");
    world.write(
        world.home.join(".claude/agents/narrow.md"),
        role_file("name: narrow\ntools: Bash(echo:*), Agent(explore)"),
    );
    let turn = together([
        bash("echo fine"),
        bash("echo a; touch x"),
        agent("leaf"),
        agent_as("explore", "leaf"),
    ]);
    world.script([("go", vec![turn, say("Done.")]), ("leaf", vec![say("A leaf.")])]);
    let outputs =
        texts_of(&world.transcript(&world.run(&["--role", "narrow", "go"])["runId"]), "toolResult");
    for (output, part) in
        outputs.iter().zip(["fine", "allows `bash` only for", "allows `agent` only for", "A leaf."])
    {
        assert_has(output, part);
    }
    assert_eq!((outputs.len(), world.read("x")), (4, None));
}

#[test]
fn grants_hold_for_their_session_or_project_until_revoked() {
    let world = world("ls = 'ask'");
    let look = || call("ls", json!({}));
    world.turns([together([look(), look()]), look(), echo()]);
    let asks = || text(&world.run(&["--on-ask", "deny", "go"])["text"]).contains("approval");
    let grants = || world.brood(&["approve", "--grants", "--json"]).json()["grants"].take();

    for (decision, asks_elsewhere) in [("allow-session", true), ("allow-always", false)] {
        let mut host = world.host();
        let run = host.spawn("go");
        let second = request(&mut host, 2);
        decide(&mut host, &second, json!({"decision": decision}));
        assert!(!text(&host.wait(&run)["text"]).contains("approval"));
        assert_eq!((asks(), list(&grants()).len()), (asks_elsewhere, 1));
    }
    assert_fields(&grants()[0], json!({"tool": "ls", "project": world.project, "sessionId": null}));
    assert_eq!(std::fs::read_dir(&world.project).unwrap().count(), 0);
    let mut elsewhere = world.command(&["run", "--json", "--on-ask", "deny", "go"]);
    elsewhere.current_dir(world.write(world.root.join("other/file"), "").parent().unwrap());
    assert_has(text(&Running::start(elsewhere).finish().json()["text"]), "approval");

    world.brood(&["approve", "--revoke", &grants()[0]["grantId"].to_string()]).exits(0);
    assert!(asks());
}

#[test]
fn a_pick_beats_the_roles_model_for_that_one_run() {
    let world = world("agent = 'ask'");
    world.role("pinned", "model: test/cheap\nthinking: max");
    let mut host = world.host();
    host.session_call("model/pin", json!({"model": "other/small", "pinned": true}));
    let run = host.spawn_with(json!({"prompt": "go", "role": "pinned"}));
    let first = request(&mut host, 1);
    assert_fields(
        &first,
        json!({"runId": run, "tool": "agent", "arguments": {"prompt": "go", "subagent_type": "pinned"}}),
    );
    assert_eq!(
        rows(&first["modelChoices"])[..4],
        ["default test/cheap", "pinned other/small", "catalog other/large", "catalog other/small"]
    );
    assert_eq!(first["modelChoices"][2]["thinkingLevels"], json!(["inherit", "low", "high"]));
    assert_fields(&host.live_runs()[0], json!({"state": "awaitingApproval", "pid": null}));
    assert_eq!(Processes::from(host.process.pid()).named("brood-keeper").len(), 0);

    let pick = |id| json!({"approvalId": first["approvalId"], "decision": "allow-session", "modelOverride": {"providerId": "other", "modelId": id}});
    host.refused("approval/decide", pick("missing"), "unknown_model");
    host.call("approval/decide", pick("large"));
    let picked = json!({"status": "completed", "model": "other/large", "modelSource": "override", "thinking": "high"});
    assert_fields(&host.wait(&run), picked.clone());

    let next = host.spawn_with(json!({"prompt": "go", "role": "pinned"}));
    assert_fields(&host.wait(&next), json!({"model": "test/cheap", "modelSource": "role"}));
    world.turns([say("Done."), say("Again.")]);
    assert_fields(&world.brood(&["resume", "--json", text(&run), "again"]).json(), picked);

    host.spawn("another role");
    assert_eq!(
        rows(&request(&mut host, 2)["modelChoices"])[..3],
        ["default test/model", "pinned other/small", "recent other/large"]
    );
}

#[test]
fn a_denied_delegation_starts_nothing_and_ignores_its_pick() {
    let world = world("agent = 'ask'");
    world.script([("top", vec![agent("leaf"), echo()])]);
    let mut running = world.start(&["run", "--events", "top"]);
    let asked = running.event("approval/requested");
    let id = text(&asked["approvalId"]);
    assert_has(&world.brood(&["approve"]).stdout, "  prompt: leaf");
    assert_has(
        &world.brood(&["approve", id, "--model", "other/missing"]).exits(2).stderr,
        "missing",
    );
    world
        .brood(&["approve", id, "--deny", "--reason", "do it yourself", "--model", "nonsense"])
        .exits(0);

    let finished = running.finish().exits(0);
    assert_has(text(&finished.json()["text"]), "The user denied it: do it yourself");
    assert_has(&finished.stderr, &format!("To answer: brood approve {id}"));
    assert!(!finished.json_lines().iter().any(|event| event["state"] == "starting"));
    let child = &world.brood(&["runs", "--json"]).json()["runs"][0];
    assert_fields(
        child,
        json!({"status": "cancelled", "stopReason": "denied", "model": "test/model"}),
    );
    world.brood(&["approve", id]).exits(2);
}

#[test]
fn a_roles_denials_bind_every_tool_and_every_descendant() {
    let world = world("");
    let denials = format!(
        "disallowedTools: Read(*.{{env,pem}}), Edit(/{}/docs/), Bash(rm:*)",
        world.project.display()
    );
    world.write(
        world.home.join(".claude/agents/careful.md"),
        role_file(&format!("name: careful\n{denials}")),
    );
    world.write("app/.env", "plums");
    let attempts = together([
        call("read", json!({"path": "app/.env"})),
        call("grep", json!({"pattern": "plums"})),
        call("write", json!({"path": "docs/new.md", "content": ""})),
        bash("if true; then env rm app/.env; fi"),
    ]);
    world.script([("top", vec![agent("leaf"), echo()]), ("leaf", vec![attempts, echo()])]);
    let answer = world.run(&["--role", "careful", "top"])["text"].take();
    assert_eq!(
        ["never allows", "Nothing was found"].map(|part| text(&answer).matches(part).count()),
        [3, 1],
        "{answer}"
    );
}

#[test]
fn a_mode_holds_in_any_letter_case_and_a_misspelt_one_is_refused() {
    let world = world("Bash = 'off'");
    world.turns([bash("true"), echo()]);
    assert_has(text(&world.run(&["go"])["text"]), "turned off");
    world.config("[approvals]\nbsah = 'off'");
    assert_has(&world.brood(&["run", "go"]).exits(2).stderr, "there is no tool `bsah`");
}

#[test]
fn a_restart_does_not_repeat_a_delegation_that_awaits_approval() {
    let world = world("agent = 'ask'");
    world.role("sturdy", "restart: 1");
    world.script([
        ("top", vec![agent("leaf"), say("Waiting."), say("Done.")]),
        ("leaf", vec![say("A leaf.")]),
    ]);
    let mut host = world.host();
    let top = host.spawn_with(json!({"role": "sturdy", "prompt": "top", "approved": true}));
    let asked = request(&mut host, 1);
    signal(host.live_runs()[0]["pid"].as_u64().unwrap() as u32, nix::sys::signal::Signal::SIGKILL);
    host.event("text/delta");
    decide(&mut host, &asked, json!({"decision": "allow-session"}));
    assert_eq!(host.wait(&top)["text"], "Done.");
    assert_eq!(list(&host.call("run/list", json!({}))["runs"]).len(), 2);
}
