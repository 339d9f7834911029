//! What a run costs, and what brood knows of a model without being told.

use crate::harness::wire::{Answer, answer, calling, finishing, saying};
use crate::harness::*;

const TABLE: &str = include_str!("../../supervisor/src/models/table/models.tsv");

/// The id of the table's first row that starts with `prefix` and has a tier, and its columns.
fn tiered(prefix: &str) -> (&'static str, Vec<&'static str>) {
    let rows = TABLE.lines().map(|row| Vec::from_iter(row.split('\t')));
    let row = rows.into_iter().find(|row| row[0].starts_with(prefix) && row.len() == 7).unwrap();
    (row[0].split_once('/').unwrap().1, row)
}

fn rates(column: &str) -> Vec<f64> {
    column.split(',').map_while(|rate| rate.parse().ok()).collect()
}

#[track_caller]
fn assert_cost(result: &Value, millionths: f64) {
    let cost = result["usage"]["own"]["cost"].as_f64().unwrap_or(f64::NAN);
    assert!((cost * 1e6 - millionths).abs() < 1e-3, "{millionths}: {result}");
}

/// A reply whose last usage has these fields too.
fn using(api: &str, mut events: Vec<Value>, more: Value) -> Answer {
    events.extend(finishing(api, false));
    let usage = events.iter_mut().rev().find_map(|event| {
        let place = if event["usage"].is_object() { "/usage" } else { "/response/usage" };
        event.pointer_mut(place)?.as_object_mut()
    });
    usage.unwrap().extend(more.as_object().unwrap().clone());
    Answer::events(&events)
}

#[test]
fn with_no_config_a_run_is_priced_by_its_tier_and_held_to_max_cost() {
    let (api, (id, row)) = ("anthropic", tiered("anthropic/"));
    let (above, higher) = row[6].split_once(':').unwrap();
    let (above, low, high) = (above.parse::<u64>().unwrap(), rates(row[5]), rates(higher));
    let reply = |tokens: u64| using(api, saying(api, "Done."), json!({"input_tokens": tokens}));
    let costly = using(api, calling(api, "ls", &json!({})), json!({"input_tokens": above}));
    let server = model_server([reply(above - 100), reply(above - 99), costly]);
    let mut world = World::new();
    world.env.push(("ANTHROPIC_BASE_URL", server.url.clone()));
    world.env.push(("ANTHROPIC_API_KEY", "made-up-key".into()));
    let run = |cap| world.run(&["--model", &format!("anthropic/{id}"), "--max-cost", cap, "go"]);

    // 100 more tokens are cached, and they count towards the tier.
    for (tokens, rates) in [(above - 100, low), (above - 99, high)] {
        assert_cost(&run("9"), tokens as f64 * rates[0] + 6.0 * rates[1] + 100.0 * rates[2]);
    }
    assert_eq!(run("0.01")["stopReason"], "max_cost");
}

#[test]
fn a_cost_that_the_provider_reports_wins() {
    let byok =
        |is| json!({"cost": 0.1, "is_byok": is, "cost_details": {"upstream_inference_cost": 0.8}});
    for (api, usage, dollars) in [
        ("openai-chat", json!({"cost": 0.9}), 0.9),
        ("openai-chat", json!({"cost": 0}), 0.0),
        ("openai-chat", json!({"cost": -1}), 0.000246),
        ("openai-chat", json!({"cost": {"total_cost": 0.9}}), 0.9),
        ("openai-chat", json!({"cost_in_usd_ticks": 9_000_000_000u64}), 0.9),
        ("openai-chat", byok(true), 0.9),
        ("openai-chat", byok(false), 0.1),
        ("openai-responses", json!({"cost": 0.9}), 0.9),
        ("anthropic", json!({"cost": 0.9}), 0.9),
        ("anthropic", json!({"cost": 0, "input_tokens": 0}), 0.000106),
    ] {
        let (world, server) = (World::new(), model_server([using(api, saying(api, "Hi."), usage)]));
        let price = "[models.'p/m']\nprice = { input = 1, output = 1 }";
        world.config(&(server.provider("p", api) + price));
        assert_cost(&world.run(&["--model", "p/m", "--max-cost", "5", "go"]), dollars * 1e6);
    }
}

#[test]
fn an_alias_has_the_facts_and_the_requests_of_its_base_model() {
    let (api, (id, row)) = ("anthropic", tiered("anthropic/"));
    let (world, server) = (World::new(), model_server([answer(api, "Done.")]));
    world.config(&format!("{}[models.'p/prod']\nbase_model = '{id}'", server.provider("p", api)));
    let listed = world.brood(&["models", "p", "--json"]).json();
    assert_eq!(listed["models"][0]["contextWindow"].to_string(), row[1]);
    assert!(listed["models"][0]["price"]["tiers"][0]["above"].is_u64());

    let result = world.run(&["--model", "p/prod", "--thinking", "max", "--max-cost", "5", "go"]);
    assert_eq!(result["status"], "completed");
    let body = &server.seen()[0].body;
    assert_fields(body, json!({"model": "prod", "output_config": {"effort": "max"}}));
    assert_eq!(body["max_tokens"].to_string(), row[2]);
}

#[test]
fn a_request_that_was_refused_costs_nothing() {
    let (world, server) = (World::new(), model_server([Answer::error(401, "Who are you?")]));
    world.config(&server.provider("p", "anthropic"));
    assert_cost(&world.run(&["--model", &format!("p/{}", tiered("anthropic/").0), "go"]), 0.0);
}
