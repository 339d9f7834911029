use super::*;
use crate::harness::script::{bash, echo, say};

fn question(host: &mut Host, number: usize) -> Value {
    host.events_of(number, "approval/requested").pop().unwrap()["approval"].take()
}

fn saying(question: &Value, answer: Value) -> Value {
    json!({"approvalId": question["approvalId"], "decision": "allow-once", "answer": answer})
}

#[test]
fn a_question_is_withdrawn_on_cancel_and_asked_again_after_resume() {
    let world = world("");
    world.extension("e", &tool("name", "ctx.ask('Which name?')"));
    world.turns([use_tool("name"), use_tool("name"), echo()]);
    let mut host = world.host();
    let run = spawn(&mut host);
    let first = question(&mut host, 1);
    let call = host.event("tool/started")["callId"].take();
    assert_fields(
        &first,
        json!({"tool": "ext:e", "callId": call, "question": {"text": "Which name?", "choices": []}}),
    );
    host.cancel(&run);
    assert_eq!(host.event("approval/resolved")["resolution"], "withdrawn");
    host.refused("approval/decide", saying(&first, "late".into()), "unknown_approval");

    host.session_call("run/resume", json!({"runId": run, "prompt": "again"}));
    let second = question(&mut host, 2);
    assert_has(
        &world.brood(&["approve"]).stdout,
        "has a question from ext:e\n  question: Which name?",
    );
    host.refused("approval/decide", saying(&second, Value::Null), "invalid_params");
    world.brood(&["approve", text(&second["approvalId"]), "--answer", "a name"]).exits(0);
    assert_eq!(host.wait(&run)["text"], "a name");
}

#[test]
fn a_question_at_the_start_holds_no_slot_and_stops_the_clock() {
    let world = world("timeout: 2s");
    world.config("[limits]\nmax_running = 1");
    world.extension("e", &format!("let said; brood.on('start', async ({{ask}}) => {{ said = await ask('Which?', ['a', 'b']) }}); {}", tool("said", "said")));
    world.script([
        ("other", vec![json!({"delay": "2100ms", "text": "Done."})]),
        ("go", vec![use_tool("said"), echo()]),
    ]);
    let mut host = world.host();
    let run = spawn(&mut host);
    let asked = question(&mut host, 1);
    assert_fields(&host.live_runs()[0], json!({"state": "starting", "waitingFor": "an answer"}));
    assert_eq!(host.run("other")["status"], "completed");
    assert_has(
        &host.refused("approval/decide", saying(&asked, "c".into()), "invalid_params"),
        "one of",
    );
    host.call("approval/decide", saying(&asked, "B".into()));
    assert_eq!(host.wait(&run)["text"], "b");
}

#[test]
fn no_standing_grant_answers_a_question() {
    let world = world("");
    world.config("[approvals]\n'ext:e' = 'ask'");
    world.extension("e", &tool("name", "ctx.ask('Which name?')"));
    world.turns([use_tool("name"), echo()]);
    let mut host = world.host();
    let run = spawn(&mut host);
    let leave = question(&mut host, 1);
    host.refused("approval/decide", saying(&leave, "words".into()), "invalid_params");
    host.call(
        "approval/decide",
        json!({"approvalId": leave["approvalId"], "decision": "allow-always"}),
    );
    let id = question(&mut host, 2)["approvalId"].take();
    host.refused(
        "approval/decide",
        json!({"approvalId": id, "decision": "allow-always", "answer": "x"}),
        "invalid_params",
    );
    host.call("approval/decide", json!({"approvalId": id, "decision": "deny"}));
    assert_eq!(host.wait(&run)["text"], "null");
}

#[test]
fn a_terminal_takes_a_typed_answer_a_choice_and_a_refusal() {
    let world = world("");
    world.extension("e", &tool("form", "[await ctx.ask('Name?'), await ctx.ask('Size?', ['small', 'large']), await ctx.ask('More?')]"));
    world.turns([use_tool("form"), echo()]);
    let mut terminal = world.terminal(&["run", "--role", "x", "go"]);
    terminal.shows("question: Name?\nAnswer");
    terminal.press("any name\r");
    terminal.shows("> small");
    terminal.press("\x1b[B\r");
    terminal.shows("question: More?\nAnswer");
    terminal.press("\x1b");
    terminal.shows(r#"["any name","large",null]"#);
    terminal.exits(0);
}

#[test]
fn the_careful_example_asks_first_and_redacts() {
    let world = world("");
    install_example(&world, "careful");
    world.write("build/out", "");
    let [unasked, token] =
        world.outputs("x", [bash("rm -rf build"), bash("echo ghp_$(printf %030d 1)")]);
    assert_has(&unasked, "the user did not agree");
    assert_eq!(token, "[token]\n");
    assert!(world.read("build/out").is_some());

    world.turns([bash("rm -rf build"), say("Done.")]);
    let mut host = world.host();
    let run = spawn(&mut host);
    let asked = question(&mut host, 1);
    host.call("approval/decide", saying(&asked, "yes".into()));
    host.wait(&run);
    assert_eq!(world.read("build/out"), None);
}
