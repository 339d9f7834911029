//! Roles: what a parent can delegate to.

mod catalog;
mod parse;

use brood_protocol::api::Thinking;
use brood_protocol::snapshot::McpSelection;
pub use catalog::Catalog;

pub const DEFAULT_ROLE: &str = "general-purpose";

pub const BUILTIN_TOOLS: [&str; 8] =
    ["read", "write", "edit", "grep", "find", "ls", "bash", "agent"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Role {
    pub name: String,
    /// All that a parent sees.
    pub description: String,
    pub prompt: String,
    pub model: Option<String>,
    pub allow_parent_model_override: bool,
    pub thinking: Option<Thinking>,
    /// `None` means all built-ins.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub read_only: bool,
    pub network: Option<bool>,
    pub load_mcp: bool,
    pub mcp_servers: Vec<McpSelection>,
    /// Levels that it may start below itself.
    pub max_depth: Option<u8>,
    pub max_turns: Option<u32>,
}
