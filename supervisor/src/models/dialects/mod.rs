//! The four model APIs, as plain logic: a conversation to a request, and events to a reply.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::hash::{DefaultHasher, Hash, Hasher};

use brood_protocol::api::Thinking;
use reqwest::Url;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

pub use self::anthropic::Anthropic;
pub use self::chat::Chat;
pub use self::gemini::Gemini;
pub use self::responses::Responses;
use super::draft::Draft;
use super::failure::Failure;
use super::history::{Image, Message};
use super::{Finish, TurnRequest, schema};
use crate::config::ModelFacts;

/// All that a request is made from.
pub struct Prompt<'a> {
    pub request: &'a TurnRequest<'a>,
    pub messages: &'a [Message<'a>],
    /// The model's id at its provider.
    pub id: &'a str,
    /// What the model's maker calls it.
    pub name: &'a str,
    /// The server's name, for the few fields that servers of one API spell differently.
    pub host: &'a str,
    pub facts: &'a ModelFacts,
    pub thinking: Option<Thinking>,
    /// The most tokens that the reply may have.
    pub output_limit: Option<u32>,
}

pub trait WireFormat: Send + Sync {
    /// Turns the provider's base URL into the one that takes turns for the model `id`.
    fn route(&self, url: &mut Url, id: &str);

    fn body(&self, prompt: &Prompt<'_>) -> serde_json::Result<Vec<u8>>;

    /// The output limit to send if the user set none, where the API demands one.
    fn required_output_limit(&self, _: &ModelFacts) -> Option<u32> {
        None
    }

    /// What this request needs besides the provider's own headers.
    fn header(&self, _: &Prompt<'_>) -> Option<(&'static str, String)> {
        None
    }

    fn reader(&self, output_limit: Option<u32>) -> Box<dyn Reader>;
}

/// Folds the events of one stream into a reply.
pub trait Reader: Send {
    /// Takes one event's data.
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Failure>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    More,
    /// The reply is whole, but its usage may follow.
    Finished(Finish),
    /// The last event. If it gives no finish and none came before, the reply was cut.
    Ended(Option<Finish>),
}

pub fn extend_path<'a>(url: &mut Url, segments: impl IntoIterator<Item = &'a str>) {
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
}

impl<'a> Prompt<'a> {
    fn system(&self) -> Option<&'a str> {
        Some(self.request.system).filter(|system| !system.trim().is_empty())
    }

    fn tools(&self) -> impl Iterator<Item = Tool<'a>> {
        self.request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            parameters: schema::adapted(&tool.schema),
        })
    }

    /// Names a conversation by how it began, for servers that route to their cache by a key.
    fn cache_key(&self) -> String {
        let mut hasher = DefaultHasher::new();
        let first =
            self.request.entries.iter().find_map(|entry| entry.kind.content().first()?.as_text());
        (self.request.system, first).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    fn is_at_openai_or_azure(&self) -> bool {
        self.host == "api.openai.com" || self.host.ends_with(".azure.com")
    }

    /// A tool choice without tools is an error on most servers.
    fn forbids_tools(&self) -> bool {
        !self.request.may_call_tools && !self.request.tools.is_empty()
    }
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Map<String, Value>,
}

/// An image as a `data:` URL.
struct DataUrl<'a>(Image<'a>);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.0.media_type, self.0.data))
    }
}

/// A level as OpenAI's APIs spell it.
fn effort(level: Thinking) -> &'static str {
    match level {
        Thinking::Off => "none",
        Thinking::Minimal => "minimal",
        Thinking::Low => "low",
        Thinking::Medium => "medium",
        Thinking::High => "high",
        Thinking::Xhigh => "xhigh",
        Thinking::Max => "max",
    }
}

/// A level in tokens, for models that take a budget. The largest is within every such model's.
fn budget(level: Thinking) -> u32 {
    match level {
        Thinking::Off => 0,
        Thinking::Minimal => 1024,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        Thinking::Xhigh | Thinking::Max => 24_576,
    }
}

/// Servers differ on whether a field with nothing to say is absent or null.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Declares parts of events, in which any field may be absent or null.
macro_rules! lenient {
    ($($(#[$outer:meta])* struct $name:ident {
        $($(#[$inner:meta])* $field:ident: $kind:ty,)*
    })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        $(#[$outer])*
        struct $name {$(
            $(#[$inner])*
            #[serde(deserialize_with = "super::nullable")]
            $field: $kind,
        )*}
    )*};
}
use lenient;

/// What a provider or a gateway says that a request cost, in US dollars.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Billed {
    cost: Value,
    is_byok: Value,
    cost_details: Value,
    cost_in_usd_ticks: Value,
}

impl Billed {
    fn dollars(&self) -> Option<f64> {
        // With the user's own key, OpenRouter's `cost` is only its fee.
        let upstream = self.cost_details["upstream_inference_cost"].as_f64();
        let upstream = upstream.filter(|_| self.is_byok == true).unwrap_or(0.0);
        let at_xai = || Some(self.cost_in_usd_ticks.as_f64()? / 1e10);
        let cost = self.cost.as_f64().or(self.cost["total_cost"].as_f64()).or_else(at_xai);
        cost.map(|cost| cost + upstream)
    }
}

/// Arguments should be JSON in a string, but some servers send the object itself.
fn arguments_text(arguments: Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests;
