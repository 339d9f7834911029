//! The socket: who may use it, what bad input does, and how events reach a subscriber.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::harness::script::{agent, call, echo, hang, say, together};
use crate::harness::wire::{Answer, finishing, saying};
use crate::harness::*;

fn seqs<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<u64> {
    events.into_iter().map(|event| event["seq"].as_u64().unwrap()).collect()
}

fn is_stored(event: &&Value) -> bool {
    !matches!(text(&event["type"]), "text/delta" | "events/lost")
}

#[test]
fn the_socket_and_the_state_are_private() {
    let world = World::new();
    let host = world.host();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&host.socket), mode(host.socket.parent().unwrap())], [0o600, 0o700]);
    assert_eq!(
        [mode(&world.global.join("state/brood.db")), mode(&world.global.join("state"))],
        [0o600, 0o700]
    );
}

#[test]
fn a_chosen_path_is_taken_only_from_a_dead_supervisor() {
    let world = World::new();
    let (first, socket) = world.serve(&["--socket", "api.sock"]);
    assert_eq!(socket, world.project.join("api.sock"));
    assert_has(
        &world.brood(&["serve", "--socket", "api.sock"]).exits(2).stderr,
        "another process listens there",
    );
    signal(first.pid(), Signal::SIGKILL);
    first.finish();
    let _second = world.serve(&["--sidecar", "--socket", "api.sock"]);
    assert_eq!(Connection::to(&socket).call("initialize", json!({}))["protocolVersion"], 1);

    world.write("notes.txt", "mine");
    assert_has(&world.brood(&["serve", "--socket", "notes.txt"]).exits(2).stderr, "not a socket");
    assert_eq!(world.read("notes.txt").unwrap(), "mine");
}

#[test]
fn a_bad_line_gets_an_error_and_disturbs_nothing() {
    let world = World::new();
    world.turns([hang("Working")]);
    let mut host = world.host();
    let run = host.spawn("go");
    let overlong = [vec![b'x'; 33 << 20], vec![b'\n']].concat();
    for (line, code) in [
        (&b"{not json\n"[..], "parse_error"),
        (b"\xff\xfe\n", "parse_error"),
        (b"[1, 2]\r\n", "invalid_request"),
        (b"\n{}\n", "invalid_request"),
        (&overlong, "line_too_long"),
    ] {
        host.write(line);
        assert_eq!(host.response(&Value::Null)["error"]["data"]["code"], code);
    }
    assert_has(&host.refused("run/sprint", json!({}), "unknown_method"), "run/spawn");
    assert_has(
        &host.refused("session/open", json!({"cwd": "/", "readonly": true}), "invalid_params"),
        "readOnly",
    );
    assert_has(&host.refused("session/open", json!({"cwd": "here"}), "invalid_params"), "absolute");
    host.refused("initialize", json!({"protocolVersion": 99}), "unsupported_version");
    host.refused("run/wait", json!({"runId": "run_none"}), "unknown_run");
    host.refused("run/spawn", json!({"sessionId": "ses_none", "prompt": "go"}), "unknown_session");
    host.event("text/delta");
    assert_eq!(host.cancel(&run)["text"], "Working");
}

#[test]
fn others_may_watch_and_cancel_but_only_the_owner_spawns() {
    let world = World::new();
    world.turns([hang("Working")]);
    let mut host = world.host();
    let (run, session) = (host.spawn("go"), host.session.clone());
    let waiting = host.send("run/wait", json!({"runId": run}));

    let mut other = Connection::to(&host.socket);
    other.refused("run/spawn", json!({"sessionId": session, "prompt": "go"}), "not_owner");
    other.refused("session/close", json!({"sessionId": session}), "not_owner");
    other.refused("session/open", json!({"sessionId": session, "cwd": world.project}), "not_owner");
    other.call("events/subscribe", json!({"sessionId": session}));
    assert_eq!(other.event("run/created")["runId"], run);
    let result = other.cancel(&run);
    drop(other);
    assert_eq!(host.response(&waiting)["result"], result);
    host.spawn("again");
}

#[test]
fn every_descendants_events_arrive_in_order_with_the_true_parent() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 3");
    world.script([
        ("top", vec![together([agent("middle"), agent("middle")]), echo()]),
        ("middle", vec![together([agent("leaf"), agent("leaf")]), echo()]),
        ("leaf", vec![call("ls", json!({})), say("A leaf.")]),
    ]);
    let mut host = world.host();
    let top = host.spawn("top");
    host.event_of(&top, "run/ended");
    let events = host.events.clone();
    assert_eq!(seqs(&events), (1..=events.len() as u64).collect::<Vec<_>>());

    let mut live = HashMap::from([("null".to_owned(), json!({"depth": 0}))]);
    for event in &events {
        let (run, parent) = (event["runId"].to_string(), event["parentRunId"].to_string());
        if event["type"] == "run/created" {
            assert_eq!(event["run"]["depth"], live[&parent]["depth"].as_u64().unwrap() + 1);
            let transcript = host.call("run/transcript", json!({"runId": event["runId"]}));
            assert_eq!(transcript["parentRunId"], event["parentRunId"]);
            live.insert(run.clone(), event["run"].clone());
        }
        assert!(
            live.contains_key(&parent) && live[&run]["parentRunId"] == event["parentRunId"],
            "{event}"
        );
        if event["type"] == "run/ended" {
            live.remove(&run);
        }
    }
    assert_eq!(events.iter().filter(|event| event["type"] == "run/ended").count(), 7);
}

#[test]
fn a_later_supervisor_replays_a_session_and_numbers_on() {
    let world = World::new();
    let mut first = world.host();
    first.run("one");
    first.event("run/ended");
    let (before, session) = (first.events.clone(), first.session.clone());
    drop(first);

    let (_process, socket) = world.serve(&["--sidecar"]);
    let mut second = Connection::to(&socket);
    second.session = second
        .call("session/open", json!({"cwd": world.project, "sessionId": session}))["sessionId"]
        .take();
    second.call("events/subscribe", json!({"sessionId": session, "after": 2}));
    let run = second.spawn("two");
    second.event_of(&run, "run/ended");
    let missed: Vec<_> = before[2..].iter().filter(is_stored).collect();
    assert_eq!(second.events.iter().take(missed.len()).collect::<Vec<_>>(), missed);
    assert_eq!(second.event_of(&run, "run/created")["seq"], before.len() + 1);
}

#[test]
fn a_subscriber_that_stops_reading_slows_nobody_and_is_told_what_it_lost() {
    let (world, api, deltas) = (World::new(), "openai-chat", 40_000);
    let chatter =
        std::iter::repeat_n(saying(api, "."), deltas).flatten().chain(finishing(api, false));
    let server = model_server([Answer::events(&chatter.collect::<Vec<_>>())]);
    world.config(&server.provider("real", api));
    let mut host = world.host_with(&[], json!({"model": "real/m"}));
    let mut stalled = Connection::to(&host.socket);
    stalled.call("events/subscribe", json!({"sessionId": host.session}));

    assert_eq!(text(&host.run("go")["text"]).len(), deltas);
    host.event("run/ended");
    stalled.event("run/ended");
    assert_eq!(
        seqs(stalled.events.iter().filter(is_stored)),
        seqs(host.events.iter().filter(is_stored))
    );
    let lost: u64 = stalled.events.iter().filter_map(|event| event["deltas"].as_u64()).sum();
    let received = stalled.events.iter().filter(|event| event["type"] == "text/delta").count();
    assert!(lost > 0);
    assert_eq!(lost as usize + received, deltas);
}

#[test]
fn runs_and_transcripts_come_in_pages() {
    let world = World::new();
    let mut host = world.host();
    let runs = ["one", "two", "three"].map(|prompt| host.run(prompt));
    let first = host.call("run/list", json!({"limit": 2}));
    let second = host.call("run/list", json!({"limit": 2, "cursor": first["nextCursor"]}));
    assert_eq!(first["runs"], json!([runs[2], runs[1]]));
    assert_eq!(second, json!({"runs": [runs[0]], "nextCursor": null}));

    let page =
        host.call("run/transcript", json!({"runId": runs[0]["runId"], "cursor": 1, "limit": 1}));
    assert_eq!(page["nextCursor"], 2);
    assert_fields(
        &page["entries"][0],
        json!({"id": 2, "parentId": 1, "type": "user", "content": [{"text": "one"}]}),
    );
}
