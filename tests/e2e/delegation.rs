//! A task goes down the tree, and its answer comes back up.

use crate::harness::script::{agent, agent_as, bash, call, echo, hang, say, together};
use crate::harness::wire::{APIS, Answer, answer, finishing, saying};
use crate::harness::*;

fn tool_names(body: &Value) -> Vec<&str> {
    body["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|tool| text(&tool["function"]["name"]))
        .collect()
}

#[test]
fn a_tool_call_and_its_result_cross_each_api() {
    for api in APIS {
        let world = World::new();
        let server = model_server([
            calls(api, "read", json!({"path": "note.txt"})),
            answer(api, "It says plums."),
        ]);
        world.config(&server.provider("real", api));
        world.write("note.txt", "plums\n");

        let result = world.run(&["--model", "real/m", "Read the note"]);
        assert_fields(
            &result,
            json!({"status": "completed", "stopReason": "end_turn", "text": "It says plums.", "model": "real/m",
                "modelSource": "override", "role": "general-purpose",
                "usage": {"own": {"requests": 2, "inputTokens": 280, "outputTokens": 12, "cost": null}}}),
        );
        assert_has(&server.seen()[1].body.to_string(), "plums");
        assert_eq!(server.seen()[1].connection, 0);
        for request in server.seen() {
            let sent = format!("{}{}", request.head, request.body);
            assert!(
                !sent.contains(text(&result["runId"]))
                    && !sent.contains(text(&result["sessionId"])),
                "{sent}"
            );
        }
    }
}

#[test]
fn a_child_gets_its_directive_its_role_and_the_projects_instructions_only() {
    let (world, api) = (World::new(), "openai-chat");
    let delegation =
        json!({"description": "d", "prompt": "Count the plums", "subagent_type": "counter"});
    let server = model_server([
        calls(api, "agent", delegation),
        answer(api, "Seven."),
        answer(api, "Done."),
    ]);
    world.config(&server.provider("real", api));
    world.role("counter", "tools: grep, agent");
    world.write("CLAUDE.md", "\u{feff}Indent with tabs.\r\n");

    let result = world.run(&["--model", "real/m", "--max-depth", "2", "A secret plan"]);
    assert_fields(&result, json!({"usage": {"own": {"requests": 2}, "tree": {"requests": 3}}}));
    let [parent, child, resumed] = &server.seen()[..] else { panic!() };
    assert_eq!(
        tool_names(&parent.body),
        [
            "agent",
            "agent_result",
            "agent_steer",
            "agent_stop",
            "agent_apply",
            "read",
            "write",
            "edit",
            "grep",
            "find",
            "ls",
            "bash"
        ]
    );
    assert_has(text(&parent.body["tools"][0]["function"]["description"]), "The counter role.");
    assert_eq!(tool_names(&child.body), ["grep"]);
    let [system, user] = list(&child.body["messages"]) else { panic!("{}", child.body) };
    assert_has(text(&system["content"]), "You are counter.");
    assert_has(text(&system["content"]), "\n\nIndent with tabs.\n\n# Environment");
    assert_eq!(user["content"], "Count the plums");
    assert!(!child.body.to_string().contains("secret plan"));
    assert_has(&resumed.body.to_string(), "Seven.");
}

#[test]
fn depth_is_checked_whatever_the_model_calls() {
    let world = World::new();
    world.role("shallow", "max_depth: 0");
    world.role("loner", "tools: read");
    world.script([("top", vec![agent("below"), echo()]), ("below", vec![say("I ran.")])]);

    assert_has(text(&world.run(&["top"])["text"]), "No depth of delegation remains");
    assert_has(
        text(&world.run(&["--max-depth", "5", "--role", "shallow", "top"])["text"]),
        "No depth",
    );
    assert_has(
        text(&world.run(&["--max-depth", "5", "--role", "loner", "top"])["text"]),
        "Your tools: read.",
    );
    assert_eq!(world.run(&["--max-depth", "0", "top"])["error"]["code"], "depth_exceeded");
    assert_eq!(list(&world.brood(&["runs", "--json"]).json()["runs"]).len(), 3);
    assert_has(text(&world.run(&["--max-depth", "2", "top"])["text"]), "I ran.");
}

#[test]
fn three_levels_finish_on_one_slot() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 3\nmax_running = 1");
    let look = || call("ls", json!({}));
    world.script([
        ("top", vec![together([agent("middle"), look(), agent("middle")]), echo()]),
        ("middle", vec![together([look(), agent("leaf"), agent("leaf")]), echo()]),
        ("leaf", vec![look(), say("A leaf.")]),
    ]);
    assert_eq!(text(&world.run(&["top"])["text"]).matches("A leaf.").count(), 4);
}

#[test]
fn runs_past_max_running_wait_without_a_process() {
    let world = World::new();
    world.config("[limits]\nmax_running = 1");
    world.script([("first", vec![hang("Busy")]), ("", vec![say("My turn.")])]);
    let mut host = world.host();
    let [first, second, third] = ["first", "second", "third"].map(|prompt| host.spawn(prompt));
    host.event("text/delta");
    assert_fields(
        &host.live_runs()[1],
        json!({"state": "queued", "pid": null, "waitingFor": "a running slot"}),
    );

    assert_eq!(host.cancel(&second)["status"], "cancelled");
    host.cancel(&first);
    assert_eq!(host.wait(&third)["text"], "My turn.");
    assert!(
        !host.events.iter().any(|event| event["runId"] == second && event["state"] == "starting")
    );
}

#[test]
fn children_of_one_turn_run_at_once_and_report_in_order() {
    let world = World::new();
    let gate = world.gate("gate");
    world.script([
        ("top", vec![together([agent("slow"), agent("quick")]), echo()]),
        ("slow", vec![bash("read < gate"), say("Slow.")]),
        ("quick", vec![say("Quick.")]),
    ]);
    let mut host = world.host_with(&["--max-depth", "2"], json!({}));
    let top = host.spawn("top");
    assert_eq!(host.event("run/ended")["result"]["text"], "Quick.");
    gate.open();
    let answer = host.wait(&top);
    assert!(
        text(&answer["text"]).starts_with("Slow.") && text(&answer["text"]).contains("Quick."),
        "{answer}"
    );
}

#[test]
fn a_bad_call_is_an_error_that_the_model_can_act_on() {
    let world = World::new();
    let bad = [
        (
            call("teleport", json!({})),
            "You have no tool named `teleport`. Your tools: agent, agent_result,",
        ),
        (call("read", json!("{\"path\": ")), "must be one JSON object"),
        (call("agent", json!({"description": "d"})), "missing field `prompt`"),
        (agent(" "), "the prompt is empty"),
        (agent_as("wizard", "x"), "explore"),
        (call("agent", json!({"prompt": "x", "model": "nowhere/m"})), "nowhere"),
    ];
    world.turns([together(bad.iter().map(|(call, _)| call.clone())), say("Understood.")]);
    let result = world.run(&["--max-depth", "2", "go"]);
    assert_eq!(result["status"], "completed");
    let transcript = world.transcript(&result["runId"]);
    let outputs: Vec<_> = transcript.iter().filter(|entry| entry["type"] == "toolResult").collect();
    assert_eq!(outputs.len(), bad.len());
    for (output, (_, advice)) in outputs.into_iter().zip(bad) {
        assert_eq!(output["isError"], true);
        assert_has(text(&output["content"][0]["text"]), advice);
    }
    assert_eq!(list(&world.brood(&["runs", "--json"]).json()["runs"]).len(), 1);
}

#[test]
fn a_reply_that_is_cut_is_never_completed_and_keeps_its_text() {
    for api in APIS {
        let world = World::new();
        let at_limit =
            Answer::events(&[saying(api, "The first half"), finishing(api, true)].concat());
        let broken = Answer::events(&saying(api, "The first half"));
        let server = model_server([broken].into_iter().chain(vec![at_limit; 5]));
        world.config(&format!("{}max_retries = 0", server.provider("real", api)));
        for reason in ["error", "max_output_tokens"] {
            let finished = world.brood(&["run", "--json", "--model", "real/m", "go"]).exits(1);
            assert_fields(
                &finished.json(),
                json!({"status": "failed", "stopReason": reason, "text": "The first half"}),
            );
        }
    }
}

#[test]
fn metadata_goes_to_the_provider_and_host_data_only_back() {
    let (world, api) = (World::new(), "openai-chat");
    let server = model_server([answer(api, "Done.")]);
    let settings =
        json!({"discover": false, "providers": {"real": {"api": api, "baseUrl": server.url}}});
    let mut host = world.host_with(&[], json!({"model": "real/m", "settings": settings}));
    let run = host.spawn_with(
        json!({"prompt": "go", "metadata": {"team": "blue"}, "hostData": {"tab": "seventh"}}),
    );
    assert_fields(
        &host.wait(&run),
        json!({"text": "Done.", "hostData": {"tab": "seventh"}, "modelSource": "inherited"}),
    );
    let body = &server.seen()[0].body;
    assert_eq!(body["metadata"], json!({"team": "blue"}));
    assert!(!body.to_string().contains("seventh"));
}

#[test]
fn a_busy_provider_is_tried_again_with_the_key_from_a_command() {
    let (world, api) = (World::new(), "anthropic");
    let busy = Answer::Whole(429, "retry-after: 0\r\n".into(), "{}".into());
    let server = model_server([busy, answer(api, "Done.")]);
    world.config(&format!("{}api_key = '!echo key-from-$((6 * 7))'", server.provider("real", api)));
    let lines = world.brood(&["run", "--events", "--model", "real/m", "go"]).exits(0).json_lines();
    assert_eq!(lines.iter().filter(|event| event["type"] == "model/retry").count(), 1);
    assert_has(&server.seen()[1].head, "x-api-key: key-from-42\r\n");
}
