//! Results that are too long, and answers that must have a shape.

use crate::harness::script::{agent, call, echo, say, together};
use crate::harness::*;

#[test]
fn a_very_long_result_is_cut_for_the_parent_who_can_read_the_rest() {
    let world = World::new();
    let long = format!("{0}the needle\n{0}", "some hay\n".repeat(20_000));
    let search = call("bash", json!({"command": "grep -h needle $TMPDIR/*.txt"}));
    world.script([("top", vec![agent("leaf"), search, echo()]), ("leaf", vec![say(&long)])]);
    let result = world.run(&["--max-depth", "2", "top"]);
    assert_eq!(result["text"], "the needle\n");
    let cut = &texts_of(&world.transcript(&result["runId"]), "toolResult")[0];
    assert!(cut.contains("The middle is cut") && !cut.contains("needle"));
}

#[test]
fn an_answer_is_repaired_until_it_fits_its_schema_or_the_run_fails() {
    let world = World::new();
    let schema = json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    world.script([
        (
            "learns",
            vec![
                say("Seven."),
                say(r#"{"count": "7"}"#),
                say("Here:\n```json\n{\"count\": 7}\n```"),
            ],
        ),
        ("never", vec![say("{}"); 9]),
    ]);
    let mut host = world.host();
    let [learns, never] = ["learns", "never"]
        .map(|prompt| host.spawn_with(json!({"prompt": prompt, "outputSchema": schema})));
    assert_fields(&host.wait(&learns), json!({"status": "completed", "output": {"count": 7}}));
    let told = texts_of(&host.transcript(&learns), "user");
    assert!(told[0].contains(&schema.to_string()) && told[2].contains("/count"), "{told:?}");
    let failed = json!({"status": "failed", "output": null, "error": {"code": "invalid_output"}, "usage": {"own": {"requests": 3}}});
    assert_fields(&host.wait(&never), failed);

    for bad in [json!({"type": "plum"}), json!({"$ref": "file:///schema.json"})] {
        host.session_refused(
            "run/spawn",
            json!({"prompt": "go", "outputSchema": bad}),
            "invalid_params",
        );
    }
    world.write("schema.json", format!("\u{feff}{schema}"));
    assert_eq!(
        world.brood(&["run", "--output-schema", "schema.json", "learns"]).stdout,
        "{\"count\":7}\n"
    );
}

#[test]
fn a_valid_call_of_submit_ends_the_run_with_no_further_request() {
    let world = World::new();
    let counted = json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    let names = json!({"type": "array", "items": {"$ref": "#/$defs/name"}, "$defs": {"name": {"type": "string"}}});
    let submit = |count: Value| call("submit", json!({ "count": count }));
    let write = |path: &str| call("write", json!({"path": path, "content": "x"}));
    world.script([
        ("mends", vec![submit(json!("many")), submit(json!("7"))]),
        ("writes", vec![together([submit(json!(1)), write("made.txt")])]),
        ("overlooks", vec![together([write("/proc/no"), submit(json!(1))]), submit(json!(0))]),
        ("never", vec![submit(json!("many")); 9]),
        ("lists", vec![call("submit", json!({"value": ["fig"]}))]),
    ]);
    let mut host = world.host();
    for (prompt, schema, output, requests) in [
        ("mends", &counted, json!({"count": 7}), 2),
        ("writes", &counted, json!({"count": 1}), 1),
        ("overlooks", &counted, json!({"count": 0}), 2),
        ("never", &counted, json!(null), 5),
        ("lists", &names, json!(["fig"]), 1),
    ] {
        let run = host.spawn_with(json!({"prompt": prompt, "outputSchema": schema}));
        let status = if output.is_null() { "failed" } else { "completed" };
        let usage = json!({"own": {"requests": requests}});
        assert_fields(
            &host.wait(&run),
            json!({"status": status, "output": output, "usage": usage}),
        );
    }
    assert_eq!(world.read("made.txt").unwrap(), "x");
}

#[test]
fn only_a_run_with_a_schema_is_offered_submit() {
    let world = World::new();
    let server = world.recorded_model(4, "");
    world.run(&["go"]);
    assert!(!server.tool_names().contains(&"submit".into()));

    let schema = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
    world.write("schema.json", schema.to_string());
    world.run(&["--output-schema", "schema.json", "go"]);
    assert_eq!(named(&server.tools().into(), "submit")["parameters"], schema);
}
