//! A supervisor that dies in the middle of a workflow.

use std::collections::HashSet;

use super::*;

#[test]
fn an_unfinished_agent_goes_on_from_its_transcript() {
    let (world, model) = Echo::new("");
    let append = calls(API, "bash", json!({"command": "echo once >> log"}));
    let silent = Answer::Silent(wire::sse(&wire::saying(API, "Thinking")));
    model.rule(move |prompt, request| {
        (prompt == "long")
            .then(|| if has_called(request) { silent.clone() } else { append.clone() })
    });
    let mut running =
        world.start_workflow("return [await agent('short'), await agent('long')]", &["--events"]);
    let run = running.event("run/created");
    running.event("tool/ended");
    running.event("text/delta");
    running.kill();

    model.asked();
    model.rule(|_, request| has_called(request).then(|| wire::answer(API, "went on")));
    assert_eq!(world.resumed(&run)["output"], json!(["<short>", "went on"]));
    assert_eq!((model.asked(), world.read("log").unwrap()), (vec!["long".into()], "once\n".into()));
}

#[test]
fn a_pipeline_that_is_killed_at_random_points_gives_the_same_and_pays_once() {
    kill_pipelines(12, 4);
}

#[test]
#[ignore = "it takes minutes"]
fn a_pipeline_of_200_agents_survives_100_kills() {
    kill_pipelines(100, 100);
}

/// Runs a pipeline of two stages again and again, until it has been killed so often.
fn kill_pipelines(items: usize, mut kills: usize) {
    let body = format!(
        "return pipeline(Array.from({{ length: {items} }}, (_, i) => i), (i) => agent(`first ${{i}}`),
            (said) => agent(`second ${{said}}`, {{ schema: {{ type: 'object' }} }}))"
    );
    let expected: Value =
        (0..items).map(|i| json!({ "to": format!("second <first {i}>") })).collect();
    let mut random = fastrand::Rng::with_seed(19);
    while kills > 0 {
        let (world, model) = Echo::new("");
        model.rule(|prompt, _| {
            prompt.starts_with("second").then(|| calls(API, "submit", json!({ "to": prompt })))
        });
        let mut running = world.start_workflow(&body, &["--events"]);
        let run = running.event("run/created")["runId"].take();
        let mut finished = HashSet::new();
        let result = loop {
            // An agent has about ten events, so one life may do up to half of the work.
            let events = if kills > 0 { random.usize(..10 * items) } else { usize::MAX };
            let mut lines = std::iter::repeat_with(|| running.json_line()).take(events);
            let result = lines.find(|line| line.get("type").is_none());
            if result.is_some() {
                running.finish();
            } else {
                running.kill();
                kills -= 1;
            }
            let repaid: Vec<_> =
                model.asked().into_iter().filter(|it| finished.contains(it)).collect();
            assert_eq!(repaid, [] as [&str; 0]);
            if let Some(result) = result {
                break result;
            }
            finished = answered(&world);
            running = world.start(&["resume", "--events", text(&run)]);
        };
        assert_fields(&result, json!({"status": "completed", "output": expected}));
        let runs = world.brood(&["runs", "--json"]).json();
        assert_eq!(list(&runs["runs"]).len(), 2 * items + 1);
    }
}

/// The prompt of each agent whose model's reply is on disk, whether or not its end was seen.
fn answered(world: &World) -> HashSet<String> {
    let database = rusqlite::Connection::open(world.global.join("state/brood.db")).unwrap();
    let sql = "SELECT record ->> 'description' FROM runs JOIN entries ON run_id = runs.id
               WHERE entry ->> 'type' = 'assistant'";
    let mut query = database.prepare(sql).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}
