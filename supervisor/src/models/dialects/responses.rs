//! OpenAI Responses, used without server-side state.

use std::borrow::Cow;

use brood_protocol::api::{Thinking, Usage};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Billed, DataUrl, Flow, Prompt, Reader, WireFormat, arguments_text, effort, extend_path, lenient,
};
use crate::models::Finish;
use crate::models::draft::{Draft, Slot};
use crate::models::failure::Failure;
use crate::models::history::{self, Message, Part, Said};

pub struct Responses;

impl WireFormat for Responses {
    fn route(&self, url: &mut Url, _: &str) {
        extend_path(url, ["responses"]);
    }

    fn body(&self, prompt: &Prompt<'_>) -> serde_json::Result<Vec<u8>> {
        let leading =
            prompt.system().filter(|_| crate::models::known::caches_only_input(prompt.name));
        let developer =
            |text| Input::Message { role: "developer", content: vec![content(Part::Text(text))] };
        let mut input = Vec::from_iter(leading.map(developer));
        for message in prompt.messages {
            match message {
                Message::Assistant(said) => {
                    input.extend(history::concluded(said).iter().filter_map(assistant));
                }
                Message::User(user) => {
                    input.extend(user.results.iter().map(|result| Input::FunctionCallOutput {
                        call_id: &result.call.id,
                        output: history::joined(&result.parts),
                    }));
                    let content: Vec<_> = user.after_results().into_iter().map(content).collect();
                    if !content.is_empty() {
                        input.push(Input::Message { role: "user", content });
                    }
                }
            }
        }
        let tools = prompt.tools().map(|tool| Function {
            name: tool.name,
            description: tool.description,
            parameters: tool.parameters,
            strict: false,
        });
        let offers_thinking = prompt.facts.thinking.as_ref().map(|levels| !levels.is_empty());
        let may_reason =
            offers_thinking.unwrap_or(prompt.thinking.is_some() || prompt.is_at_openai_or_azure());
        serde_json::to_vec(&Body {
            model: prompt.id,
            instructions: prompt.system().filter(|_| leading.is_none()),
            input,
            tools: tools.collect(),
            tool_choice: prompt.forbids_tools().then_some("none"),
            max_output_tokens: prompt.output_limit,
            reasoning: prompt.thinking.map(|level| json!({"effort": effort(level)})),
            include: (may_reason && prompt.thinking != Some(Thinking::Off))
                .then_some(["reasoning.encrypted_content"]),
            metadata: prompt.request.metadata,
            prompt_cache_key: prompt.is_at_openai_or_azure().then(|| prompt.cache_key()),
            store: false,
            stream: true,
        })
    }

    fn reader(&self, output_limit: Option<u32>) -> Box<dyn Reader> {
        Box::new(Stream {
            items: Vec::new(),
            refused: false,
            output_limit: output_limit.map(u64::from),
        })
    }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    input: Vec<Input<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'a str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    store: bool,
    stream: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Map<String, Value>,
    /// Left out, it would be true, and every optional argument required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    Message {
        role: &'a str,
        content: Vec<Content<'a>>,
    },
    /// A plain string, since a list of parts would need the id of a stored message.
    #[serde(rename = "message")]
    AssistantMessage {
        role: &'a str,
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a Value>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Cow<'a, str>,
    },
    #[serde(untagged)]
    Echo(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    InputText { text: &'a str },
    InputImage { image_url: DataUrl<'a>, detail: &'a str },
}

fn content(part: Part<'_>) -> Content<'_> {
    match part {
        Part::Text(text) => Content::InputText { text },
        Part::Image(image) => Content::InputImage { image_url: DataUrl(image), detail: "auto" },
    }
}

fn assistant<'a>(said: &'a Said<'a>) -> Option<Input<'a>> {
    match said {
        Said::Text { text, echo } => Some(Input::AssistantMessage {
            role: "assistant",
            content: text,
            phase: echo.and_then(|echo| echo.get("phase")),
        }),
        Said::Reasoning { echo, .. } => echo.map(Input::Echo),
        Said::Call(call) => Some(Input::FunctionCall {
            call_id: &call.id,
            name: &call.name,
            arguments: call.arguments.get(),
        }),
    }
}

lenient! {
    struct Event {
        r#type: String,
        output_index: Option<u64>,
        item_id: String,
        delta: Value,
        item: Value,
        response: Response,
    }

    struct Response {
        status: String,
        output: Vec<Value>,
        usage: Option<Counts>,
        error: Value,
        incomplete_details: Value,
    }

    struct Item {
        r#type: String,
        id: String,
        call_id: String,
        name: String,
        arguments: Value,
        content: Vec<ItemPart>,
        summary: Vec<ItemPart>,
        encrypted_content: String,
        phase: String,
    }

    struct ItemPart {
        text: String,
        refusal: String,
    }

    struct Counts {
        input_tokens: u64,
        output_tokens: u64,
        input_tokens_details: Cached,
        #[serde(flatten)]
        billed: Billed,
    }

    struct Cached {
        cached_tokens: u64,
        cache_write_tokens: u64,
    }
}

struct Stream {
    items: Vec<OpenItem>,
    refused: bool,
    output_limit: Option<u64>,
}

struct OpenItem {
    kind: Kind,
    label: Label,
    slot: Slot,
    done: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Message,
    Reasoning,
    Call,
}

/// What an event says of the item that it belongs to. Some servers give only one, or neither.
#[derive(Clone)]
struct Label {
    index: Option<u64>,
    id: String,
}

impl Reader for Stream {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Failure> {
        if data == "[DONE]" {
            return Ok(Flow::Ended(None));
        }
        let event: Event = serde_json::from_str(data)?;
        let kind = match event.r#type.strip_prefix("response.").unwrap_or(&event.r#type) {
            "output_text.delta" | "refusal.delta" => Kind::Message,
            "reasoning_text.delta" | "reasoning_summary_text.delta" => Kind::Reasoning,
            "function_call_arguments.delta" => Kind::Call,
            stage @ ("output_item.added" | "output_item.done") => {
                self.item(event.output_index, event.item, stage == "output_item.done", draft)?;
                return Ok(Flow::More);
            }
            // Azure gives the cause in an `error` event after this one.
            "failed" if event.response.error.is_null() => return Ok(Flow::More),
            "completed" | "incomplete" | "failed" => {
                return self
                    .end(&event.r#type, event.response, draft)
                    .map(|it| Flow::Ended(Some(it)));
            }
            "error" | "" => {
                let event: Value = serde_json::from_str(data)?;
                return match event.get("error").or(event.get("message").and(Some(&event))) {
                    Some(error) => Err(Failure::of_event(error)),
                    None => Ok(Flow::More),
                };
            }
            _ => return Ok(Flow::More),
        };
        self.refused |= event.r#type == "response.refusal.delta";
        let label = Label { index: event.output_index, id: event.item_id };
        let open = self.find(kind, &label).unwrap_or_else(|| self.open(kind, label, "", draft));
        draft.append(self.items[open].slot, event.delta.as_str().unwrap_or_default());
        Ok(Flow::More)
    }
}

impl Stream {
    fn find(&self, kind: Kind, label: &Label) -> Option<usize> {
        let unfinished = || {
            self.items.iter().enumerate().filter(move |(_, item)| item.kind == kind && !item.done)
        };
        let at_index = || unfinished().filter(|(_, item)| item.label.index == label.index);
        let named = |(_, item): &(_, &OpenItem)| !label.id.is_empty() && item.label.id == label.id;
        let found = at_index().rfind(named).or_else(|| unfinished().rfind(named));
        found.or_else(|| at_index().next_back()).map(|(place, _)| place)
    }

    fn open(&mut self, kind: Kind, label: Label, call_id: &str, draft: &mut Draft<'_>) -> usize {
        let slot = match kind {
            Kind::Message => draft.open_text(),
            Kind::Reasoning => draft.open_reasoning(),
            Kind::Call => draft.open_call(call_id, ""),
        };
        self.items.push(OpenItem { kind, label, slot, done: false });
        self.items.len() - 1
    }

    fn item(
        &mut self,
        index: Option<u64>,
        raw: Value,
        done: bool,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let item = Item::deserialize(&raw)?;
        let kind = match item.r#type.as_str() {
            "message" => Kind::Message,
            "reasoning" => Kind::Reasoning,
            "function_call" => Kind::Call,
            _ => return Ok(()),
        };
        let id = if item.id.is_empty() { &item.call_id } else { &item.id };
        let label = Label { index, id: id.clone() };
        let known = if done { self.find(kind, &label) } else { None };
        let open = known.unwrap_or_else(|| self.open(kind, label, &item.call_id, draft));
        let open = &mut self.items[open];
        open.done = done;
        draft.name_call(open.slot, &item.name);
        if kind == Kind::Message && !item.phase.is_empty() {
            draft.set_echo(open.slot, json!({"phase": item.phase}));
        }
        if !done {
            return Ok(());
        }
        let parts = item.summary.iter().chain(&item.content);
        self.refused |= item.content.iter().any(|part| !part.refusal.is_empty());
        let text: String = parts.flat_map(|part| [&*part.text, &*part.refusal]).collect();
        draft.complete(open.slot, &(text + &arguments_text(item.arguments)));
        // A server that stores nothing refuses reasoning that is only an id.
        if kind == Kind::Reasoning
            && !(item.encrypted_content.is_empty() && item.content.is_empty())
        {
            draft.set_echo(open.slot, raw);
        }
        draft.check_size()
    }

    fn end(
        &mut self,
        event: &str,
        response: Response,
        draft: &mut Draft<'_>,
    ) -> Result<Finish, Failure> {
        // The whole output comes again here, and from some servers only here.
        if self.items.iter().all(|item| !item.done) {
            for (index, item) in (0..).zip(response.output) {
                let indexed = self.items.iter().all(|item| item.label.index.is_some());
                self.item(indexed.then_some(index), item, true, draft)?;
            }
        } else {
            // Azure may give a reasoning item's encrypted content only here.
            for item in response.output.into_iter().filter(|it| it["encrypted_content"].is_string())
            {
                let is_same =
                    |it: &&OpenItem| it.kind == Kind::Reasoning && item["id"] == it.label.id;
                if let Some(open) = self.items.iter().find(is_same)
                    && !draft.echo(open.slot, 0)["encrypted_content"].is_string()
                {
                    draft.set_echo(open.slot, item);
                }
            }
        }
        let Counts {
            input_tokens,
            output_tokens,
            input_tokens_details: Cached { cached_tokens, cache_write_tokens },
            billed,
        } = response.usage.unwrap_or_default();
        draft.report(Usage {
            input_tokens: input_tokens
                .saturating_sub(cached_tokens)
                .saturating_sub(cache_write_tokens),
            cache_write_tokens,
            output_tokens,
            cache_read_tokens: cached_tokens,
            cost: billed.dollars(),
            ..Usage::default()
        });
        // llama.cpp says "completed" even when a limit cut the reply.
        let at_limit = self.output_limit.is_some_and(|limit| output_tokens >= limit);
        let is = |status| response.status == status || event.ends_with(status);
        if is("failed") {
            Err(Failure::of_event(&response.error))
        } else if self.refused || response.incomplete_details["reason"] == "content_filter" {
            Ok(Finish::Refusal)
        } else if is("incomplete") || at_limit {
            Ok(Finish::OutputLimit)
        } else {
            Ok(Finish::Done)
        }
    }
}
