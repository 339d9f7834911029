//! The snapshot that a host may give `run/spawn` in place of a role.

use super::methods::params;
use super::wire;
use crate::hosts::NetworkSetting;
use crate::snapshot::{McpSelection, ToolPolicy};

params! {
    /// Versions 1 to 3 in one shape. A field is required in each version that has it, unless it
    /// says otherwise.
    pub struct HostSnapshot {
        pub version: u64,
        /// Goes with brood's own system prompt.
        pub append_system_prompt: Vec<String>,
        /// Optional: the whole system prompt.
        pub exact_system_prompt: Option<String>,
        /// Optional in version 1.
        pub load_skills: Option<bool>,
        /// Optional in version 1.
        pub load_extensions: Option<bool>,
        /// Optional: which of them are loaded. The default is all.
        pub skills: Option<AllOrNames>,
        pub extensions: Option<AllOrNames>,
        /// Version 1: every tool that the run may have, whoever registers it.
        pub tools: Option<Vec<String>>,
        /// From version 2.
        pub builtin_tools: Option<Vec<String>>,
        /// From version 2.
        pub tool_policy: Option<ToolPolicy>,
        /// Version 3. Earlier ones never gain Code mode or MCP.
        pub code_mode: Option<bool>,
        pub load_mcp: Option<bool>,
        pub mcp_servers: Option<Vec<McpSelection>>,
        #[serde(default)]
        pub confinement: HostConfinement,
        #[serde(default)]
        pub disallowed_tools: Vec<String>,
    }

    pub struct HostConfinement {
        #[serde(default)]
        pub read_only: bool,
        /// Without it the run has no network. False or a list binds its descendants too.
        pub network: Option<NetworkSetting>,
    }
}

wire! {
    #[serde(untagged, expecting = "expected true, false or a list of names")]
    pub enum AllOrNames {
        All(bool),
        Names(Vec<String>),
    }
}
