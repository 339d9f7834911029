//! `brood batch`.

use std::io::Write;

use super::*;

fn batch(world: &World, input: &str, args: &[&str]) -> Running {
    let mut running = world.start(&[&["batch"], args].concat());
    running.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    running
}

fn column(lines: &[Value], name: &str) -> Value {
    lines.iter().map(|line| line[name].clone()).collect()
}

#[test]
fn each_line_gets_a_run_and_a_result_in_order_and_a_resume_retries_the_failed() {
    let (world, model) = Echo::new("");
    model.refuse(&["do b b"]);
    let finished =
        batch(&world, "\u{feff}a\r\nb\r\n\r\n$& {}\r\na", &["do {} {}"]).finish().exits(1);
    let lines = finished.json_lines();
    assert_eq!(column(&lines, "item"), json!(["a", "b", "$& {}", "a"]));
    assert_eq!(column(&lines, "text"), json!(["<do a a>", "", "<do $& {} $& {}>", "<do a a>"]));
    assert_eq!((&lines[1]["status"], model.asked().len()), (&json!("failed"), 4));

    let run = text(&lines[0]["parentRunId"]);
    assert_has(&finished.stderr, &format!("brood resume {run}"));
    model.refuse(&[]);
    let resumed = world.brood(&["resume", run]).exits(0).json_lines();
    assert_eq!((&resumed[0], &resumed[1]["text"]), (&lines[0], &json!("<do b b>")));
    assert_eq!((resumed.len(), model.asked()), (4, vec!["do b b".into()]));
}

#[test]
fn a_result_is_printed_while_later_items_run_and_has_the_role_and_schema() {
    let (world, model) = Echo::new("");
    model.rule(|prompt, _| match prompt {
        "count 1" => Some(calls(API, "submit", json!({"value": [1]}))),
        _ => Some(Answer::Silent(String::new())),
    });
    world.write("schema.json", r#"{"type": "array"}"#);
    let flags = ["--role", "explore", "--output-schema", "schema.json", "-j", "1", "count {}"];
    let mut running = batch(&world, "1\n2\n3\n", &flags);
    let first = running.json_line();
    assert_fields(&first, json!({"item": "1", "role": "explore", "output": [1]}));
    world.brood(&["cancel", text(&first["parentRunId"])]).exits(0);
    running.finish().exits(1);
    assert!(!model.asked().contains(&"count 3".into()));

    assert_eq!(batch(&world, "", &["none {}"]).finish().exits(0).stdout, "");
    assert_has(
        &batch(&world, "1", &["--role", "nobody", "{}"]).finish().exits(2).stderr,
        "no role",
    );
}
