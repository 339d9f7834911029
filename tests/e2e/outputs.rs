//! Results that are too long, and answers that must have a shape.

use crate::harness::script::{agent, call, echo, say};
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
