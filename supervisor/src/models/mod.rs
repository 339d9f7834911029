//! The model gateway: which model serves a run, and each of its turns.
//!
//! [`Gateway::bind`] turns everyone's [`ModelPreferences`] into a [`Model`], and [`Model::turn`] streams one
//! reply from it. A turn runs in its caller's task, so dropping it ends the request and a slow
//! caller slows only its own stream.

mod attempts;
mod catalog;
mod cloud;
mod dialects;
mod draft;
mod endpoint;
mod event_stream;
mod exchange;
mod failure;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod gateway;
mod history;
mod http;
mod known;
mod list;
mod model;
mod omissions;
mod pace;
mod provider;
mod relay;
mod resolve;
mod retries;
mod route;
pub mod schema;
mod scripted;
mod sign_in;
mod suggestions;
mod table;
#[cfg(test)]
mod tests;
pub mod think_tags;
pub mod window;
mod wording;

use std::time::Duration;

use brood_protocol::ToolSpec;
use brood_protocol::api::{Entry, Error, Reply, Usage};
use serde_json::{Map, Value};

pub use self::endpoint::{holds_key, mask_keys};
pub use self::failure::Kind as FailureKind;
pub use self::gateway::{Gateway, GatewayActor};
pub use self::known::Family;
pub use self::model::{ANY_MODEL, Model};
use self::omissions::Optional;
pub use self::relay::{Part, Relayed};
pub use self::resolve::{ModelPreference, ModelPreferences, check};
pub use self::suggestions::{providers_at_hand, suggest};

/// What a model is asked in one turn.
pub struct TurnRequest<'a> {
    pub system: &'a str,
    /// How much of `system` other conversations share, if not all.
    pub shared_system_bytes: Option<usize>,
    pub tools: &'a [ToolSpec],
    pub entries: &'a [Entry],
    /// The caller's own, for the provider.
    pub metadata: Option<&'a Map<String, Value>>,
    /// If false, the tools stay declared, since the history names them, but none may be called.
    pub may_call_tools: bool,
}

/// How a turn is going.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress<'a> {
    /// It waits for a request slot.
    Queued,
    /// It waits for the provider to be available again.
    Cooling,
    Sent,
    Text(&'a str),
    Thinking(&'a str),
    /// A relayed reply has said why it ends.
    Finished(Finish),
    /// A request failed, and its usage is no part of the reply.
    Wasted(Usage),
    /// The request will be sent again, and all that was told of its reply is void.
    Retry {
        attempt: u32,
        delay: Duration,
        reason: &'a str,
    },
    /// The provider has become unavailable, and is waited for this long at most.
    Outage {
        left: Duration,
    },
    /// The server refused this, and takes requests without it.
    Omitted(Optional),
    /// The server read only as much of the prompt as fits this many tokens, and did not say so.
    PromptCut {
        window: u32,
    },
}

/// Why a model stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finish {
    /// It gave its answer, or its tool calls.
    Done,
    OutputLimit,
    /// The prompt and the reply together filled the context window.
    WindowFull,
    Refusal,
}

impl Finish {
    /// Its name in the OpenTelemetry conventions.
    pub fn reason(self, reply: &Reply) -> &'static str {
        match self {
            Self::Done if reply.calls().next().is_some() => "tool_call",
            Self::Done => "stop",
            Self::OutputLimit | Self::WindowFull => "length",
            Self::Refusal => "content_filter",
        }
    }
}

/// Why a turn brought no reply.
#[derive(Debug, Clone, PartialEq)]
pub struct TurnError {
    pub kind: FailureKind,
    /// The account is out of credit, or was over its rate limit for as long as it was waited for.
    pub is_over_quota: bool,
    pub error: Error,
}
