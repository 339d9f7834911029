//! An agent's questions go to brood's queue, under its role's rules.

use super::*;
use crate::mcp::world_with;

const ASKS: &str = "asks = ['bash', 'read', 'edit', 'write']";

#[test]
fn a_person_decides_each_call_that_needs_approval() {
    let world = world("[approvals]\nbash = 'ask'", ASKS);
    world.agent_turns(&["say([bash('echo one'), bash('touch two')])"]);
    let mut host = world.host();
    let run = spawn(&mut host);
    for (number, command, decision) in [(1, "echo one", "allow-once"), (2, "touch two", "deny")] {
        let asked = host.events_of(number, "approval/requested").pop().unwrap()["approval"].take();
        assert_fields(&asked, json!({ "tool": "bash", "arguments": { "command": command } }));
        host.call(
            "approval/decide",
            json!({ "approvalId": asked["approvalId"], "decision": decision }),
        );
    }
    assert_eq!(host.wait(&run)["text"], r"['one\n', 'refused']");
    assert_eq!(world.read("two"), None);
}

#[test]
fn a_roles_rules_refuse_a_call_and_no_agent_changes_its_own_mode() {
    let world = world("", ASKS);
    world.role("careful", "disallowedTools: Bash(rm:*), Read(./secret/**)");
    let turn = "ok = lambda: 'ok'\nsay([bash('true && rm -r x'), use('read', ok, path='secret/a'), \
        use('read', ok, path='open'), use('switch_mode', ok)])";
    assert_eq!(
        world.agent_says(&["--role", "careful"], turn),
        "['refused', 'refused', 'ok', 'refused']"
    );
}

#[test]
fn an_agent_that_should_have_asked_and_did_not_is_stopped() {
    let world = world("", ASKS);
    world.role("careful", "disallowedTools: Bash(rm:*)");
    let result = world.by_agent(
        &["--role", "careful"],
        &["bash('ls', False); bash('rm -f x', False); receive()"],
    );
    assert_has(text(&result["error"]["message"]), "used `bash` without asking");
    assert_eq!(texts_of(&world.transcript(&result["runId"]), "toolResult").len(), 2);
}

#[test]
fn a_restriction_that_cannot_be_enforced_refuses_the_run() {
    let world = world("", "");
    world.agent_turns(&[]);
    world.role("careful", "disallowedTools: Bash(rm:*)");
    world.role("scripted", "code_mode: true");
    assert_has(&world.agent_refused(&["--role", "careful"]), "may use `bash` without asking");
    assert_has(&world.agent_refused(&["--role", "scripted"]), "Code mode");
}

#[test]
fn a_roles_mcp_servers_reach_an_agent_through_the_broker() {
    let world = world_with(&[], json!({ "env": { "TOKEN": "the-servers-own-secret" } }));
    world.add_runner("");
    let turn = "say([session, os.environ, mcp('tools/list'), mcp('tools/call', name='mcp__s__echo', arguments={'say': 'ping'})])";
    let said = world.agent_says(&["--role", "user"], turn);
    assert_has(&said, "mcp__s__write");
    assert_has(&said, "ping");
    assert!(!said.contains("own-secret") && !said.contains("server.py"), "{said}");
}
