//! OpenAI chat completions, and the many servers that imitate it.

use std::borrow::Cow;

use brood_protocol::api::{Thinking, Usage};
use reqwest::Url;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    Billed, DataUrl, Flow, Prompt, Reader, Tool, WireFormat, arguments_text, effort, extend_path,
    lenient,
};
use crate::base::json::shape::Shape;
use crate::models::Finish;
use crate::models::draft::{Draft, Slot};
use crate::models::failure::Failure;
use crate::models::history::{self, Part, Said};

pub struct Chat;

impl WireFormat for Chat {
    fn route(&self, url: &mut Url, _: &str) {
        extend_path(url, ["chat", "completions"]);
    }

    fn body(&self, prompt: &Prompt<'_>) -> serde_json::Result<Vec<u8>> {
        let is_mistral = prompt.host == "api.mistral.ai";
        let mut messages =
            Vec::from_iter(prompt.system().map(|content| Message::System { content }));
        for message in prompt.messages {
            match message {
                history::Message::Assistant(said) => messages.push(assistant(said)),
                history::Message::User(user) => {
                    messages.extend(user.results.iter().map(|result| Message::Tool {
                        tool_call_id: &result.call.id,
                        content: history::joined(&result.parts),
                    }));
                    let parts = user.after_results();
                    if !parts.is_empty() {
                        // Mistral refuses a user's message straight after a tool's.
                        if is_mistral && !user.results.is_empty() {
                            let content = Some(Content::Text("I have the results.".into()));
                            messages.push(Message::Assistant(Assistant {
                                content,
                                ..Assistant::default()
                            }));
                        }
                        messages.push(Message::User { content: content(&parts) });
                    }
                }
            }
        }
        // DeepSeek refuses a reply of its own that comes back with no reasoning at all.
        let is_deepseek = prompt.host == "api.deepseek.com";
        for message in messages.iter_mut().filter(|_| is_deepseek) {
            if let Message::Assistant(reply) = message {
                reply.reasoning_content.get_or_insert(" ");
            }
        }
        // OpenAI's newer models refuse the old name, and many other servers know only that one.
        let is_openai = prompt.is_at_openai_or_azure();
        let is_routed_claude =
            prompt.host == "openrouter.ai" && prompt.id.starts_with("anthropic/");
        let switches_off = is_deepseek && prompt.thinking == Some(Thinking::Off);
        serde_json::to_vec(&Body {
            model: prompt.id,
            messages,
            tools: prompt.tools().map(|function| Declared::Function { function }).collect(),
            tool_choice: prompt.forbids_tools().then_some("none"),
            max_tokens: prompt.output_limit.filter(|_| !is_openai),
            max_completion_tokens: prompt.output_limit.filter(|_| is_openai),
            reasoning_effort: prompt.thinking.filter(|_| !switches_off).map(effort),
            thinking: switches_off.then(|| json!({"type": "disabled"})),
            metadata: prompt.request.metadata,
            cache_control: is_routed_claude.then(|| json!({"type": "ephemeral"})),
            prompt_cache_key: is_mistral.then(|| prompt.cache_key()),
            stream: true,
            // Mistral reports usage unasked, and refuses the field.
            stream_options: (!is_mistral).then(|| json!({"include_usage": true})),
        })
    }

    fn header(&self, prompt: &Prompt<'_>) -> Option<(&'static str, String)> {
        (prompt.host == "api.x.ai").then(|| ("x-grok-conv-id", prompt.cache_key()))
    }

    fn reader(&self, _: Option<u32>) -> Box<dyn Reader> {
        Box::new(Stream::default())
    }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Declared<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Declared<'a> {
    Function { function: Tool<'a> },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System { content: &'a str },
    User { content: Content<'a> },
    Assistant(Assistant<'a>),
    Tool { tool_call_id: &'a str, content: Cow<'a, str> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: ImageUrl<'a> },
    Thinking { thinking: Vec<Self> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Default, Serialize)]
struct Assistant<'a> {
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

/// A plain string wherever it will do, since some servers take nothing else.
fn content<'a>(parts: &[Part<'a>]) -> Content<'a> {
    if !parts.iter().any(Part::is_image) {
        return Content::Text(history::joined(parts));
    }
    let parts = parts.iter().map(|part| match *part {
        Part::Text(text) => ContentPart::Text { text },
        Part::Image(image) => ContentPart::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } },
    });
    Content::Parts(parts.collect())
}

fn assistant<'a>(said: &'a [Said<'a>]) -> Message<'a> {
    let (mut message, mut parts, mut words) =
        (Assistant::default(), Vec::new(), None::<Cow<'_, str>>);
    for said in said {
        match said {
            Said::Text { text, .. } => {
                *words.get_or_insert_default() += *text;
                parts.push(ContentPart::Text { text });
            }
            // Reasoning goes back in the field that it came in.
            Said::Reasoning { text, echo } => match echo {
                Some(details @ Value::Array(_)) => message.reasoning_details = Some(details),
                Some(field) if *field == "reasoning" => message.reasoning = Some(text),
                Some(field) if *field == "content" => {
                    parts.push(ContentPart::Thinking { thinking: vec![ContentPart::Text { text }] })
                }
                _ => message.reasoning_content = Some(text),
            },
            Said::Call(call) => message.tool_calls.push(Call {
                id: &call.id,
                function: Function { name: &call.name, arguments: call.arguments.get() },
                extra_content: call.echo,
            }),
        }
    }
    let has_thinking = parts.iter().any(|part| matches!(part, ContentPart::Thinking { .. }));
    message.content =
        if has_thinking { Some(Content::Parts(parts)) } else { words.map(Content::Text) };
    Message::Assistant(message)
}

lenient! {
    struct Chunk {
        choices: Vec<Choice>,
        usage: Option<Counts>,
        error: Option<Value>,
    }

    struct Choice {
        delta: Delta,
        finish_reason: String,
    }

    struct Delta {
        content: Value,
        refusal: String,
        reasoning_content: String,
        reasoning: String,
        reasoning_details: Vec<Map<String, Value>>,
        tool_calls: Vec<CallDelta>,
    }

    struct CallDelta {
        index: Option<i64>,
        id: String,
        function: FunctionDelta,
        extra_content: Option<Value>,
    }

    struct FunctionDelta {
        name: String,
        arguments: Value,
    }

    struct Counts {
        prompt_tokens: u64,
        completion_tokens: u64,
        total_tokens: u64,
        prompt_tokens_details: Cached,
        #[serde(flatten)]
        billed: Billed,
    }

    struct Cached {
        cached_tokens: u64,
        cache_write_tokens: u64,
    }
}

#[derive(Default)]
struct Stream {
    text: Option<Slot>,
    reasoning: Option<Slot>,
    calls: Vec<OpenCall>,
    refused: bool,
}

/// A call, as the server labelled it.
struct OpenCall {
    index: Option<i64>,
    id: String,
    name: String,
    slot: Slot,
    arguments: Shape,
}

impl Reader for Stream {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Failure> {
        if data == "[DONE]" {
            return Ok(Flow::Ended(None));
        }
        let chunk: Chunk = serde_json::from_str(data)?;
        if let Some(error) = chunk.error {
            return Err(Failure::of_event(&error));
        }
        if let Some(counts) = chunk.usage {
            draft.report(counts.usage());
        }
        let Some(Choice { delta, finish_reason }) = chunk.choices.into_iter().next() else {
            return Ok(Flow::More);
        };
        self.reason(&delta.reasoning_content, draft);
        if delta.reasoning_content.is_empty()
            && let Some(slot) = self.reason(&delta.reasoning, draft)
            && draft.echo(slot, 0).is_null()
        {
            draft.set_echo(slot, "reasoning".into());
        }
        for detail in delta.reasoning_details {
            let slot = *self.reasoning.get_or_insert_with(|| draft.open_reasoning());
            add_detail(draft.echo(slot, serde_json::to_vec(&detail)?.len()), detail);
        }
        match &delta.content {
            Value::String(text) => self.say(text, draft),
            Value::Array(parts) => {
                for part in parts {
                    let thoughts = part["thinking"].as_array().into_iter().flatten();
                    for thought in thoughts.filter_map(|it| it["text"].as_str()) {
                        self.reason(thought, draft)
                            .into_iter()
                            .for_each(|slot| draft.set_echo(slot, "content".into()));
                    }
                    self.say(part["text"].as_str().unwrap_or_default(), draft);
                }
            }
            _ => {}
        }
        self.refused |= !delta.refusal.is_empty();
        self.say(&delta.refusal, draft);
        for call in delta.tool_calls {
            self.call(call, draft);
            draft.check_size()?;
        }
        Ok(match finish_reason.as_str() {
            "" => Flow::More,
            "length" | "max_tokens" => Flow::Finished(Finish::OutputLimit),
            "model_length" | "model_context_window_exceeded" => Flow::Finished(Finish::WindowFull),
            "content_filter" | "sensitive" => Flow::Finished(Finish::Refusal),
            _ if self.refused => Flow::Finished(Finish::Refusal),
            "tool_calls" | "function_call" if self.calls.is_empty() => {
                return Err(Failure::lost_call());
            }
            "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "end" | "end_turn"
            | "stop_sequence" => Flow::Finished(Finish::Done),
            other => {
                return Err(Failure::interrupted(format!("it stopped early, saying `{other}`")));
            }
        })
    }
}

impl Stream {
    fn say(&mut self, text: &str, draft: &mut Draft<'_>) {
        if !text.is_empty() {
            let slot = *self.text.get_or_insert_with(|| draft.open_text());
            draft.append(slot, text);
        }
    }

    fn reason(&mut self, text: &str, draft: &mut Draft<'_>) -> Option<Slot> {
        if text.is_empty() {
            return None;
        }
        let slot = *self.reasoning.get_or_insert_with(|| draft.open_reasoning());
        draft.append(slot, text);
        Some(slot)
    }

    /// Neither index nor id can be trusted: servers leave them out, repeat them for different
    /// calls, or change the id within one. Only a name can start a second call at an index.
    fn call(&mut self, delta: CallDelta, draft: &mut Draft<'_>) {
        let CallDelta { index, id, function: FunctionDelta { name, arguments }, extra_content } =
            delta;
        let (id, arguments) = (id.trim(), arguments_text(arguments));
        // Some gateways send a call's name at one index, and its arguments at another.
        if name.is_empty()
            && id.is_empty()
            && self.calls.iter().all(|call| call.index != index)
            && let Some(last) = self.calls.last_mut().filter(|it| draft.written(it.slot).is_empty())
        {
            last.index = index.or(last.index);
        }
        let at_index = |call: &OpenCall| index.is_none() || call.index == index;
        let same_id = |call: &OpenCall| at_index(call) && !id.is_empty() && call.id == id;
        let latest = self.calls.iter().rposition(same_id).or(self.calls.iter().rposition(at_index));
        // Some servers end by sending a whole call again.
        let is_repeat = latest.map(|latest| &self.calls[latest]).is_some_and(|call| {
            let is_same = name.is_empty() || (same_id(call) && call.name == name);
            is_same && call.arguments.has_ended() && draft.written(call.slot) == arguments
        });
        if is_repeat {
            return;
        }
        let continued = latest.filter(|&latest| {
            let call = &self.calls[latest];
            if name.is_empty() || call.name.is_empty() {
                return true;
            }
            let has_new_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
            // Some servers repeat the name with each piece, even an empty last one.
            let may_begin = match arguments.trim_start().chars().next() {
                Some(first) => first == '{',
                None => !same_id(call),
            };
            !(has_new_id || call.name != name || (may_begin && call.arguments.has_ended()))
        });
        let call = match continued {
            Some(call) => {
                let call = &mut self.calls[call];
                if call.name.is_empty() {
                    draft.name_call(call.slot, &name);
                    call.name = name;
                }
                call
            }
            None if name.is_empty() && id.is_empty() && arguments.is_empty() => return,
            None => {
                let slot = draft.open_call(id, &name);
                let arguments = Shape::default();
                self.calls.push_mut(OpenCall { index, id: id.to_owned(), name, slot, arguments })
            }
        };
        call.arguments.follow(arguments.as_bytes());
        draft.append(call.slot, &arguments);
        if let Some(extra) = extra_content {
            draft.set_echo(call.slot, extra);
        }
    }
}

/// OpenRouter streams each reasoning detail in pieces, and wants it back whole.
fn add_detail(echo: &mut Value, piece: Map<String, Value>) {
    let Value::Array(details) = echo else { return *echo = json!([piece]) };
    let continues = |last: &&mut Map<String, Value>| {
        !piece.contains_key("data")
            && ["type", "index"].iter().all(|key| last.get(*key) == piece.get(*key))
            && last.get("signature").and_then(Value::as_str).is_none_or(str::is_empty)
    };
    let Some(last) = details.last_mut().and_then(Value::as_object_mut).filter(continues) else {
        return details.push(piece.into());
    };
    for (key, value) in piece {
        match (last.get_mut(&key), value) {
            (_, Value::Null) => {}
            (Some(Value::String(text)), Value::String(more))
                if key == "text" || key == "summary" =>
            {
                text.push_str(&more);
            }
            (_, value) => drop(last.insert(key, value)),
        }
    }
}

impl Counts {
    fn usage(&self) -> Usage {
        let Cached { cached_tokens, cache_write_tokens } = self.prompt_tokens_details;
        let uncached = self.prompt_tokens.saturating_sub(cached_tokens);
        // Some servers count reasoning only in the total.
        let beyond_prompt = self.total_tokens.saturating_sub(self.prompt_tokens);
        Usage {
            requests: 1,
            input_tokens: uncached.saturating_sub(cache_write_tokens),
            output_tokens: self.completion_tokens.max(beyond_prompt),
            cache_read_tokens: cached_tokens,
            cache_write_tokens,
            cost: self.billed.dollars(),
        }
    }
}
