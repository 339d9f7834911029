//! A server's questions, which wait in the approval queue.

use super::{of_s, world_with};
use crate::harness::script::{call, echo};
use crate::harness::*;

fn ask(params: Value) -> Value {
    call("mcp__s__ask", params)
}

fn question(host: &mut Host, number: usize) -> Value {
    host.events_of(number, "approval/requested").pop().unwrap()["approval"].take()
}

fn answer(host: &mut Host, question: &Value, answer: &str) {
    let id = &question["approvalId"];
    host.call(
        "approval/decide",
        json!({"approvalId": id, "decision": "allow-once", "answer": answer}),
    );
}

fn spawn(host: &mut Host, prompt: &str) -> Value {
    host.spawn_with(json!({"prompt": prompt, "role": "user"}))
}

fn reply(result: &Value) -> Value {
    serde_json::from_str(text(&result["text"])).unwrap_or_else(|_| panic!("{result}"))
}

#[test]
fn a_form_is_filled_a_field_at_a_time_from_the_api_and_the_terminal() {
    let world = world_with(&["asks"], json!({}));
    let properties = json!({
        "seats": {"type": "integer", "title": "Seats", "maximum": 9},
        "class": {"type": "string", "enum": ["first", "second"]},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    });
    let form = json!({"type": "object", "properties": properties, "required": ["seats", "class"]});
    world.turns([ask(json!({"message": "Book it?", "requestedSchema": form})), echo()]);
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    let first = question(&mut host, 1);
    let asked = json!({"text": "Book it?\n1/3 Seats (a whole number)", "choices": []});
    assert_fields(&first, json!({"tool": "mcp__s", "runId": run, "question": asked}));
    answer(&mut host, &first, "12");
    let again = question(&mut host, 2);
    assert_has(text(&again["question"]["text"]), "did not fit");
    answer(&mut host, &again, "2");
    let class = question(&mut host, 3);
    assert_has(&world.brood(&["approve"]).stdout, "has a question from mcp__s");
    world.brood(&["approve", text(&class["approvalId"]), "--answer", "Second"]).exits(0);
    let note = question(&mut host, 4);
    answer(&mut host, &note, "");
    let content = json!({"seats": 2, "class": "second"});
    assert_eq!(reply(&host.wait(&run)), json!({"action": "accept", "content": content}));
}

#[test]
fn a_denial_declines_and_nobody_to_ask_cancels() {
    let world = world_with(&["asks"], json!({}));
    let url = json!({"mode": "url", "message": "Pay.", "url": "https://bänk.example", "elicitationId": "1"});
    world.turns([ask(url), echo()]);
    world.config("[approvals]\ntimeout = '0s'");
    assert_eq!(reply(&world.run(&["--role", "user", "go"]))["action"], "cancel");
    world.config("");
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    let asked = question(&mut host, 1);
    assert_has(text(&asked["question"]["text"]), "https://xn--bnk-qla.example/");
    host.call("approval/decide", json!({"approvalId": asked["approvalId"], "decision": "deny"}));
    assert_eq!(reply(&host.wait(&run))["action"], "decline");
}

#[test]
fn a_question_outlasts_the_calls_timeout_and_ends_with_its_run() {
    let world = world_with(&["asks"], json!({"timeouts": {"call": "2s"}}));
    let confirm =
        json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
    world.script([
        ("go", vec![ask(confirm), echo()]),
        ("other", vec![of_s("echo"), json!({"delay": "2100ms", "text": "Done."})]),
    ]);
    let mut host = world.host();
    let run = spawn(&mut host, "go");
    let asked = question(&mut host, 1);
    let other = spawn(&mut host, "other");
    assert_eq!(host.wait(&other)["text"], "Done.");
    answer(&mut host, &asked, "yes");
    assert_eq!(reply(&host.wait(&run)), json!({"action": "accept", "content": {}}));

    let run = spawn(&mut host, "go");
    question(&mut host, 2);
    host.cancel(&run);
    assert_eq!(host.events_of(2, "approval/resolved")[1]["resolution"], "withdrawn");
}

#[test]
fn a_form_is_filled_on_the_terminal_of_brood_run() {
    let world = world_with(&["asks"], json!({}));
    let choices = json!([{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]);
    let properties =
        json!({"name": {"type": "string"}, "size": {"type": "string", "oneOf": choices}});
    let form = json!({"type": "object", "properties": properties, "required": ["name", "size"]});
    world.turns([ask(json!({"message": "Order?", "requestedSchema": form})), echo()]);
    let mut terminal = world.terminal(&["run", "--role", "user", "go"]);
    terminal.shows("Answer");
    terminal.press("Ada\r");
    terminal.shows("> Small");
    terminal.press("\x1b[B\r");
    terminal.shows(r#""size": "l""#);
    terminal.exits(0);
}
