//! The socket API: JSON-RPC 2.0, one message a line.

mod approval;
mod config;
mod doctor;
mod error;
mod event;
mod history;
mod host_snapshot;
mod ids;
mod library;
mod mcp;
mod methods;
mod model;
mod notice;
mod render;
mod role;
pub mod rpc;
mod run;
mod setup;
mod status;
mod tools;
mod transcript;
mod trust;
mod wait;
mod workflow;
mod worktree;

pub use approval::*;
pub use config::*;
pub use doctor::*;
pub use error::*;
pub use event::*;
pub use history::*;
pub use host_snapshot::*;
pub use ids::*;
pub use library::*;
pub use mcp::*;
pub use methods::*;
pub use model::*;
pub use notice::*;
pub use render::*;
pub use role::*;
pub use run::*;
pub use setup::*;
pub use status::*;
pub use tools::*;
pub use transcript::*;
pub use trust::*;
pub use wait::*;
pub use workflow::*;
pub use worktree::*;

pub const PROTOCOL_VERSION: u32 = 1;

/// The longest line that a supervisor reads.
pub const MAX_LINE_BYTES: usize = 32 << 20;

/// Milliseconds since the Unix epoch.
pub type Timestamp = u64;

/// Declares socket types, all spelled the same way on the wire.
macro_rules! wire {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}
use wire;
