//! The `workflow` tool, for a run's model and for a host's.

use super::*;
use crate::harness::script::{call, echo, say};

#[test]
fn only_a_role_that_lists_it_has_it() {
    let world = World::new();
    let server = world.recorded_model(2, "[limits]\nmax_depth = 2");
    world.role("lead", "tools: read, Workflow");
    world.run(&["go"]);
    assert!(!server.tool_names().contains(&"workflow".into()));
    world.run(&["--role", "lead", "go"]);
    assert_has(text(&named(&server.tools().into(), "workflow")["description"]), "\n- review: ");
}

#[test]
fn its_agents_are_held_to_what_the_parent_may_delegate_and_do() {
    let world = World::new();
    world.role("lead", "read_only: true\ntools: workflow, agent(general-purpose)");
    let body =
        "return parallel([() => agent('write'), () => agent('plan', { agentType: 'plan' })])";
    world.script([
        ("top", vec![call("workflow", json!({ "script": script(body) })), echo()]),
        ("write", vec![call("write", json!({"path": "x", "content": ""})), echo()]),
    ]);
    let result = world.run(&["--role", "lead", "--max-depth", "2", "top"]);
    for part in [
        "1 of 2 agents failed",
        "This run is read-only",
        "allows `agent` only for",
        "`resume` set to",
    ] {
        assert_has(text(&result["text"]), part);
    }
}

#[test]
fn a_hosts_model_starts_one_after_an_approval_that_shows_the_script() {
    let world = World::new();
    world.config("[approvals]\nworkflow = 'ask'");
    world.turns([say("Hi")]);
    let source = script("return [args.n, await agent('greet')]");
    world.write(world.global.join("workflows/test.js"), &source);
    let mut host = world.host();
    named(&host.session_call("agent/tools", json!({}))["tools"], "workflow");

    let call = json!({"name": "workflow", "arguments": {"name": "test", "args": {"n": 1}}});
    let run = host.session_call("agent/call", call)["runId"].take();
    let asked = host.event("approval/requested");
    let arguments = json!({"script": source, "args": {"n": 1}});
    assert_fields(&asked["approval"], json!({"tool": "workflow", "arguments": arguments}));
    host.call(
        "approval/decide",
        json!({"approvalId": asked["approvalId"], "decision": "allow-session"}),
    );
    let result = host
        .session_call("agent/call", json!({"name": "agent_result", "arguments": {"run_id": run}}));
    assert_has(text(&result["output"]["content"][0]["text"]), r#"[1,"Hi"]"#);

    // The grant is for the saved one, and not for any script that takes its name.
    host.session_call("agent/call", json!({"name": "workflow", "arguments": {"script": source}}));
    host.events_of(2, "approval/requested");
}
