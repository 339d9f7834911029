//! Google's Gemini API.

use std::borrow::Cow;

use brood_protocol::api::{Thinking, Usage};
use reqwest::Url;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{
    Flow, Prompt, Reader, WireFormat, arguments_text, budget, effort, extend_path, lenient,
};
use crate::models::draft::{Draft, Slot};
use crate::models::failure::{Failure, Kind};
use crate::models::history::{self, Call, CallResult, Image, Message, Said};
use crate::models::{Finish, known};

/// What Google documents for a call that the model did not make itself.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct Gemini;

impl WireFormat for Gemini {
    fn route(&self, url: &mut Url, id: &str) {
        let id = id.strip_prefix("models/").unwrap_or(id);
        extend_path(url, ["models", &format!("{id}:streamGenerateContent")]);
        url.query_pairs_mut().append_pair("alt", "sse");
    }

    fn body(&self, prompt: &Prompt<'_>) -> serde_json::Result<Vec<u8>> {
        let is_current = known::is_gemini_3_or_later(prompt.name);
        let mut contents = Vec::new();
        let mut add = |role, parts: Vec<_>| {
            if !parts.is_empty() {
                contents.push(Content { role: Some(role), parts });
            }
        };
        for message in prompt.messages {
            match message {
                // A content with function responses in it may hold nothing else.
                Message::User(user) => {
                    add("user", user.results.iter().map(response).collect());
                    add("user", user.after_results().into_iter().map(user_part).collect());
                }
                Message::Assistant(said) => add("model", model_parts(said, is_current)),
            }
        }
        let declarations = prompt.tools().map(|tool| Declaration {
            name: tool.name,
            description: tool.description,
            parameters_json_schema: tool.parameters,
        });
        let function_declarations: Vec<_> = declarations.collect();
        let thinking_config = prompt.thinking.map(|level| match level {
            Thinking::Off => json!({"thinkingBudget": 0}),
            _ if is_current => {
                json!({"thinkingLevel": effort(level.min(Thinking::Xhigh)), "includeThoughts": true})
            }
            _ => json!({"thinkingBudget": budget(level), "includeThoughts": true}),
        });
        let generation = Generation { max_output_tokens: prompt.output_limit, thinking_config };
        serde_json::to_vec(&Body {
            system_instruction: prompt
                .system()
                .map(|text| Content { role: None, parts: vec![Payload::Text(text).into()] }),
            contents,
            tools: (!function_declarations.is_empty()).then_some([Tools { function_declarations }]),
            tool_config: prompt
                .forbids_tools()
                .then(|| json!({"functionCallingConfig": {"mode": "NONE"}})),
            generation_config: Some(generation).filter(|it| *it != Generation::default()),
        })
    }

    fn reader(&self, _: Option<u32>) -> Box<dyn Reader> {
        Box::new(Stream::default())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Content<'a>>,
    contents: Vec<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tools<'a>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_config: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generation_config: Option<Generation>,
}

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Generation {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    /// `parameters` takes only a subset of OpenAPI.
    parameters_json_schema: Map<String, Value>,
}

#[derive(Serialize)]
struct Content<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'a str>,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Payload<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Payload<'a> {
    Text(&'a str),
    InlineData {
        mime_type: &'a str,
        data: &'a str,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        args: &'a RawValue,
    },
    FunctionResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        response: Response<'a>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Response<'a> {
    Output(Cow<'a, str>),
    Error(Cow<'a, str>),
}

impl<'a> From<Payload<'a>> for Part<'a> {
    fn from(data: Payload<'a>) -> Self {
        Self { data, thought: false, thought_signature: None }
    }
}

/// Calls and results are paired by their order, and have an id only if the model gave one.
fn own_id<'a>(call: &Call<'a>) -> Option<&'a str> {
    call.echo?["id"].as_str()
}

fn response<'a>(result: &'a CallResult<'a>) -> Part<'a> {
    let text = history::joined(&result.parts);
    let response = if result.is_error { Response::Error(text) } else { Response::Output(text) };
    Payload::FunctionResponse { id: own_id(&result.call), name: &result.call.name, response }.into()
}

fn user_part(part: history::Part<'_>) -> Part<'_> {
    match part {
        history::Part::Text(text) => Payload::Text(text).into(),
        history::Part::Image(Image { media_type, data }) => {
            Payload::InlineData { mime_type: media_type, data }.into()
        }
    }
}

fn model_parts<'a>(said: &'a [Said<'a>], must_sign: bool) -> Vec<Part<'a>> {
    // Only the first call of a reply carries a signature.
    let mut stand_in = must_sign.then_some(UNSIGNED);
    let parts = said.iter().map(|said| {
        let (data, echo, stand_in) = match said {
            Said::Text { text, echo } | Said::Reasoning { text, echo } => {
                (Payload::Text(text), *echo, None)
            }
            Said::Call(call) => {
                let data = Payload::FunctionCall {
                    id: own_id(call),
                    name: &call.name,
                    args: call.arguments,
                };
                (data, call.echo, stand_in.take())
            }
        };
        let thought_signature = echo.and_then(|it| it["thoughtSignature"].as_str()).or(stand_in);
        Part { data, thought: matches!(said, Said::Reasoning { .. }), thought_signature }
    });
    parts.collect()
}

lenient! {
    #[serde(rename_all = "camelCase")]
    struct Chunk {
        candidates: Vec<Candidate>,
        usage_metadata: Option<Counts>,
        prompt_feedback: Value,
        error: Option<Value>,
    }

    #[serde(rename_all = "camelCase")]
    struct Candidate {
        content: Pieces,
        finish_reason: String,
    }

    struct Pieces {
        parts: Vec<Piece>,
    }

    #[serde(rename_all = "camelCase")]
    struct Piece {
        text: String,
        thought: bool,
        thought_signature: String,
        function_call: Option<FunctionCall>,
    }

    struct FunctionCall {
        id: String,
        name: String,
        args: Value,
    }

    #[serde(rename_all = "camelCase")]
    struct Counts {
        prompt_token_count: u64,
        cached_content_token_count: u64,
        candidates_token_count: u64,
        thoughts_token_count: u64,
    }
}

#[derive(Default)]
struct Stream {
    /// The block that more text would continue, and whether it is a thought.
    open: Option<(Slot, bool)>,
}

impl Reader for Stream {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Failure> {
        let chunk: Chunk = serde_json::from_str(data)?;
        if let Some(error) = chunk.error {
            return Err(Failure::of_event(&error));
        }
        if let Some(counts) = chunk.usage_metadata {
            draft.report(Usage {
                input_tokens: counts
                    .prompt_token_count
                    .saturating_sub(counts.cached_content_token_count),
                output_tokens: counts
                    .candidates_token_count
                    .saturating_add(counts.thoughts_token_count),
                cache_read_tokens: counts.cached_content_token_count,
                ..Usage::default()
            });
        }
        if chunk.prompt_feedback["blockReason"].is_string() {
            return Ok(Flow::Ended(Some(Finish::Refusal)));
        }
        let Some(candidate) = chunk.candidates.into_iter().next() else { return Ok(Flow::More) };
        for piece in candidate.content.parts {
            self.add(piece, draft);
            draft.check_size()?;
        }
        Ok(match candidate.finish_reason.as_str() {
            "" | "FINISH_REASON_UNSPECIFIED" => Flow::More,
            "STOP" => Flow::Finished(Finish::Done),
            "MAX_TOKENS" | "CONTINUATION" => Flow::Finished(Finish::OutputLimit),
            "SAFETY"
            | "RECITATION"
            | "LANGUAGE"
            | "BLOCKLIST"
            | "PROHIBITED_CONTENT"
            | "SPII"
            | "IMAGE_SAFETY"
            | "ESCALATION"
            | "PUP_LIMITED_DISABLED" => Flow::Finished(Finish::Refusal),
            reason @ ("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL") => {
                return Err(Failure::new(Kind::BadCall, reason));
            }
            other => {
                return Err(Failure::interrupted(format!("it stopped early, saying `{other}`")));
            }
        })
    }
}

impl Stream {
    fn add(&mut self, piece: Piece, draft: &mut Draft<'_>) {
        let Piece { text, thought, thought_signature, function_call } = piece;
        let is_signed = !thought_signature.is_empty();
        let slot = match function_call {
            Some(FunctionCall { id, name, args }) => {
                self.open = None;
                let slot = draft.open_call(&id, &name);
                draft.append(slot, &arguments_text(args));
                if !id.trim().is_empty() {
                    draft.set_echo(slot, json!({"id": id}));
                }
                slot
            }
            None if text.is_empty() && !is_signed => return,
            None => {
                // A signature belongs to its own part, which is never merged with another.
                let slot = match self.open {
                    Some((slot, was_thought)) if was_thought == thought && !is_signed => slot,
                    _ if thought => draft.open_reasoning(),
                    _ => draft.open_text(),
                };
                self.open = (!is_signed).then_some((slot, thought));
                draft.append(slot, &text);
                slot
            }
        };
        if is_signed {
            let echo = draft.echo(slot, thought_signature.len());
            echo["thoughtSignature"] = thought_signature.into();
        }
    }
}
