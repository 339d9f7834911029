//! A transcript, as a conversation that every API accepts.
//!
//! Stops, resumes and model changes leave gaps that providers refuse. Here, the sides alternate
//! from user to user, nothing is empty, and each call has one result in the next message.

use std::borrow::Cow;

use brood_protocol::api::{BlockKind, Entry, EntryKind, Reply};
use brood_protocol::{Content, ToolCall};
use serde_json::Value;
use serde_json::value::RawValue;

use super::omissions::Omissions;
use super::think_tags;

const NO_IMAGE_INPUT: &str = "[An image is left out here, because this model takes only text. \
    Hand it to a role whose model takes images. If this one does, the user can say so with \
    `input = [\"text\", \"image\"]` under [models] in brood's config.]";
const REFUSED_IMAGE: &str = "[An image is left out here, because the server refused a request that \
    held it. It may be too large or damaged. A smaller or converted copy may pass.]";
const NO_RESULT: &str = "This call was interrupted, and its outcome is unknown.";
const NO_OUTPUT: &str = "(no output)";
const NO_PROMPT: &str = "Continue.";

#[derive(Debug)]
pub enum Message<'a> {
    User(User<'a>),
    Assistant(Vec<Said<'a>>),
}

#[derive(Debug, Default)]
pub struct User<'a> {
    /// For the calls of the message before, in their order.
    pub results: Vec<CallResult<'a>>,
    pub parts: Vec<Part<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub enum Part<'a> {
    Text(&'a str),
    Image(Image<'a>),
}

#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    pub media_type: &'a str,
    pub data: &'a str,
}

#[derive(Debug)]
pub struct CallResult<'a> {
    pub call: Call<'a>,
    /// Never empty.
    pub parts: Vec<Part<'a>>,
    pub is_error: bool,
}

/// One block of a reply. Reasoning and echoes are here only for the model that made them.
#[derive(Debug)]
pub enum Said<'a> {
    /// Blank only if it has an echo.
    Text {
        text: &'a str,
        echo: Option<&'a Value>,
    },
    Reasoning {
        text: &'a str,
        echo: Option<&'a Value>,
    },
    Call(Call<'a>),
}

#[derive(Debug, Clone)]
pub struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// Always an object.
    pub arguments: &'a RawValue,
    pub echo: Option<&'a Value>,
    stored_id: &'a str,
}

/// Who is to continue a conversation.
pub struct Audience<'a> {
    pub model: &'a str,
    pub accepts_images: bool,
    pub omissions: &'a Omissions,
}

pub fn messages<'a>(entries: &'a [Entry], audience: &Audience<'_>) -> Vec<Message<'a>> {
    let &Audience { model, accepts_images, omissions } = audience;
    let parts = |entry: &'a Entry| {
        let is_refused = entry.id <= omissions.images_until;
        entry.kind.content().iter().filter_map(move |content| match content {
            Content::Text(text) if text.trim().is_empty() => None,
            Content::Text(text) => Some(Part::Text(text)),
            Content::Image { .. } if !accepts_images => Some(Part::Text(NO_IMAGE_INPUT)),
            Content::Image { .. } if is_refused => Some(Part::Text(REFUSED_IMAGE)),
            Content::Image { media_type, data } => Some(Part::Image(Image { media_type, data })),
        })
    };
    let (mut messages, mut user, mut foreign_calls) = (Vec::new(), User::default(), 0);
    for entry in entries {
        match &entry.kind {
            EntryKind::Model(_) => {}
            EntryKind::User { .. } | EntryKind::Compaction { .. } => {
                user.parts.extend(parts(entry))
            }
            EntryKind::ToolResult { call_id, output, .. } => {
                match user.results.iter_mut().find(|it| it.call.stored_id == call_id) {
                    Some(result) => {
                        result.is_error = output.is_error;
                        result.parts = parts(entry).collect();
                        if result.parts.is_empty() {
                            result.parts.push(Part::Text(NO_OUTPUT));
                        }
                    }
                    None => user.parts.extend(parts(entry)),
                }
            }
            EntryKind::Assistant(reply) => {
                let is_own = reply.model == model && entry.id > omissions.reasoning_until;
                let said = said(reply, is_own, &mut foreign_calls);
                if said.iter().any(Said::is_visible) {
                    let next = User::awaiting(&said);
                    messages.push(std::mem::replace(&mut user, next).into_message());
                    messages.push(Message::Assistant(said));
                }
            }
        }
    }
    messages.push(user.into_message());
    messages
}

fn said<'a>(reply: &'a Reply, own: bool, foreign_calls: &mut u32) -> Vec<Said<'a>> {
    let blocks = reply.blocks.iter().filter_map(|block| {
        let echo = block.echo.as_ref().filter(|_| own);
        match &block.kind {
            BlockKind::Text { text } if text.trim().is_empty() && echo.is_none() => None,
            BlockKind::Text { text } => Some(Said::Text { text, echo }),
            BlockKind::Reasoning { .. } if echo.is_some_and(|it| it == think_tags::ECHO) => None,
            BlockKind::Reasoning { text } => own.then_some(Said::Reasoning { text, echo }),
            BlockKind::ToolCall(ToolCall { id: stored_id, name, arguments }) => {
                // Each provider has its own rule for ids. Nine letters and digits pass them all.
                let id = if own {
                    stored_id.into()
                } else {
                    *foreign_calls += 1;
                    format!("c{foreign_calls:08}").into()
                };
                let (name, arguments) = (valid_name(name), valid_arguments(arguments));
                Some(Said::Call(Call { id, name, arguments, echo, stored_id }))
            }
        }
    });
    blocks.collect()
}

/// A name that a model made up must not get every later request refused.
fn valid_name(name: &str) -> Cow<'_, str> {
    let allowed = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '-');
    match name.len() {
        0 => "unnamed".into(),
        1..=64 if name.chars().all(allowed) => name.into(),
        _ => name.chars().take(64).map(|it| if allowed(it) { it } else { '_' }).collect(),
    }
}

fn valid_arguments(arguments: &str) -> &RawValue {
    // Raw parsing lets half a surrogate pair through, which providers do not.
    let decodes = |text: &str| !text.contains("\\u") || serde_json::from_str::<Value>(text).is_ok();
    match serde_json::from_str::<&RawValue>(arguments) {
        Ok(raw) if raw.get().starts_with('{') && decodes(arguments) => raw,
        _ => serde_json::from_str("{}").expect("this is JSON"),
    }
}

/// `said` without reasoning that led to nothing, which some APIs refuse.
pub fn concluded<'s, 'a>(said: &'s [Said<'a>]) -> &'s [Said<'a>] {
    &said[..said.iter().rposition(Said::is_visible).map_or(0, |last| last + 1)]
}

/// The text of `parts`, a blank line apart.
pub fn joined<'a>(parts: &[Part<'a>]) -> Cow<'a, str> {
    if let [Part::Text(only)] = parts {
        return (*only).into();
    }
    let texts = parts.iter().map(|part| match part {
        Part::Text(text) => text,
        Part::Image(_) => "[The image is attached below.]",
    });
    texts.collect::<Vec<_>>().join("\n\n").into()
}

impl Said<'_> {
    fn is_visible(&self) -> bool {
        match self {
            Self::Text { text, .. } => !text.trim().is_empty(),
            Self::Reasoning { .. } => false,
            Self::Call(_) => true,
        }
    }
}

impl<'a> User<'a> {
    fn awaiting(said: &[Said<'a>]) -> Self {
        let results = said.iter().filter_map(|said| match said {
            Said::Call(call) => {
                let parts = vec![Part::Text(NO_RESULT)];
                Some(CallResult { call: call.clone(), parts, is_error: true })
            }
            Said::Text { .. } | Said::Reasoning { .. } => None,
        });
        Self { results: results.collect(), parts: Vec::new() }
    }

    fn into_message(mut self) -> Message<'a> {
        if self.results.is_empty() && self.parts.is_empty() {
            self.parts.push(Part::Text(NO_PROMPT));
        }
        Message::User(self)
    }

    /// What follows the results where those can hold only text: their images, then the prompt.
    pub fn after_results(&self) -> Vec<Part<'a>> {
        let results = self.results.iter().flat_map(|result| &result.parts);
        results.filter(|part| part.is_image()).chain(&self.parts).copied().collect()
    }
}

impl Part<'_> {
    pub fn is_image(&self) -> bool {
        matches!(self, Self::Image(_))
    }
}
