//! Spans that mirror the run tree, named as the OpenTelemetry GenAI conventions name them.

use std::collections::HashMap;
use std::sync::LazyLock;

use brood_protocol::Content;
use brood_protocol::api::{BlockKind, Entry, EntryKind, EventKind, Reply, Run, RunStatus, Usage};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Span, info, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::base::secrets::variable;

static CAPTURES_CONTENT: LazyLock<bool> = LazyLock::new(|| {
    let mode = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").unwrap_or_default();
    ["true", "span_only", "span_and_event"].iter().any(|it| mode.eq_ignore_ascii_case(it))
});

/// The conventions' names for built-in providers, where those differ from brood's.
const PROVIDER_NAMES: &[(&str, &str)] = &[
    ("azure", "azure.ai.openai"),
    ("bedrock", "aws.bedrock"),
    ("bedrock-mantle", "aws.bedrock"),
    ("gemini", "gcp.gemini"),
    ("mistral", "mistral_ai"),
    ("vertex", "gcp.vertex_ai"),
    ("xai", "x_ai"),
];

/// One run's span and those of its tool calls, which follow from its events.
pub struct RunTrace(Mutex<Option<Open>>);

struct Open {
    run: Span,
    calls: HashMap<String, Span>,
}

impl RunTrace {
    pub fn begin(run: &Run, parent: Option<&Self>) -> Self {
        let span = info_span!(
            parent: parent.and_then(|parent| parent.span().id()),
            "run",
            otel.name = format!("invoke_agent {}", run.role),
            otel.status_code = Empty,
            id = %run.run_id,
        );
        if span.is_disabled() {
            return Self(Mutex::new(None));
        }
        span.set_attribute("gen_ai.operation.name", "invoke_agent");
        span.set_attribute("gen_ai.agent.name", run.role.clone());
        span.set_attribute("gen_ai.agent.id", run.run_id.to_string());
        span.set_attribute("gen_ai.conversation.id", run.run_id.to_string());
        span.set_attribute("session.id", run.session_id.to_string());
        if parent.is_none() {
            join(&span, variable("TRACEPARENT").as_deref(), variable("TRACESTATE").as_deref());
        }
        Self(Mutex::new(Some(Open { run: span, calls: HashMap::new() })))
    }

    /// Puts the run below a span of its host's. This must come before its first event.
    pub fn join(&self, traceparent: Option<&str>, tracestate: Option<&str>) {
        join(&self.span(), traceparent, tracestate);
    }

    pub fn observe(&self, event: &EventKind) {
        let mut trace = self.0.lock();
        let Some(Open { run, calls }) = &mut *trace else { return };
        match event {
            EventKind::RunState { state, pid } => {
                info!(parent: &*run, ?state, pid, "changed state")
            }
            EventKind::ToolStarted { call_id, tool, arguments, .. } => {
                let span = info_span!(parent: &*run, "tool", otel.name = format!("execute_tool {tool}"), otel.status_code = Empty);
                span.set_attribute("gen_ai.operation.name", "execute_tool");
                span.set_attribute("gen_ai.tool.name", tool.clone());
                span.set_attribute("gen_ai.tool.call.id", call_id.clone());
                capture(&span, "gen_ai.tool.call.arguments", || arguments);
                calls.insert(call_id.clone(), span);
            }
            EventKind::ToolEnded { call_id, is_error, preview, .. } => {
                let Some(span) = calls.remove(call_id) else { return };
                capture(&span, "gen_ai.tool.call.result", || preview);
                finish(&span, is_error.then(|| "tool_error".into()));
            }
            EventKind::RunEnded { result } => {
                describe_model(run, &result.choice.model, &result.usage.own);
                let cause = result
                    .error
                    .as_ref()
                    .map_or_else(|| json!(result.stop_reason), |error| json!(error.code));
                let cause = cause.as_str().filter(|_| result.status != Some(RunStatus::Completed));
                finish(run, cause.map(Into::into));
                *trace = None;
            }
            _ => {}
        }
    }

    pub fn chat(&self, model: &str, server: Option<&Url>, entries: &[Entry]) -> ChatSpan {
        let parent = self.span();
        if parent.is_none() {
            return ChatSpan(parent);
        }
        let name = format!("chat {}", model.split_once('/').map_or(model, |(_, id)| id));
        let span = info_span!(parent: &parent, "chat", otel.name = name, otel.kind = "client", otel.status_code = Empty);
        span.set_attribute("gen_ai.operation.name", "chat");
        if let Some((host, port)) =
            server.and_then(|it| it.host_str().zip(it.port_or_known_default()))
        {
            span.set_attribute("server.address", host.to_owned());
            span.set_attribute("server.port", i64::from(port));
        }
        describe_model(&span, model, &Usage::default());
        capture(&span, "gen_ai.input.messages", || {
            Value::from_iter(entries.iter().filter_map(|it| message(&it.kind)))
        });
        ChatSpan(span)
    }

    fn span(&self) -> Span {
        self.0.lock().as_ref().map_or_else(Span::none, |open| open.run.clone())
    }
}

/// One request to a model, retries included.
pub struct ChatSpan(Span);

impl ChatSpan {
    /// `outcome` is why the model stopped, in the conventions' words, or the code of an error.
    pub fn end(self, reply: &Reply, outcome: Result<&'static str, impl serde::Serialize>) {
        let Self(span) = self;
        if !span.is_none() {
            describe_usage(&span, &reply.usage);
            capture(&span, "gen_ai.output.messages", || {
                Value::from_iter(message(&EntryKind::Assistant(reply.clone())))
            });
            if let Ok(reason) = outcome {
                let reasons = opentelemetry::Array::String(vec![reason.into()]);
                span.set_attribute(
                    "gen_ai.response.finish_reasons",
                    opentelemetry::Value::Array(reasons),
                );
            }
            finish(&span, json!(outcome.err()).as_str().map(Into::into));
        }
    }
}

/// A context that is malformed is ignored, as the W3C asks.
fn join(span: &Span, traceparent: Option<&str>, tracestate: Option<&str>) {
    let Some(traceparent) = traceparent else { return };
    let fields = [("traceparent", traceparent), ("tracestate", tracestate.unwrap_or_default())];
    let fields = HashMap::from(fields.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let context = TraceContextPropagator::new().extract(&fields);
    if context.span().span_context().is_valid() {
        span.set_parent(context).ok();
    }
}

fn describe_model(span: &Span, model: &str, usage: &Usage) {
    let (provider, id) = model.split_once('/').unwrap_or_default();
    let provider = PROVIDER_NAMES.iter().find(|it| it.0 == provider).map_or(provider, |it| it.1);
    span.set_attribute("gen_ai.provider.name", provider.to_owned());
    span.set_attribute("gen_ai.request.model", id.to_owned());
    describe_usage(span, usage);
}

fn describe_usage(span: &Span, usage: &Usage) {
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input_tokens.saturating_add(cached)),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
        ("gen_ai.usage.cache_write.input_tokens", usage.cache_write_tokens),
    ];
    for (name, count) in counts.into_iter().filter(|_| usage.requests > 0) {
        span.set_attribute(name, i64::try_from(count).unwrap_or(i64::MAX));
    }
}

fn finish(span: &Span, failure: Option<String>) {
    info!(parent: span, failure, "ended");
    if let Some(failure) = failure {
        span.record("otel.status_code", "error");
        span.set_attribute("error.type", failure);
    }
}

/// An attribute, and so never a part of the log.
fn capture<T: ToString>(span: &Span, name: &'static str, content: impl FnOnce() -> T) {
    if *CAPTURES_CONTENT {
        span.set_attribute(name, content().to_string());
    }
}

fn message(entry: &EntryKind) -> Option<Value> {
    let texts = || entry.content().iter().filter_map(Content::as_text);
    let (role, parts): (_, Vec<_>) = match entry {
        EntryKind::Model(_) => return None,
        EntryKind::User { .. } | EntryKind::Compaction { .. } => {
            ("user", texts().map(|text| json!({ "type": "text", "content": text })).collect())
        }
        EntryKind::ToolResult { call_id, output, .. } => (
            "tool",
            vec![
                json!({ "type": "tool_call_response", "id": call_id, "response": output.to_text() }),
            ],
        ),
        EntryKind::Assistant(reply) => {
            let parts = reply.blocks.iter().map(|block| match &block.kind {
                BlockKind::Text { text } => json!({ "type": "text", "content": text }),
                BlockKind::Reasoning { text } => json!({ "type": "reasoning", "content": text }),
                BlockKind::ToolCall(call) => json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments }),
            });
            ("assistant", parts.collect())
        }
    };
    Some(json!({ "role": role, "parts": parts }))
}
