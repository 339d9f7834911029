//! Spans that mirror the run tree, named as the OpenTelemetry GenAI conventions name them.

use std::collections::HashMap;
use std::sync::LazyLock;

use brood_protocol::Content;
use brood_protocol::api::{BlockKind, Entry, EntryKind, EventKind, Reply, Run, RunStatus, Usage};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Span, info, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

static CAPTURES_CONTENT: LazyLock<bool> =
    LazyLock::new(|| super::is_true("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"));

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
        span.set_attribute("gen_ai.conversation.id", run.session_id.to_string());
        Self(Mutex::new(Some(Open { run: span, calls: HashMap::new() })))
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

    pub fn chat(&self, model: &str, entries: &[Entry]) -> ChatSpan {
        let parent = self.span();
        if parent.is_none() {
            return ChatSpan(parent);
        }
        let name = format!("chat {}", model.split_once('/').map_or(model, |(_, id)| id));
        let span = info_span!(parent: &parent, "chat", otel.name = name, otel.kind = "client", otel.status_code = Empty);
        span.set_attribute("gen_ai.operation.name", "chat");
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
    pub fn end(self, reply: &Reply, failure: Option<impl serde::Serialize>) {
        let Self(span) = self;
        if !span.is_none() {
            describe_usage(&span, &reply.usage);
            capture(&span, "gen_ai.output.messages", || {
                Value::from_iter(message(&EntryKind::Assistant(reply.clone())))
            });
            finish(&span, json!(failure).as_str().map(Into::into));
        }
    }
}

fn describe_model(span: &Span, model: &str, usage: &Usage) {
    let (provider, id) = model.split_once('/').unwrap_or_default();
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
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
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
