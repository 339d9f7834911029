//! What a run's prompts say, and what they cost.

use crate::harness::*;

#[test]
fn siblings_share_a_cached_prefix_and_the_first_request_is_small() {
    let (world, server) =
        served("anthropic", "", [(); 3].map(|()| wire::answer("anthropic", "Done.")));
    let init = "git init -qb trunk && git -c user.name=T -c user.email=t@example.com commit -qm one --allow-empty";
    assert!(world.program("sh").args(["-c", init]).status().unwrap().success());
    world.run(&["go"]);
    let sibling = world.run(&["--worktree", "go"]);
    world.run(&["--worktree", "go"]);
    let bodies: Vec<_> = server.seen().iter().map(|seen| seen.body.clone()).collect();
    for body in &bodies {
        assert_eq!(
            (&body["tools"], &body["system"][0]),
            (&bodies[0]["tools"], &bodies[0]["system"][0])
        );
        assert_eq!(body["system"][0]["cache_control"], json!({"type": "ephemeral"}));
    }
    let bytes = bodies[0].to_string().len();
    assert!(bytes < 5000, "{bytes} bytes");

    let own = text(&bodies[0]["system"][1]["text"]);
    for part in ["Date: 20", "Platform: linux", "branch: trunk", "Do not commit"] {
        assert_has(own, part);
    }
    assert_has(text(&bodies[1]["system"][1]["text"]), text(&sibling["worktree"]["branch"]));
}

#[test]
fn a_follow_up_to_a_run_with_a_schema_may_be_in_plain_words() {
    let world = World::new();
    let schema = world.write("schema.json", r#"{"type": "object", "required": ["n"]}"#);
    let schema = schema.to_str().unwrap();
    let answers =
        [r#"{"n": 1}"#, "Because.", r#"{"m": 2}"#, r#"{"n": 2}"#, "Three.", r#"{"n": 3}"#];
    world.turns(answers.map(script::say));
    let run = world.run(&["--output-schema", schema, "go"])["runId"].take();
    let resume = |more: &[&str]| {
        world.brood(&[&["resume", "--json", text(&run)], more].concat()).exits(0).json()
    };
    assert_fields(&resume(&["Why?"]), json!({"text": "Because.", "output": null}));
    assert_eq!(resume(&["Again"])["output"], json!({"n": 2}));
    assert_eq!(resume(&["Again", "--output-schema", schema])["output"], json!({"n": 3}));
}
