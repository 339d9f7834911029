//! What a person sees of a run's work, and what a stop and a resume keep of it.

use crate::harness::script::{bash, call, echo, hang, say};
use crate::harness::*;

#[test]
fn an_edit_is_a_diff_and_an_answer_is_rendered_on_a_terminal() {
    let world = World::new();
    world.config("[approvals]\nedit = 'ask'");
    world.write("a.txt", "one\ntwo\n");
    let edit = json!({"new_text": "one\ntwa", "old_text": "one\ntwo", "path": "a.txt"});
    let answer = "# Plan\n\n- **bold** \x1b[2J\n- [docs](https://example.com)";
    world.turns([call("edit", edit), say(answer)]);
    let mut terminal = world.terminal(&["run", "go"]);
    assert_has(&terminal.shows("[n] deny"), "  path: a.txt\n     one\n    -two\n    +twa");
    terminal.press("y");
    terminal.shows("\nPlan\n\n• bold \\u{1b}[2J\n• docs (https://example.com)");
    terminal.exits(0);
    let logs = world.brood(&["logs", "last"]).exits(0).stdout;
    assert_has(&logs, "-two\n      +twa");
    assert_has(&logs, "- **bold**");
}

#[test]
fn typing_steers_a_run_and_never_answers_its_request() {
    let world = World::new();
    world.config("[approvals]\nls = 'ask'");
    let gate = world.gate("gate");
    world.turns([bash("echo ripe$((1+1)); read < gate"), call("ls", json!({})), echo()]);
    let mut terminal = world.terminal(&["run", "go"]);
    terminal.shows("│ ripe2");
    terminal.press("Go le");
    terminal.shows("› Go le");
    gate.open();
    terminal.shows("A request waits");
    terminal.press("ft, always\r");
    terminal.shows("[n] deny");
    terminal.press("and stay\r");
    terminal.shows("For its next turn: and stay");
    terminal.shows("[n] deny");
    terminal.press("n");
    terminal.shows("completed in");
    terminal.exits(0);
    let run = &world.brood(&["runs", "--json"]).json()["runs"][0];
    let transcript = world.transcript(&run["runId"]);
    assert_eq!(texts_of(&transcript, "user"), ["go", "Go left, always", "and stay"]);
    assert_has(&texts_of(&transcript, "toolResult")[1], "denied");
}

#[test]
fn a_cancel_keeps_what_a_command_printed_and_masks_it() {
    let world = World::new();
    let _gate = world.gate("gate");
    world.turns([bash("echo ripe ghp_$(printf 'aB3%.0s' {1..12}); read < gate")]);
    let mut terminal = world.terminal(&["run", "go"]);
    terminal.shows("│ ripe [secret]");
    assert_has(&world.brood(&["logs", "last"]).stdout, "output so far\n    ripe [secret]");
    let run = world.brood(&["cancel", "last", "--json"]).exits(0).json();
    terminal.exits(1);
    assert_eq!(
        texts_of(&world.transcript(&run["runId"]), "toolResult"),
        ["ripe [secret]\nThis call was interrupted, outcome unknown."]
    );
}

#[test]
fn a_resume_gives_a_run_its_unread_steers_before_any_prompt() {
    let world = World::new();
    world.turns([hang("Half a reply"), say("Done.")]);
    let mut host = world.host();
    for (prompt, expected) in [(None, &["go", "Left"][..]), (Some("Now"), &["go", "Left", "Now"])] {
        let run = host.spawn("go");
        host.event_of(&run, "text/delta");
        assert_has(text(&host.call("run/pending", json!({"runId": run}))["text"]), "Half");
        host.call("run/steer", json!({"runId": run, "message": "Left"}));
        host.cancel(&run);
        host.session_call("run/resume", json!({"runId": run, "prompt": prompt}));
        assert_eq!(host.wait(&run)["undeliveredSteers"], Value::Null);
        assert_eq!(texts_of(&host.transcript(&run), "user"), expected);
    }
}

#[test]
fn a_sessions_grant_ends_with_it() {
    let world = World::new();
    world.config("[approvals]\nls = 'ask'");
    world.turns([call("ls", json!({})), say("Done.")]);
    let mut open = json!({});
    for _ in 0..2 {
        let mut host = world.host_with(&[], open);
        let run = host.spawn("go");
        let asked = host.event_of(&run, "approval/requested");
        let decide = json!({"approvalId": asked["approvalId"], "decision": "allow-session"});
        host.call("approval/decide", decide);
        host.wait(&run);
        host.session_call("session/close", json!({}));
        open = json!({"sessionId": asked["sessionId"]});
    }
}

#[test]
fn a_write_over_a_file_is_asked_about_as_what_it_changes() {
    let world = World::new();
    world.config("[approvals]\nwrite = 'ask'");
    world.write("a.txt", "\u{feff}one\r\ntwo\r\n");
    world.turns([call("write", json!({"path": "a.txt", "content": "one\ntwa\n"})), say("Done.")]);
    let mut terminal = world.terminal(&["run", "go"]);
    assert_has(&terminal.shows("[n] deny"), "  path: a.txt\n     one\n    -two\n    +twa");
    terminal.press("n");
    terminal.shows("completed in");
    terminal.exits(0);
}

#[test]
fn a_transcript_shows_a_write_over_a_file_as_what_it_changed() {
    let world = World::new();
    world.write("a.txt", "one\ntwo\n");
    let write = |path, content| call("write", json!({"path": path, "content": content}));
    world.turns([
        call("read", json!({"path": "a.txt"})),
        write("a.txt", "one\ntwa\n"),
        write("b.txt", "new\n"),
        say("Done."),
    ]);
    world.run(&["go"]);
    let logs = world.brood(&["logs", "last"]).exits(0).stdout;
    assert_has(&logs, "path: a.txt\n       one\n      -two\n      +twa");
    assert_has(&logs, "path: b.txt (the whole file)\n      +new");
}

#[test]
fn a_reason_can_be_pasted_and_edited() {
    let world = World::new();
    world.config("[approvals]\nls = 'ask'");
    world.turns([call("ls", json!({})), say("Done.")]);
    let mut terminal = world.terminal(&["run", "go"]);
    terminal.shows("[n] deny");
    terminal.press("rall wrong\x15one\r\tyes two words \x17lines\r");
    terminal.shows("completed in");
    terminal.exits(0);
    let run = &world.brood(&["runs", "--json"]).json()["runs"][0];
    let told = &texts_of(&world.transcript(&run["runId"]), "toolResult")[0];
    assert!(told.ends_with("The user denied it: one\n\tyes two lines"), "{told}");
}

#[test]
fn a_request_to_write_shows_no_secret_and_no_file_that_is_closed_to_the_run() {
    let world = World::new();
    world.config("[approvals]\nwrite = 'ask'");
    let outside = world.write(world.root.join("outside.txt"), "h7Kq2mZp9x\n");
    world.write(".env", "DB_PASSWORD=h7Kq2mZp9x\n");
    let mut host = world.host();
    for (path, has_diff) in [(json!(".env"), true), (json!(outside), false), (json!("new"), false)]
    {
        world.turns([call("write", json!({"path": path, "content": "new\n"}))]);
        let run = host.spawn("go");
        let asked = host.event_of(&run, "approval/requested");
        assert_eq!(asked["approval"]["overwrite"].is_object(), has_diff, "{asked}");
        assert!(!asked.to_string().contains("h7Kq2mZp9x"), "{asked}");
        host.cancel(&run);
    }
}

#[test]
fn a_cancel_keeps_an_unfinished_line_but_not_the_start_of_a_secret() {
    let world = World::new();
    let _gate = world.gate("gate");
    world.write(".env", "DB_PASSWORD=h7Kq2mZp9x\n");
    for (command, kept) in [
        (r"printf '1%%\rripe %s%%' 42", "ripe 42%"),
        ("printf 'ripe gh%s' p_aB3aB3", "ripe [secret]"),
        ("printf 'ripe pg://me:%s' h7x", "ripe pg://me:[secret]"),
        ("head -c 19 .env", "DB_PASSWORD=[secret]"),
    ] {
        world.turns([bash(&format!("{command}; read < gate"))]);
        let mut terminal = world.terminal(&["run", "go"]);
        terminal.shows(&format!("│ {kept}"));
        let run = world.brood(&["cancel", "last", "--json"]).exits(0).json();
        terminal.exits(1);
        assert_eq!(
            texts_of(&world.transcript(&run["runId"]), "toolResult"),
            [format!("{kept}\nThis call was interrupted, outcome unknown.")]
        );
    }
}

#[test]
fn pasted_lines_are_one_steer() {
    let world = World::new();
    let gate = world.gate("gate");
    world.turns([bash("read < gate"), say("Done.")]);
    let mut terminal = world.terminal(&["run", "go"]);
    terminal.shows("Type to steer it");
    terminal.press("no\x15one\r\rthree\x17two\r");
    terminal.shows("For its next turn");
    gate.open();
    terminal.shows("completed in");
    terminal.exits(0);
    let run = &world.brood(&["runs", "--json"]).json()["runs"][0];
    assert_eq!(texts_of(&world.transcript(&run["runId"]), "user"), ["go", "one\n\ntwo"]);
}
