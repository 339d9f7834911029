//! `charters.charter`, which holds a run's spec, and `sessions.terms`.

use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::RunId;
use brood_protocol::hosts::{HostPattern, NetworkSetting};
use brood_protocol::snapshot::{
    Borrowed, Confinement, Extension, GitDirectories, Hosts, McpSelection, Network, Scope, Skill,
    Snapshot, ToolPolicy, ToolPolicyMode,
};
use serde_json::{Map, Value};

use super::run::ThinkingRow;
use crate::policy::runners::RunnerSpec;
use crate::policy::{RunSpec, SessionOptions, WorkflowSpec};
use crate::roles::{Permission, ToolRule};

row! {
    #[serde(rename_all = "camelCase")]
    struct SessionOptionsRow for SessionOptions, version 1 {
        model: Option<String>,
        thinking: Option<ThinkingRow>,
        read_only: bool,
        detached: bool,
    }

    #[serde(rename_all = "camelCase")]
    struct SpecRow for RunSpec, version 1 {
        snapshot: SnapshotRow,
        #[serde(default)]
        shared_prompt_bytes: Option<usize>,
        levels_below: u8,
        has_worktree: bool,
        max_turns: Option<u32>,
        timeout: Option<Duration>,
        restart: u8,
        network: Option<NetworkSetting>,
        tool_rules: Vec<ToolRuleRow>,
        host_tools: Vec<String>,
        metadata: Option<Map<String, Value>>,
        output_schema: Option<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        workflow: Option<Box<WorkflowRow>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        runner: Option<RunnerRow>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cluster: Option<String>,
    } unstored { is_follow_up }

    #[serde(rename_all = "camelCase")]
    struct RunnerRow for RunnerSpec {
        name: String,
        uses_login: bool,
        hosts: Vec<HostPattern>,
        asks: Vec<String>,
    }

    #[serde(rename_all = "camelCase")]
    struct WorkflowRow for WorkflowSpec {
        identity: String,
        file: String,
        source: String,
        args: Option<Value>,
        is_batch: bool,
        role: Option<String>,
        #[serde(default)]
        runner: Option<String>,
        thinking: Option<ThinkingRow>,
        max_running: Option<u32>,
        budget: Option<u64>,
        reuses: Vec<RunId>,
    }

    #[serde(rename_all = "camelCase")]
    struct SnapshotRow for Snapshot {
        version: u8,
        system_prompt: String,
        is_prompt_exact: bool,
        skills: Vec<SkillRow>,
        extensions: Vec<ExtensionRow>,
        builtin_tools: Vec<String>,
        tool_policy: ToolPolicyRow,
        disallowed_tools: Vec<String>,
        code_mode: bool,
        load_mcp: bool,
        mcp_servers: Vec<McpSelectionRow>,
        confinement: ConfinementRow,
    }

    struct SkillRow for Skill {
        name: String,
        description: String,
        path: PathBuf,
    }

    struct ExtensionRow for Extension {
        name: String,
        path: PathBuf,
        source: String,
    }

    struct ToolPolicyRow for ToolPolicy {
        mode: ToolPolicyModeRow,
        selectors: Vec<String>,
        deny: Vec<String>,
    }

    struct McpSelectionRow for McpSelection {
        scope: ScopeRow,
        name: String,
        tools: Option<Vec<String>>,
    }

    #[serde(rename_all = "camelCase")]
    struct ConfinementRow for Confinement {
        unsandboxed: bool,
        read_only: bool,
        #[serde(default)]
        discards_writes: bool,
        network: NetworkRow,
        #[serde(default)]
        hosts: HostsRow,
        cwd: PathBuf,
        workspace: PathBuf,
        git: Option<GitDirectoriesRow>,
        scratch: PathBuf,
        cache: PathBuf,
        attachments: Vec<PathBuf>,
        read: Vec<PathBuf>,
        write: Vec<PathBuf>,
        hidden: Vec<PathBuf>,
        unsearched: Vec<String>,
        #[serde(default)]
        unreadable: Vec<String>,
        #[serde(default)]
        unwritable: Vec<String>,
        protected: Vec<PathBuf>,
        sockets: Vec<PathBuf>,
        #[serde(default)]
        borrowed: Vec<BorrowedRow>,
    } unstored { home }

    #[derive(Default)]
    #[serde(rename_all = "camelCase")]
    struct HostsRow for Hosts {
        own: Vec<HostPattern>,
        limits: Vec<Vec<HostPattern>>,
        added: Vec<HostPattern>,
        may_grow: bool,
    }

    struct BorrowedRow for Borrowed {
        source: PathBuf,
        target: PathBuf,
    }

    struct GitDirectoriesRow for GitDirectories {
        own: PathBuf,
        common: PathBuf,
    }

    struct ToolRuleRow for ToolRule {
        tool: String,
        deny: Vec<String>,
        ask: Vec<String>,
        allow: Vec<String>,
        otherwise: PermissionRow,
    }
}

row_enum! {
    enum ToolPolicyModeRow for ToolPolicyMode, "camelCase" { ImplicitAll, Selectors, None }
    enum ScopeRow for Scope, "camelCase" { Global, Project, Session }
    enum NetworkRow for Network, "camelCase" { Forbidden, Off, On }
    enum PermissionRow for Permission, "snake_case" { Allow, Ask, Deny }
}
