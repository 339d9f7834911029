//! `brood run` as a person at a terminal sees it.

use crate::harness::script::{agent, bash, echo, hang, say, together};
use crate::harness::*;

#[test]
fn the_live_tree_is_drawn_and_ctrl_c_interrupts() {
    let world = World::new();
    world.script([("top", vec![agent("leaf")]), ("leaf", vec![hang("Working")])]);
    let mut terminal = world.terminal(&["run", "--max-depth", "2", "top"]);
    let screen = terminal.shows("└─ general-purpose: leaf · waiting for its model");
    assert_has(&screen, "\ngeneral-purpose: top · waiting for a child");
    terminal.press("\x03");
    terminal.shows("interrupted in");
    terminal.exits(130);
}

#[test]
fn a_delegation_is_approved_with_a_searched_model_and_a_thinking_level() {
    let world = World::new();
    let other = "[providers.other]\napi = 'scripted'\nscript = 'script.json'\nmodels = ['large', 'small', 'smaller']";
    world.config(&format!("[approvals]\nagent = 'ask'\n{other}"));
    world.script([("top", vec![agent("leaf"), echo()]), ("leaf", vec![say("A leaf.")])]);
    let mut terminal = world.terminal(&["run", "--max-depth", "2", "top"]);
    assert_has(&terminal.shows("[m] model: test/model (default)"), "  prompt: leaf");
    terminal.press("mSMALL");
    assert!(!terminal.shows("2 found").contains("other/large"));
    terminal.press("\x1b[B\rthigh\r");
    terminal.shows("[m] model: other/smaller  [t] thinking: high");
    terminal.press("y");
    terminal.shows("A leaf.");
    terminal.exits(0);
    let child = &world.brood(&["runs", "--json"]).json()["runs"][0];
    assert_fields(
        child,
        json!({"model": "other/smaller", "thinking": "high", "modelSource": "override"}),
    );
}

#[test]
fn requests_come_one_at_a_time_and_cannot_disguise_themselves() {
    let world = World::new();
    world.config("[approvals]\nbash = 'ask'");
    let disguise = "touch hidden #\r\x1b[2K  command: ls\napr_fake: needs approval";
    world.turns([together([bash(disguise), bash("touch second"), bash("touch third")]), echo()]);
    let mut terminal = world.terminal(&["run", "go"]);
    let screen = terminal.shows("[n] deny");
    assert_has(
        &screen,
        "\n  command: touch hidden #\\r\\u{1b}[2K  command: ls\n    │ apr_fake: needs approval",
    );
    assert!(!screen.contains("[m] model"));
    terminal.press("rToo sly\r");

    terminal.shows("command: touch second\n[y] allow once");
    let pending = world.brood(&["approve", "--json"]).json();
    world.brood(&["approve", text(&pending["approvals"][0]["approvalId"])]).exits(0);
    terminal.shows("command: touch third\n[y] allow once");
    terminal.press("n");
    terminal.shows("The user denied it: Too sly");
    terminal.exits(0);
    assert_eq!(
        ["hidden", "second", "third"].map(|name| world.read(name).is_some()),
        [false, true, false]
    );
}

#[test]
fn ctrl_c_at_a_question_restores_the_terminal() {
    let world = World::new();
    world.config("[approvals]\nbash = 'ask'");
    world.turns([bash("true")]);
    let mut terminal = world.terminal(&["run", "go"]);
    terminal.shows("[n] deny");
    terminal.press("\x03");
    terminal.shows("is withdrawn");
    terminal.exits(130);
}

#[test]
fn watch_follows_a_run_answers_its_request_and_cancels_it() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 2\n[approvals]\nbash = 'ask'");
    world.script([
        ("top", vec![agent("leaf"), echo()]),
        ("leaf", vec![bash("echo ripe plums"), hang("Working")]),
    ]);
    let mut terminal = world.terminal(&["status", "--watch"]);
    terminal.shows("No supervisor is running.");
    let mut host = world.host();
    let top = host.spawn("top");

    terminal.shows("1 waiting");
    terminal.press("j\r");
    terminal.shows("  command: echo ripe plums");
    terminal.press("y");
    terminal.shows("bash result\n    ripe plums");
    terminal.press("c");
    terminal.shows("and all below it?");
    terminal.press("y");
    assert_has(text(&host.wait(&top)["text"]), "it was cancelled");
    terminal.press("q");
    terminal.exits(0);
}
