//! `brood runs` with its filters, `brood usage` and `last`.

use crate::harness::script::{agent, call, hang, say};
use crate::harness::*;

pub fn listed(world: &World, filters: &[&str]) -> Vec<String> {
    let found = world.brood(&[&["runs", "--json"], filters].concat()).exits(0).json();
    list(&found["runs"]).iter().map(|run| text(&run["description"]).into()).collect()
}

pub fn usage(world: &World, flags: &[&str]) -> Vec<Value> {
    list(&world.brood(&[&["usage", "--json"], flags].concat()).exits(0).json()["rows"]).to_vec()
}

#[test]
fn each_filter_finds_ended_and_live_runs() {
    let world = World::new();
    let write = |path| call("write", json!({"path": path, "content": "x"}));
    world.script([
        ("plant", vec![write("src/tree.rs"), say("A \"Zebra\" ate 100% of the 苹果")]),
        ("look", vec![json!({"fail": "No luck"})]),
        ("wait", vec![write("src.txt"), call("ls", json!({})), hang("Busy")]),
    ]);
    let planted = world.run(&["plant"]);
    world.brood(&["run", "--role", "explore", "look"]).exits(1);
    let mut host = world.host();
    let waiting = host.spawn_with(json!({"description": "wait", "prompt": "wait for the okapi"}));
    host.event("text/delta");

    for (filters, expected) in [
        (&["--role", "Explore"][..], &["look"][..]),
        (&["--status", "failed"], &["look"]),
        (&["--status", "running"], &["wait"]),
        (&["--status", "completed", "--role", "explore"], &[]),
        (&["--since", "1h"], &["wait", "look", "plant"]),
        (&["--since", "2999-01-01"], &["wait"]),
        (&["--file", "./src/../src/tree.rs"], &["plant"]),
        (&["--file", "src"], &["plant"]),
        (&["--file", "src.txt"], &["wait"]),
        (&["--search", "\"zebra\" ate 100%"], &["plant"]),
        (&["--search", "苹果"], &["plant"]),
        (&["--search", "OKAPI"], &["wait"]),
        (&["--search", "zebra OR okapi"], &[]),
    ] {
        assert_eq!(listed(&world, filters), expected, "{filters:?}");
    }
    host.cancel(&waiting);
    assert_eq!(listed(&world, &["--search", "okapi", "--status", "cancelled"]), ["wait"]);
    assert_has(&world.brood(&["runs", "--since", "soon"]).exits(2).stderr, "such as 7d");

    world.brood(&["prune", text(&planted["runId"])]).exits(0);
    assert_eq!(listed(&world, &["--search", "zebra"]), [""; 0]);
}

#[test]
fn usage_counts_each_request_once_and_for_the_model_that_served_it() {
    let world = World::new();
    world.config(
        "[limits]\nmax_depth = 2\n[providers.other]\napi = 'scripted'\nscript = 'script.json'\n\
         models = ['priced']\n[models.'other/priced']\nprice = { input = 2, output = 4 }",
    );
    world.script([
        ("top", vec![agent("leaf"), say("Done."), say("Again.")]),
        ("leaf", vec![say("A leaf.")]),
    ]);
    assert_has(&world.brood(&["logs", "last"]).exits(2).stderr, "this project has none");
    let first = world.run(&["top"]);
    world.brood(&["set-model", "last", "other/priced"]).exits(0);
    let resumed = world.brood(&["resume", "last", "more", "--json"]).exits(0).json();
    assert_eq!(resumed["runId"], first["runId"]);
    let attempt = json!({"startedAt": first["createdAt"], "endedAt": first["endedAt"]});
    assert_fields(&resumed["earlierAttempts"][0], attempt);

    let (before, all) = (&first["usage"]["tree"], &resumed["usage"]["tree"]);
    let models = usage(&world, &["--by", "model"]);
    assert_fields(&models[0], json!({"key": "other/priced", "runs": 1, "unpricedRequests": 0}));
    assert_fields(
        &models[1],
        json!({"key": "test/model", "runs": 2, "inputTokens": before["inputTokens"], "cost": null}),
    );
    for (by, key) in [("role", &first["role"]), ("project", &first["project"])] {
        let expected = json!({"key": key, "runs": 2, "outputTokens": all["outputTokens"], "cost": models[0]["cost"], "unpricedRequests": 3});
        assert_fields(&usage(&world, &["--by", by])[0], expected);
    }
    let since =
        world.host().call("usage/get", json!({"since": resumed["resumedAt"], "by": "model"}));
    assert_eq!(list(&since["rows"]), &models[..1]);
    assert_has(&world.brood(&["usage", "--since", "7d"]).exits(0).stdout, "at least $0.0");
}
