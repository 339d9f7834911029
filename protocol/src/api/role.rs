//! Listing and editing roles.
//!
//! Each method sees what its `sessionId` sees, or else the project around its `cwd`, or with
//! neither, only built-in and global roles.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::methods::params;
use super::{FileScope, Listing, SessionId, Skipped, Source, Thinking, wire};
use crate::snapshot::{McpSelection, Scope};

params! {
    pub struct RoleList {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
    }

    pub struct RoleGet {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        pub name: String,
        /// Among roles of this name, the one from this source. By default, the one in use.
        pub source: Option<Source>,
    }

    /// The catalog, exactly as a parent model gets it.
    pub struct RolePreview {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        /// The parent's, in tokens.
        pub context_window: Option<u32>,
        /// Gives what a parent's search for these words finds.
        pub query: Option<String>,
    }

    /// Writes a new file in brood's own `roles/`.
    pub struct RoleCreate {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        pub name: String,
        #[serde(default)]
        pub scope: FileScope,
        /// A role to start from.
        pub copy_of: Option<String>,
        /// From `role/get` of that role. The copy is refused if it has changed since.
        pub revision: Option<String>,
        /// The copy also gets what the config lays over the original.
        #[serde(default)]
        pub with_overlay: bool,
        /// The keys of a role file, and `prompt`.
        #[serde(default)]
        pub fields: Map<String, Value>,
    }

    /// Changes the given fields and nothing else.
    pub struct RoleUpdate {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        pub name: String,
        /// As in `role/get`.
        pub source: Option<Source>,
        /// The keys of a role file, and `prompt`. Null removes a key.
        pub fields: Map<String, Value>,
        /// Writes `[roles.NAME]` in this config, and leaves the role's file alone.
        pub overlay: Option<FileScope>,
        /// In place of `overlay`: each field goes where it takes effect. That is the overlay that
        /// sets it, else the role's own file, or for a built-in role the global config.
        #[serde(default)]
        pub effective: bool,
        /// From `role/get`. The edit is refused if the role has changed since.
        pub revision: Option<String>,
    }

    pub struct RoleDelete {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        pub name: String,
        /// As in `role/get`.
        pub source: Option<Source>,
        /// Removes the role's overlays from the global and the project's config, and keeps the role.
        #[serde(default)]
        pub overlay_only: bool,
        pub revision: Option<String>,
    }
}

wire! {
    pub struct Roles {
        /// By name, and for one name the strongest first.
        pub roles: Vec<ListedRole>,
        pub skipped: Vec<Skipped>,
    }

    /// A role as a run would get it, with its overlays.
    pub struct ListedRole {
        #[serde(flatten)]
        pub listing: Listing,
        /// The tool that its file was written for.
        pub dialect: String,
        pub description: String,
        pub read_only: bool,
        pub tools: Vec<String>,
        pub model: Option<String>,
        pub allow_parent_model_override: bool,
        pub thinking: Option<Thinking>,
        pub skills: Vec<String>,
        pub extensions: Vec<String>,
        pub code_mode: bool,
        pub load_mcp: bool,
        pub mcp_servers: Vec<McpSelection>,
        pub runner: Option<String>,
        pub cluster: Option<String>,
        pub network: Option<crate::hosts::NetworkSetting>,
        /// Whatever keeps it from running as its file says.
        pub problems: Vec<String>,
        /// The same, each with its code.
        #[serde(default)]
        pub problem_details: Vec<RoleProblem>,
    }

    pub struct RoleProblem {
        pub code: RoleProblemCode,
        pub message: String,
    }

    #[derive(Copy, Eq)]
    pub enum RoleProblemCode {
        /// Its `status` is not `usable`.
        Unusable,
        Model,
        UnknownTool,
        /// Its file has something else that brood does not act on.
        IgnoredSetting,
        Skill,
        Extension,
        McpServer,
        /// The tool that it was written for would give it every MCP server.
        InheritsNoServers,
    }

    pub struct RoleDetail {
        #[serde(flatten)]
        pub role: ListedRole,
        pub prompt: String,
        /// Its own keys as they are stored, by brood's names for them.
        pub fields: Map<String, Value>,
        /// What the config lays over them.
        pub overlay: Map<String, Value>,
        pub values: RoleValues,
        pub revision: String,
    }

    /// A role and its overlays, parsed, for a form. `role/update` takes each under the same name.
    /// Null is a key that the role does not set.
    pub struct RoleValues {
        pub enabled: bool,
        pub description: String,
        pub prompt: String,
        pub model: Option<String>,
        pub allow_parent_model_override: bool,
        pub thinking: Option<Thinking>,
        pub runner: Option<String>,
        pub cluster: Option<String>,
        /// Each entry as it is written, so that sending the list back loses none.
        pub tools: Option<Vec<String>>,
        pub read_only: bool,
        pub network: Option<crate::hosts::NetworkSetting>,
        pub max_depth: Option<u8>,
        pub skills: Selected,
        pub extensions: Selected,
        pub code_mode: bool,
        pub load_mcp: bool,
        pub mcp_servers: Vec<SelectedServer>,
    }

    #[serde(untagged)]
    pub enum Selected {
        /// Always true.
        All(bool),
        Named(Vec<String>),
    }

    #[serde(untagged)]
    pub enum SelectedServer {
        Found {
            scope: Scope,
            name: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            tools: Option<Vec<String>>,
        },
        /// A name that fits no configured server.
        Missing(String),
    }

    pub struct CatalogPreview {
        pub text: String,
        /// How many roles did not fit, and are left to searching.
        pub omitted: usize,
    }
}
