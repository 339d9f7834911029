//! Logs, and spans for an OpenTelemetry collector.

use crate::harness::script::{agent, call, say};
use crate::harness::wire::Answer;
use crate::harness::*;

/// The spans that a delegation exports with these variables set too.
fn exported(more: &[(&'static str, &str)]) -> Vec<Value> {
    let (mut world, collector) =
        (World::new(), model_server(vec![Answer::json(200, &json!({})); 9]));
    world.script([
        ("top", vec![agent("a private leaf"), say("Done.")]),
        ("leaf", vec![call("read", json!({"path": "gone"})), say("Done.")]),
    ]);
    world.env.push(("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/traces", collector.url)));
    world.env.push(("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json".into()));
    world.env.extend(more.iter().map(|&(name, value)| (name, value.into())));
    assert_eq!(world.run(&["--max-depth", "2", "top"])["status"], "completed");
    collector
        .seen()
        .iter()
        .flat_map(|it| list(&it.body["resourceSpans"][0]["scopeSpans"][0]["spans"]).to_vec())
        .collect()
}

fn attribute<'a>(span: &'a Value, name: &str) -> Option<&'a Value> {
    list(&span["attributes"]).iter().find(|it| it["key"] == name)?["value"]
        .as_object()?
        .values()
        .next()
}

#[test]
fn spans_mirror_the_run_tree_without_any_prompt_text() {
    let spans = exported(&[]);
    let path = |span: &Value| {
        let lineage = std::iter::successors(Some(span), |span| {
            spans.iter().find(|it| it["spanId"] == span["parentSpanId"])
        });
        format!("{} {}", lineage.count(), text(&span["name"]))
    };
    let mut paths: Vec<_> = spans.iter().map(path).collect();
    paths.sort();
    paths.dedup();
    let expected = "1 invoke_agent general-purpose, 2 chat model, 2 execute_tool agent, 2 invoke_agent general-purpose, 3 chat model, 3 execute_tool read";
    assert_eq!(paths.join(", "), expected);

    let named = |name| spans.iter().find(|span| span["name"] == name).unwrap();
    assert_eq!(attribute(named("chat model"), "gen_ai.provider.name").unwrap(), "test");
    assert!(attribute(named("chat model"), "gen_ai.usage.input_tokens").is_some());
    assert_eq!(attribute(named("execute_tool read"), "error.type").unwrap(), "tool_error");
    assert_eq!(named("execute_tool read")["status"]["code"], 2);
    assert!(!json!(spans).to_string().contains("private"));
}

#[test]
fn content_is_exported_only_when_asked_for_and_nothing_when_disabled() {
    let spans = exported(&[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")]);
    assert!(
        spans
            .iter()
            .filter_map(|span| attribute(span, "gen_ai.input.messages"))
            .any(|it| text(it).contains("a private leaf"))
    );
    assert_eq!(exported(&[("OTEL_SDK_DISABLED", "true")]), [] as [Value; 0]);
}

#[test]
fn the_log_follows_brood_log_and_stays_off_stdout() {
    let mut world = World::new();
    assert_eq!(world.brood(&["run", "--events", "go"]).stderr, "");
    world.env.push(("BROOD_LOG", "info".into()));
    let finished = world.brood(&["run", "--events", "go"]);
    assert_has(&finished.stderr, text(&finished.json()["runId"]));
}

#[test]
fn nothing_is_sent_in_a_protocol_that_was_not_asked_for() {
    assert_eq!(exported(&[("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc")]), [] as [Value; 0]);
}

#[test]
fn a_run_goes_below_the_hosts_span_from_the_environment_or_the_api() {
    let context = |digit: &str| format!("00-{}-{}-01", digit.repeat(32), digit.repeat(16));
    let spans = exported(&[("TRACEPARENT", &context("a"))]);
    assert!(spans.iter().all(|span| span["traceId"] == "a".repeat(32)));
    assert_eq!(spans.iter().filter(|span| span["parentSpanId"] == "a".repeat(16)).count(), 1);
    assert!(exported(&[("TRACEPARENT", "nonsense")]).iter().any(|it| it["parentSpanId"] == ""));
    assert_eq!(exported(&[("TRACEPARENT", &context("a").replace("-01", "-00"))]).len(), 0);

    let (mut world, collector) =
        (World::new(), model_server(vec![Answer::json(200, &json!({})); 9]));
    world.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone()));
    world.env.push(("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json".into()));
    world.env.push(("TRACEPARENT", context("a")));
    let mut host = world.host();
    let run = host.spawn_with(json!({"prompt": "go", "traceparent": context("b")}));
    host.wait(&run);
    host.session_call(
        "run/resume",
        json!({"runId": run, "prompt": "go", "traceparent": context("c")}),
    );
    host.wait(&run);
    host.process.finish();
    let sent = collector.bodies().concat();
    let has = |digit: &str| sent.contains(&format!(r#""parentSpanId":"{}""#, digit.repeat(16)));
    assert_eq!(["a", "b", "c"].map(has), [false, true, true]);
}
