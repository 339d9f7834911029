//! `trust.grants`: for each entry of a project, what the user trusted.

use std::collections::BTreeMap;
use std::time::Duration;

use brood_protocol::api::Isolation;
use brood_protocol::hosts::NetworkSetting;
use serde::{Deserialize, Serialize};

use super::Row;
use super::spec::{McpSelectionRow, ToolRuleRow};
use crate::library::trust::TrustBasis;
use crate::resources::Selection;
use crate::roles::{Role, ServerTool};

pub type TrustRow = BTreeMap<String, BasisRow>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BasisRow {
    Digest(String),
    Role(Box<RoleRow>),
    Config(String),
    Broken,
}

impl Row for BasisRow {
    type Value = TrustBasis;

    fn of(basis: &TrustBasis) -> Self {
        match basis {
            TrustBasis::Digest(digest) => Self::Digest(digest.clone()),
            TrustBasis::Role(role) => Self::Role(Row::of(role)),
            TrustBasis::Config(text) => Self::Config(text.clone()),
            TrustBasis::Broken | TrustBasis::Removed => Self::Broken,
        }
    }

    fn into_value(self) -> TrustBasis {
        match self {
            Self::Digest(digest) => TrustBasis::Digest(digest),
            Self::Role(role) => TrustBasis::Role(role.into_value()),
            Self::Config(text) => TrustBasis::Config(text),
            Self::Broken => TrustBasis::Broken,
        }
    }
}

row! {
    /// The fields of a role that carry authority.
    struct RoleRow for Role, version 1 {
        name: String,
        disabled: bool,
        model: Option<String>,
        allow_parent_model_override: bool,
        tools: Option<Vec<String>>,
        extension_tools: Vec<String>,
        host_tools: Vec<String>,
        disallowed_tools: Vec<String>,
        tool_rules: Vec<ToolRuleRow>,
        read_only: bool,
        network: Option<NetworkSetting>,
        skills: SelectionRow,
        extensions: SelectionRow,
        #[serde(default)]
        excluded_extensions: Vec<String>,
        code_mode: bool,
        load_mcp: bool,
        mcp_servers: Vec<McpSelectionRow>,
        unscoped_servers: Vec<String>,
        server_tools: Vec<ServerToolRow>,
        max_depth: Option<u8>,
        max_turns: Option<u32>,
        timeout: Option<Duration>,
        isolation: IsolationRow,
        restart: u8,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        runner: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cluster: Option<String>,
    }
    unstored { dialect, description, prompt, prompt_mode, problems, hosted, thinking, discard_writes }

    struct ServerToolRow for ServerTool {
        server: String,
        tool: Option<String>,
    }
}

row_enum! {
    enum IsolationRow for Isolation, "camelCase" { None, Worktree }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SelectionRow {
    None,
    All,
    Named(Vec<String>),
}

impl Row for SelectionRow {
    type Value = Selection;

    fn of(selection: &Selection) -> Self {
        match selection {
            Selection::None => Self::None,
            Selection::All => Self::All,
            Selection::Named(names) => Self::Named(names.clone()),
        }
    }

    fn into_value(self) -> Selection {
        match self {
            Self::None => Selection::None,
            Self::All => Selection::All,
            Self::Named(names) => Selection::Named(names),
        }
    }
}
