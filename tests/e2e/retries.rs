//! Streams that break, providers that are down, and what a failure says.

use std::net::TcpListener;

use crate::harness::script::{agent, echo};
use crate::harness::wire::*;
use crate::harness::*;

const CHAT: &str = "openai-chat";

#[test]
fn a_stream_that_breaks_is_asked_again_and_nothing_of_it_counts() {
    for api in APIS {
        let write = calling(api, "write", &json!({"path": "draft.txt", "content": "x"}));
        let overload = [saying(api, "Draft"), failing("overloaded_error", "Overloaded")].concat();
        let mut breaks = vec![
            Answer::Dropped(sse(&saying(api, "Draft"))),
            Answer::Dropped(sse(&write)),
            Answer::Silent(sse(&reasoning(api, "Draft"))),
            Answer::events(&overload),
            Answer::Dropped(sse(&saying(api, "Draft")) + "data: {\"half\n\n"),
        ];
        let (world, server) = served(api, "idle_timeout = '1s'", []);
        // Every other request is answered, so each break has its own turn and a short wait.
        let mut is_due = false;
        server.respond(move |request| {
            assert!(!request.body.to_string().contains("Draft"));
            is_due = !is_due;
            match breaks.pop_if(|_| is_due) {
                Some(broken) => broken,
                None if breaks.is_empty() => answer(api, "Done."),
                None => calls(api, "ls", json!({})),
            }
        });
        let events = world.brood(&["run", "--events", "go"]).exits(0).json_lines();
        assert_fields(
            events.last().unwrap(),
            json!({"text": "Done.", "usage": {"own": {"requests": 10}}}),
        );
        assert_eq!((&*streamed_text(&events), world.read("draft.txt")), ("Done.", None));
    }
}

#[test]
fn a_stream_that_keeps_breaking_fails_the_run_which_can_be_resumed() {
    let broken = || Answer::events(&saying(CHAT, "Draft"));
    let (world, server) =
        served(CHAT, "max_retries = 1", [broken(), broken(), answer(CHAT, "Done.")]);
    let failed = world.brood(&["run", "--json", "go"]).exits(1);
    let result = failed.json();
    assert_fields(&result, json!({"text": "Draft", "error": {"code": "provider_error"}}));
    let run = text(&result["runId"]);
    assert_has(&failed.stderr, &format!("`brood resume {run}`"));
    assert_eq!(world.brood(&["resume", run]).stdout, "Done.\n");
    assert_eq!(server.seen().len(), 3);
}

#[test]
fn a_parent_is_told_how_to_resume_a_child_that_failed() {
    let world = World::new();
    world.script([("top", vec![agent("leaf"), echo()]), ("leaf", vec![json!({"fail": "Broken"})])]);
    let result = world.run(&["--max-depth", "2", "top"]);
    assert_has(text(&result["text"]), "call `agent` with `resume` set to \"run_");
}

#[test]
fn an_outage_is_waited_out_for_as_long_as_the_provider_is_given() {
    for (timeout, status) in [("1m", "completed"), ("0s", "failed")] {
        let down = || Answer::error(503, "Down");
        let config = format!("max_retries = 0\noutage_timeout = '{timeout}'");
        let (world, _server) = served(CHAT, &config, [down(), down(), answer(CHAT, "Done.")]);
        assert_eq!(world.run(&["go"])["status"], status);
    }
}

#[test]
fn a_wait_for_a_rate_limit_is_shown_and_lasts_as_long_as_the_stream_asks() {
    let worded = Answer::events(&failing("rate_limit_exceeded", "Please try again in 6m40s."));
    let failed = vec![json!({"type": "response.failed", "response": {"error": null}})];
    let late = sse(&[failed, failing("too_many_requests", "Slow down")].concat());
    let azure = ("openai-responses", Answer::Whole(200, "retry-after: 400\r\n".into(), late));
    for (api, limit) in APIS.map(|api| (api, worded.clone())).into_iter().chain([azure]) {
        let (world, _server) = served(api, "", [limit]);
        let mut host = world.host();
        let run = host.spawn("go");
        assert_eq!(host.event("model/retry")["delayMs"], 400_000);
        assert_has(text(&host.event("run/notice")["text"]), "waits for up to 10m");
        assert_eq!(host.live_runs()[0]["waitingFor"], "its provider to be available again");
        assert_eq!(host.cancel(&run)["status"], "cancelled");
    }
}

#[test]
fn what_no_wait_would_cure_is_not_waited_for() {
    for (refusal, code) in [
        (Answer::error(401, "Bad key"), "unauthenticated"),
        (Answer::Whole(429, "x-should-retry: false\r\n".into(), "{}".into()), "provider_error"),
        (Answer::Whole(429, "retry-after: 3600\r\n".into(), "{}".into()), "provider_error"),
    ] {
        let (world, server) = served(CHAT, "", [refusal]);
        assert_eq!((text(&world.run(&["go"])["error"]["code"]), server.seen().len()), (code, 1));
    }

    let world = World::new();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.config(&format!("[providers.real]\napi = '{CHAT}'\nbase_url = 'http://{closed}'"));
    assert_has(&world.brood(&["run", "--model", "real/m", "go"]).exits(1).stderr, "`base_url`");
}
