//! A host's own model delegates, and runs use the host's own tools.

use crate::harness::script::{call, echo, hang, say, together};
use crate::harness::*;

fn agent_call(host: &mut Host, name: &str, arguments: Value) -> Value {
    host.session_call("agent/call", json!({"name": name, "arguments": arguments}))
}

fn said(called: &Value) -> &str {
    text(&called["output"]["content"][0]["text"])
}

fn register(host: &mut Host) {
    let schema =
        json!({"type": "object", "properties": {"tab": {"type": "integer"}}, "required": ["tab"]});
    let tool = |name, read_only| json!({"name": name, "description": "A tab.", "inputSchema": schema, "readOnly": read_only});
    host.session_call("host/register", json!({"tools": [tool("show_tab", true), tool("close_tab", false), tool("unselected", true)]}));
}

#[test]
fn a_hosts_model_delegates_with_the_same_tools_as_a_run() {
    let world = World::new();
    world.role("scout", "model: test/own");
    world.script([("stuck", vec![hang("Half")]), ("", vec![say("Plums."), say("Pears.")])]);
    let mut host = world.host();
    let tools = host.session_call("agent/tools", json!({}))["tools"].take();
    assert_has(text(&named(&tools, "agent")["description"]), "The scout role.");
    assert_eq!(named(&tools, "agent_stop")["inputSchema"]["required"], json!(["run_id"]));

    let started = agent_call(
        &mut host,
        "agent",
        json!(r#"{"prompt": "go", "subagent_type": "scout", "model": "nonsense"}"#),
    );
    assert_eq!(started["output"], Value::Null);
    let about = json!({"run_id": started["runId"]});
    assert_has(said(&agent_call(&mut host, "agent_result", about.clone())), "Plums.");

    let stuck = agent_call(&mut host, "agent", json!({"prompt": "stuck", "background": true}));
    host.event_of(&stuck["runId"], "text/delta");
    let mut later = Connection::to(&host.socket);
    later.open(&world.project, json!({}));
    let mut call_later = |name, arguments| {
        later.session_call("agent/call", json!({"name": name, "arguments": arguments}))
    };
    assert_has(
        said(&call_later("agent_stop", json!({"run_id": stuck["runId"]}))),
        "You started no subagent",
    );
    call_later("agent", json!({"resume": started["runId"], "prompt": "more"}));
    assert_has(said(&call_later("agent_result", about)), "Pears.");
    assert_has(
        said(&agent_call(&mut host, "agent_stop", json!({"run_id": stuck["runId"]}))),
        "Half",
    );

    let secret = world.write(world.home.join("diary.txt"), "");
    assert_has(
        said(&agent_call(&mut host, "agent", json!({"prompt": "go", "attachments": [secret]}))),
        "cannot attach",
    );
}

#[test]
fn a_role_selects_host_tools_under_the_same_guard_and_approvals() {
    let world = World::new();
    world.config("[approvals]\n'host:close_tab' = 'ask'");
    world.role("clerk", "tools: host:show_tab, host:close_tab");
    let tab = |name, tab: Value| call(name, json!({"tab": tab}));
    let turn = together([
        tab("show_tab", json!(1)),
        tab("show_tab", json!("one")),
        tab("unselected", json!(1)),
        tab("close_tab", json!(2)),
    ]);
    world.turns([turn, echo()]);
    let mut host = world.host();
    register(&mut host);
    let run = host.spawn_with(json!({"role": "clerk", "prompt": "go"}));

    let shown = host.event("host/call");
    assert_fields(&shown, json!({"runId": run, "tool": "show_tab", "arguments": {"tab": 1}}));
    let output = json!({"content": [{"text": "A plum tree."}], "isError": false});
    host.session_call("host/answer", json!({"callId": shown["callId"], "output": output}));
    let asked = host.event("approval/requested");
    assert_eq!(asked["approval"]["tool"], "host:close_tab");
    host.call("approval/decide", json!({"approvalId": asked["approvalId"], "decision": "deny"}));

    let answer = host.wait(&run)["text"].take();
    for part in [
        "A plum tree.",
        "Bad arguments: at `/tab`",
        "no tool named `unselected`",
        "The user denied it",
    ] {
        assert_has(text(&answer), part);
    }
    assert_eq!(host.events.iter().filter(|it| it["type"] == "host/call").count(), 1);
}

#[test]
fn a_read_only_run_gets_only_read_only_host_tools_and_cancel_reaches_the_host() {
    let world = World::new();
    world.role("clerk", "tools: host:show_tab, host:close_tab\nread_only: true");
    world.turns([call("close_tab", json!({"tab": 1})), call("show_tab", json!({"tab": 1}))]);
    let mut host = world.host();
    register(&mut host);
    let run = host.spawn_with(json!({"role": "clerk", "prompt": "go"}));
    let call = host.event("host/call");
    assert_eq!(call["tool"], "show_tab");
    host.cancel(&run);
    assert_eq!(host.event("host/cancel")["callId"], call["callId"]);

    for bad in [
        json!({"name": "bash"}),
        json!({"name": "a b"}),
        json!({"name": "x", "inputSchema": {"type": "string"}}),
    ] {
        let schema = bad.get("inputSchema").cloned().unwrap_or(json!({"type": "object"}));
        let tools =
            json!({"tools": [{"name": bad["name"], "description": "", "inputSchema": schema}]});
        host.session_refused("host/register", tools, "invalid_params");
    }
}
