//! Roles: what a parent can delegate to.
//!
//! Every dialect, overlay and host setting is a map of keys, which [`parse`] lays over a [`Role`].

mod authority;
mod catalog;
pub mod denials;
mod describe;
mod dialect;
pub mod edit;
pub mod form;
mod hosted;
pub mod keys;
pub mod parse;
mod permissions;
mod selections;
mod tables;
#[cfg(test)]
mod tests;
mod tools;
mod values;
mod yaml;

use std::fmt;
use std::time::Duration;

use brood_protocol::api::{Isolation, Thinking, WORKFLOW_TOOL};
use brood_protocol::hosts::NetworkSetting;
use brood_protocol::snapshot::{Extension, McpSelection};
use serde::Serialize;

pub use self::catalog::{RoleCatalog, apply_override, built_in_text, discover};
pub use self::denials::Denials;
pub use self::dialect::{Dialect, HOME_FOLDERS};
pub use self::hosted::Hosted;
pub use self::tables::{RoleOverride, overrides};
pub use self::tools::{NO_COUNTERPART, fits, matches};
use crate::resources::{Chosen, Found, Selection};

pub const DEFAULT_ROLE: &str = "general-purpose";

pub const BUILTIN_TOOLS: [&str; 9] =
    ["read", "write", "edit", "grep", "find", "ls", "bash", "web_fetch", "agent"];

/// Whether this is one of the built-in tools that a read-only run never has.
pub fn is_writing_tool(name: &str) -> bool {
    matches!(name, "write" | "edit")
}

/// The keys of a role file, an overlay or a host's role, as they were written.
pub type Fields = serde_json::Map<String, serde_json::Value>;

/// It serializes as the fields that carry authority, for the digest of what a user trusts.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Role {
    pub name: String,
    #[serde(skip)]
    pub dialect: Dialect,
    /// All that a parent sees.
    #[serde(skip)]
    pub description: String,
    #[serde(skip)]
    pub prompt: String,
    #[serde(skip)]
    pub prompt_mode: PromptMode,
    /// Where it falls short of what its file asks for.
    #[serde(skip)]
    pub problems: Vec<String>,
    pub disabled: bool,
    /// Set if it stands for a host's snapshot.
    #[serde(skip)]
    pub hosted: Option<Hosted>,

    pub model: Option<String>,
    pub allow_parent_model_override: bool,
    #[serde(skip)]
    pub thinking: Option<Thinking>,

    /// Another vendor's agent that does its work.
    pub runner: Option<String>,
    /// The cluster on which it gets a Pod.
    pub cluster: Option<String>,

    /// The built-ins that it lists. `None` means all. See [`Role::builtin_tools`].
    pub tools: Option<Vec<String>>,
    /// `ext:NAME/TOOL` selectors. Without any, it gets every tool of its extensions.
    pub extension_tools: Vec<String>,
    /// The names of tools that its host carries out.
    pub host_tools: Vec<String>,
    /// Patterns of tool names, which bind its descendants too.
    pub disallowed_tools: Vec<String>,
    /// A call must pass every rule for its tool.
    pub tool_rules: Vec<ToolRule>,
    pub read_only: bool,
    /// It is read-only, yet its commands can build in the workspace.
    pub discard_writes: bool,
    pub network: Option<NetworkSetting>,

    pub skills: Selection,
    pub extensions: Selection,
    pub excluded_extensions: Vec<String>,
    pub code_mode: bool,
    pub load_mcp: bool,
    pub mcp_servers: Vec<McpSelection>,
    /// Servers that `mcp_servers` gives with no scope. A catalog moves them to `mcp_servers`.
    pub unscoped_servers: Vec<String>,
    /// Servers, and perhaps single tools of them, that `tools` gives. A catalog moves these too.
    pub server_tools: Vec<ServerTool>,

    /// Levels that it may start below itself.
    pub max_depth: Option<u8>,
    pub max_turns: Option<u32>,
    pub timeout: Option<Duration>,
    pub isolation: Isolation,
    /// How often a crashed process is started again from its transcript.
    pub restart: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PromptMode {
    /// The prompt is joined by brood's own, and by the project's instructions.
    #[default]
    Append,
    /// It is joined only by the list of its skills.
    Replace,
    /// It stands alone.
    Exact,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ServerTool {
    pub server: String,
    /// `None` means all.
    pub tool: Option<String>,
}

/// A condition on one built-in tool, such as `Bash(git:*)` or `permission: {edit: ask}`.
///
/// Patterns are about a call's command, path or role, and `*` stands for any text. The first of
/// `deny`, `ask` and `allow` that has a match decides, and else `otherwise`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct ToolRule {
    pub tool: String,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    pub allow: Vec<String>,
    pub otherwise: Permission,
}

impl fmt::Display for ToolRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let marked = [("", &self.allow), ("ask ", &self.ask), ("not ", &self.deny)];
        let patterns = marked
            .into_iter()
            .flat_map(|(mark, all)| all.iter().map(move |it| format!("{mark}{it}")));
        let rest = (self.otherwise == Permission::Ask).then(|| "ask".to_owned());
        formatter.write_str(&patterns.chain(rest).collect::<Vec<_>>().join(", "))
    }
}

/// From least to most strict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    #[default]
    Allow,
    Ask,
    Deny,
}

impl Role {
    pub fn choose_extensions<'a>(&self, found: &'a [Found<Extension>]) -> Chosen<'a, Extension> {
        let mut chosen = self.extensions.choose("extension", found);
        let is_excluded =
            |name: &str| self.excluded_extensions.iter().any(|it| it.eq_ignore_ascii_case(name));
        chosen.items.retain(|it| !is_excluded(&it.name));
        chosen
    }

    /// The built-in tools that a run gets, before its ancestors' restrictions.
    pub fn builtin_tools(&self) -> impl Iterator<Item = &'static str> {
        // Its description is long, so only a role that lists it pays for that.
        let workflow = self.tools.is_some().then_some(WORKFLOW_TOOL);
        BUILTIN_TOOLS.into_iter().chain(workflow).filter(|&tool| {
            self.tools.as_ref().is_none_or(|listed| listed.iter().any(|it| it == tool))
                && !self.disallowed_tools.iter().any(|pattern| matches(pattern, tool))
                && !(self.read_only && is_writing_tool(tool))
        })
    }

    /// Every tool that it selects, spelled as in `tools`, with any conditions in parentheses.
    pub fn tool_names(&self) -> Vec<String> {
        let host = self.host_tools.iter().map(|name| format!("host:{name}"));
        let built_in = self.builtin_tools().map(|tool| {
            let rules = self.tool_rules.iter().filter(|rule| rule.tool == tool);
            rules.fold(tool.to_owned(), |name, rule| format!("{name}({rule})"))
        });
        built_in.chain(self.extension_tools.iter().cloned()).chain(host).collect()
    }
}
