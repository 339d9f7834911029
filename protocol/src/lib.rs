//! brood's wire types. Nothing here decides anything.
//!
//! - [`api`] is the JSON-RPC socket that hosts and the CLI speak, and [`client`] speaks it.
//! - [`link`] is the binary stream between a run's actor and its child process.
//! - [`keeper`] is what starts and stops a process tree.
//! - [`snapshot`] is everything that a child is built from.

pub mod api;
pub mod client;
mod content;
pub mod hosts;
pub mod keeper;
pub mod link;
pub mod refusal;
pub mod snapshot;

pub use content::{Content, ToolCall, ToolOutput, ToolSpec};

/// What a model is shown in place of a key or another secret.
pub const SECRET_MASK: &str = "[secret]";
