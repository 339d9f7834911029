//! The model gateway: which model serves a run, and each of its turns.
//!
//! [`Gateway::bind`] turns everyone's [`Wishes`] into a [`Model`], and [`Model::turn`] streams one
//! reply from it. A turn runs in its caller's task, so dropping it ends the request and a slow
//! caller slows only its own stream.

mod catalog;
mod dialects;
mod draft;
mod endpoint;
mod failure;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gateway;
mod history;
mod http;
mod known;
mod list;
mod model;
mod pace;
mod provider;
mod resolve;
pub mod schema;
mod scripted;
#[cfg(test)]
mod tests;

use std::time::Duration;

use brood_protocol::ToolSpec;
use brood_protocol::api::{Entry, Usage};
use serde_json::{Map, Value};

pub use endpoint::{holds_key, mask_keys};
pub use gateway::{Gateway, GatewayActor};
pub use http::client_builder;
pub use http::install_tls;
pub use model::Model;
pub use resolve::{Wish, Wishes, check};

/// What a model is asked in one turn.
pub struct Request<'a> {
    pub system: &'a str,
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
    /// It waits for a request slot, or for the provider's cooldown.
    Queued,
    Sent,
    Text(&'a str),
    Thinking(&'a str),
    /// A request failed, and its usage is no part of the reply.
    Wasted(Usage),
    Retry {
        attempt: u32,
        delay: Duration,
        reason: &'a str,
    },
}

/// Why a model stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finish {
    /// It gave its answer, or its tool calls.
    Done,
    OutputLimit,
    Refusal,
}
