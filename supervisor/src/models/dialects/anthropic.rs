//! Anthropic's Messages API.

use brood_protocol::api::{Thinking, Usage};
use reqwest::Url;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{
    Billed, Flow, Prompt, Reader, WireFormat, arguments_text, budget, effort, extend_path, lenient,
};
use crate::config::ModelFacts;
use crate::models::draft::{Draft, Slot};
use crate::models::failure::Failure;
use crate::models::history::{self, Image, Part, Said};
use crate::models::{Finish, known};

/// The API requires a limit. This is for a model of which nothing is known.
const DEFAULT_OUTPUT_TOKENS: u32 = 8192;
const MIN_THINKING_TOKENS: u32 = 1024;

pub struct Anthropic;

impl WireFormat for Anthropic {
    fn route(&self, url: &mut Url, _: &str) {
        extend_path(url, ["messages"]);
    }

    fn body(&self, prompt: &Prompt<'_>) -> serde_json::Result<Vec<u8>> {
        let mut messages: Vec<_> = prompt.messages.iter().map(message).collect();
        // One mark writes this request to the cache, and one where the last request ended reads
        // that, however many blocks lie between.
        for user in messages.iter_mut().rev().step_by(2).take(2) {
            if let Some(last) = user.content.last_mut() {
                last.cache_control = Some(Cache::Ephemeral);
            }
        }
        // The cache matches whole blocks, so what siblings share is a block of its own.
        let system = prompt.system().map(|text| {
            let split = prompt.request.shared_system_bytes.and_then(|it| text.split_at_checked(it));
            let (shared, own) = split.unwrap_or((text, ""));
            let blocks = [(shared, Some(Cache::Ephemeral)), (own, None)].into_iter();
            blocks
                .filter(|(text, _)| !text.is_empty())
                .map(|(text, cache_control)| Marked { block: Block::Text { text }, cache_control })
                .collect()
        });
        let tools = prompt.tools().map(|tool| Tool {
            name: tool.name,
            description: tool.description,
            input_schema: tool.parameters,
        });
        let max_tokens = prompt.output_limit.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        // Without a summary, long thinking looks like a stalled stream.
        let adaptive = || json!({"type": "adaptive", "display": "summarized"});
        let (mut thinking, output_config) = match prompt.thinking {
            None => (loosens_thinking(prompt).then(adaptive), None),
            Some(Thinking::Off) => (Some(json!({"type": "disabled"})), None),
            Some(level) if known::thinks_adaptively(prompt.name) => {
                let effort = effort(level.max(Thinking::Low));
                (Some(adaptive()), Some(json!({"effort": effort})))
            }
            Some(level) => {
                let tokens = budget(level).min(max_tokens / 2);
                let fits = tokens >= MIN_THINKING_TOKENS && may_think(&messages);
                (fits.then(|| json!({"type": "enabled", "budget_tokens": tokens})), None)
            }
        };
        if let Some(thinking) = thinking.as_mut().filter(|_| loosens_thinking(prompt)) {
            thinking["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
        }
        serde_json::to_vec(&Body {
            model: prompt.id,
            max_tokens,
            system,
            messages,
            tools: tools.collect(),
            tool_choice: prompt.forbids_tools().then(|| json!({"type": "none"})),
            thinking,
            output_config,
            metadata: prompt.request.metadata,
            stream: true,
        })
    }

    fn required_output_limit(&self, facts: &ModelFacts) -> Option<u32> {
        Some(facts.max_output_tokens.map_or(DEFAULT_OUTPUT_TOKENS, Into::into))
    }

    fn header(&self, prompt: &Prompt<'_>) -> Option<(&'static str, String)> {
        loosens_thinking(prompt)
            .then(|| ("anthropic-beta", "thinking-binding-controls-2026-08-01".into()))
    }

    fn reader(&self, _: Option<u32>) -> Box<dyn Reader> {
        Box::new(Stream::default())
    }
}

/// A run's tools can change, and thinking from before that is then to be dropped, not refused.
fn loosens_thinking(prompt: &Prompt<'_>) -> bool {
    prompt.host == "api.anthropic.com"
        && known::binds_thinking(prompt.name)
        && prompt.thinking != Some(Thinking::Off)
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<Vec<Marked<'a>>>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Map<String, Value>>,
    stream: bool,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: Map<String, Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'a str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Cache>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Cache {
    Ephemeral,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a Value,
    },
    RedactedThinking {
        data: &'a Value,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

fn message<'a>(message: &'a history::Message<'a>) -> Message<'a> {
    let unmarked = |block| Marked { block, cache_control: None };
    match message {
        history::Message::User(user) => {
            let results = user.results.iter().map(|result| Block::ToolResult {
                tool_use_id: &result.call.id,
                content: result.parts.iter().map(part).collect(),
                // An error may hold only text.
                is_error: result.is_error && !result.parts.iter().any(Part::is_image),
            });
            let blocks = results.chain(user.parts.iter().map(part));
            Message { role: "user", content: blocks.map(unmarked).collect() }
        }
        history::Message::Assistant(said) => {
            let blocks = history::concluded(said).iter().filter_map(assistant);
            Message { role: "assistant", content: blocks.map(unmarked).collect() }
        }
    }
}

fn part<'a>(part: &Part<'a>) -> Block<'a> {
    match *part {
        Part::Text(text) => Block::Text { text },
        Part::Image(Image { media_type, data }) => {
            Block::Image { source: Source { media_type, data } }
        }
    }
}

fn assistant<'a>(said: &'a Said<'a>) -> Option<Block<'a>> {
    Some(match said {
        Said::Text { text, .. } => Block::Text { text },
        // Thinking that was cut before its signature would be refused.
        Said::Reasoning { text, echo } => match (*echo)?.get("data") {
            Some(data) => Block::RedactedThinking { data },
            None => Block::Thinking { thinking: text, signature: (*echo)?.get("signature")? },
        },
        Said::Call(call) => {
            Block::ToolUse { id: &call.id, name: &call.name, input: call.arguments }
        }
    })
}

/// A thinking budget is refused in the middle of a chain of tool calls that began without one.
fn may_think(messages: &[Message<'_>]) -> bool {
    let mut firsts = messages.iter().map(|message| message.content.first().map(|it| &it.block));
    let prompt =
        firsts.clone().step_by(2).rposition(|it| !matches!(it, Some(Block::ToolResult { .. })));
    let reply = firsts.nth(prompt.unwrap_or(0) * 2 + 1).flatten();
    matches!(reply, None | Some(Block::Thinking { .. } | Block::RedactedThinking { .. }))
}

lenient! {
    struct Event {
        r#type: String,
        index: u64,
        message: Head,
        content_block: Piece,
        delta: Piece,
        usage: Counts,
        error: Option<Value>,
    }

    struct Head {
        usage: Counts,
    }

    /// The start of a block, or a delta.
    struct Piece {
        r#type: String,
        text: String,
        thinking: String,
        signature: String,
        data: String,
        id: String,
        name: String,
        input: Value,
        partial_json: String,
        stop_reason: String,
    }

    struct Counts {
        input_tokens: u64,
        output_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
        #[serde(flatten)]
        billed: Billed,
    }
}

#[derive(Default)]
struct Stream {
    blocks: Vec<OpenBlock>,
    finish: Option<Finish>,
}

struct OpenBlock {
    index: u64,
    slot: Slot,
    is_thinking: bool,
    /// A call's arguments, from a server that gives them at the start.
    input: String,
}

impl Reader for Stream {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Failure> {
        if data == "[DONE]" {
            return Ok(Flow::Ended(self.finish));
        }
        let event: Event = serde_json::from_str(data)?;
        if let Some(error) = event.error {
            return Err(Failure::of_event(&error));
        }
        let open = self.blocks.iter().rfind(|block| block.index == event.index);
        match (event.r#type.as_str(), open) {
            // Its output count is only the first token, and so its cost is no total either.
            ("message_start", _) => {
                Counts { output_tokens: 0, billed: Billed::default(), ..event.message.usage }
                    .report(draft)
            }
            ("content_block_start", _) => self.start(event.index, event.content_block, draft),
            ("content_block_delta", Some(open)) => open.add(&event.delta, draft),
            ("content_block_stop", Some(open)) => open.stop(draft),
            ("message_delta", _) => {
                event.usage.report(draft);
                self.finish = match event.delta.stop_reason.as_str() {
                    "" => self.finish,
                    "tool_use" if draft.reply().calls().next().is_none() => {
                        return Err(Failure::lost_call());
                    }
                    "end_turn" | "tool_use" | "stop_sequence" => Some(Finish::Done),
                    "max_tokens" => Some(Finish::OutputLimit),
                    "model_context_window_exceeded" => Some(Finish::WindowFull),
                    "refusal" => Some(Finish::Refusal),
                    other => {
                        return Err(Failure::interrupted(format!(
                            "it stopped early, saying `{other}`"
                        )));
                    }
                };
            }
            ("message_stop", _) => return Ok(Flow::Ended(self.finish)),
            _ => {}
        }
        Ok(Flow::More)
    }
}

impl Stream {
    fn start(&mut self, index: u64, mut piece: Piece, draft: &mut Draft<'_>) {
        let slot = match piece.r#type.as_str() {
            "text" => draft.open_text(),
            "thinking" | "redacted_thinking" => draft.open_reasoning(),
            "tool_use" => draft.open_call(&piece.id, &piece.name),
            _ => return,
        };
        if !piece.data.is_empty() {
            draft.set_echo(slot, json!({"data": piece.data}));
        }
        let (is_thinking, input) = (piece.r#type == "thinking", arguments_text(piece.input.take()));
        let block = OpenBlock { index, slot, is_thinking, input };
        block.add(&piece, draft);
        self.blocks.push(block);
    }
}

impl OpenBlock {
    fn add(&self, piece: &Piece, draft: &mut Draft<'_>) {
        for more in [&piece.text, &piece.thinking, &piece.partial_json] {
            draft.append(self.slot, more);
        }
        if self.is_thinking && !piece.signature.is_empty() {
            self.sign(&piece.signature, draft);
        }
    }

    fn stop(&self, draft: &mut Draft<'_>) {
        if self.is_thinking {
            // Compatible servers sign nothing, and still want their thinking back.
            self.sign("", draft);
        } else if draft.written(self.slot).is_empty() {
            draft.append(self.slot, &self.input);
        }
    }

    fn sign(&self, more: &str, draft: &mut Draft<'_>) {
        match &mut draft.echo(self.slot, more.len())["signature"] {
            Value::String(signature) => signature.push_str(more),
            unsigned => *unsigned = more.into(),
        }
    }
}

impl Counts {
    /// Counts are running totals, and an event may leave some out.
    fn report(&self, draft: &mut Draft<'_>) {
        let known = draft.reported();
        let or = |count, known| if count == 0 { known } else { count };
        draft.report(Usage {
            input_tokens: or(self.input_tokens, known.input_tokens),
            output_tokens: or(self.output_tokens, known.output_tokens),
            cache_read_tokens: or(self.cache_read_input_tokens, known.cache_read_tokens),
            cache_write_tokens: or(self.cache_creation_input_tokens, known.cache_write_tokens),
            // LiteLLM prices only the counts of the same event, which may leave out the prompt.
            cost: self.billed.dollars().filter(|_| self.input_tokens > 0),
            ..known
        });
    }
}
