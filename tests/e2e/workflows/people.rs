//! A script's questions, approvals, and the progress on a terminal.

use super::*;
use crate::harness::script::{hang, say};

#[test]
fn a_question_stops_the_workflow_until_it_is_answered_and_is_then_remembered() {
    let (world, model) = Echo::new("");
    let body = "const tone = await ask('Tone?', { fallback: 'plain' })
        await agent(tone)
        return agent(await ask('Which?', ['red', 'blue']))";
    let stopped = world.workflow(body, &["--on-ask", "deny"]);
    assert_has(text(&stopped["error"]["message"]), "nobody answered its question \"Which?\"");

    let mut running = world.start(&["resume", "--events", text(&stopped["runId"])]);
    let asked = running.event("approval/requested");
    assert_fields(
        &asked["approval"],
        json!({"question": {"text": "Which?", "choices": ["red", "blue"]}}),
    );
    world.brood(&["approve", text(&asked["approvalId"]), "--answer", "blue"]).exits(0);
    assert_eq!(running.finish().exits(0).json()["output"], "<blue>");

    let again = world.workflow(body, &["--on-ask", "deny", "--reuse", text(&stopped["runId"])]);
    assert_eq!(
        (&again["output"], model.asked()),
        (&json!("<blue>"), vec!["blue".into(), "plain".into()])
    );
}

#[test]
fn approvals_hold_for_each_agent_and_a_denied_one_gives_null() {
    let (world, model) = Echo::new("[approvals]\nagent = { allowlist = ['explore'] }");
    let body = "return [await agent('a', { agentType: 'explore' }), await agent('b', { label: 'b' }), agentError('b')]";
    let result = world.workflow(body, &["--on-ask", "deny"]);
    let why = &result["failures"][0]["error"]["message"];
    assert_eq!((&result["output"], model.asked().len()), (&json!(["<a>", null, text(why)]), 1));
    assert_eq!(result["failures"][0]["error"]["code"], "denied");
}

#[test]
fn a_terminal_shows_each_phase_as_it_goes() {
    let world = World::new();
    world.script([("slow", vec![hang("Working")]), ("", vec![say("Done.")])]);
    let body = "phase('Scan'); await agent('quick'); log('scanned \\x1b[2J')
        phase(await ask('Next?')); await parallel(['slow', 'quick'].map((it) => () => agent(it)))";
    world.write("test.js", script(body));
    let mut terminal = world.terminal(&["workflow", "run", "test.js"]);
    terminal.shows("Answer (Enter sends");
    terminal.press("Mend\r");
    let screen = terminal.shows("Mend  ████████████░░░░░░░░░░░░  1/2 done, 1 running");
    assert_has(&screen, "Scan  ████████████████████████  1/1 done");
    assert_has(&screen, r"log: scanned \u{1b}[2J");
    terminal.press("\x03");
    terminal.shows("To go on, run `brood resume");
    terminal.exits(130);
}
