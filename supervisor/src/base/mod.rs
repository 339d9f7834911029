//! What every other module stands on. Nothing here knows of roles, models or runs.

pub mod backoff;
pub mod files;
pub mod git_root;
pub mod http;
pub mod json;
pub mod mcp;
pub mod os;
pub mod panics;
pub mod places;
pub mod render;
pub mod secrets;
pub mod service;
pub mod telemetry;

use std::time::{SystemTime, UNIX_EPOCH};

use brood_protocol::api::Timestamp;

/// Set for each MCP server, so that `brood mcp serve` knows when its client is brood.
pub const MCP_SERVER_MARK: &str = "BROOD_MCP_CLIENT";

pub fn now() -> Timestamp {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
