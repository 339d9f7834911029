//! The keys of a role, in every dialect's spelling.

use crate::base::files::same_word;
use crate::base::files::toml_patch::camel_case;

/// In the order in which they are applied: a key that narrows another comes after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Name,
    Description,
    Prompt,
    PromptMode,
    Runner,
    Cluster,
    Model,
    AllowParentModelOverride,
    Thinking,
    Tools,
    DisallowedTools,
    Permission,
    Hooks,
    Features,
    ApprovalPolicy,
    ReadOnly,
    DiscardWrites,
    PermissionMode,
    SandboxMode,
    Network,
    WorkspaceSandbox,
    Skills,
    LoadSkills,
    Extensions,
    LoadExtensions,
    ExcludeExtensions,
    CodeMode,
    McpServers,
    LoadMcp,
    MaxDepth,
    MaxTurns,
    Timeout,
    TimeoutMins,
    Isolation,
    Restart,
    Enabled,
    Disable,
    Mode,
}

/// brood's own spelling is first. Letter case, `_` and `-` make no difference.
const SPELLINGS: &[(Key, &[&str])] = &[
    (Key::Name, &["name"]),
    (Key::Description, &["description"]),
    (Key::Prompt, &["prompt", "developer_instructions"]),
    (Key::PromptMode, &["prompt_mode", "system_prompt_mode"]),
    (Key::Runner, &["runner"]),
    (Key::Cluster, &["cluster"]),
    (Key::Model, &["model"]),
    (Key::AllowParentModelOverride, &["allow_parent_model_override"]),
    (Key::Thinking, &["thinking", "effort", "reasoning_effort", "model_reasoning_effort"]),
    (Key::Tools, &["tools", "allowed_tools"]),
    (Key::DisallowedTools, &["disallowed_tools", "exclude_tools"]),
    (Key::Permission, &["permission", "permissions"]),
    (Key::Hooks, &["hooks"]),
    (Key::Features, &["features"]),
    (Key::ApprovalPolicy, &["approval_policy"]),
    (Key::ReadOnly, &["read_only"]),
    (Key::DiscardWrites, &["discard_writes"]),
    (Key::PermissionMode, &["permission_mode"]),
    (Key::SandboxMode, &["sandbox_mode"]),
    (Key::Network, &["network"]),
    (Key::WorkspaceSandbox, &["sandbox_workspace_write"]),
    (Key::Skills, &["skills"]),
    (Key::LoadSkills, &["load_skills"]),
    (Key::Extensions, &["extensions"]),
    (Key::LoadExtensions, &["load_extensions"]),
    (Key::ExcludeExtensions, &["exclude_extensions"]),
    (Key::CodeMode, &["code_mode"]),
    (Key::McpServers, &["mcp_servers"]),
    (Key::LoadMcp, &["load_mcp"]),
    (Key::MaxDepth, &["max_depth", "max_subagent_depth"]),
    (Key::MaxTurns, &["max_turns", "steps", "max_steps"]),
    (Key::Timeout, &["timeout"]),
    (Key::TimeoutMins, &["timeout_mins"]),
    (Key::Isolation, &["isolation"]),
    (Key::Restart, &["restart"]),
    (Key::Enabled, &["enabled", "infer"]),
    (Key::Disable, &["disable", "disabled", "disable_model_invocation"]),
    (Key::Mode, &["mode", "kind"]),
];

/// Losing one of these to a slip of the finger would give a role more than was meant.
const RESTRICTIONS: &[&str] = &[
    "tools",
    "disallowed_tools",
    "read_only",
    "discard_writes",
    "network",
    "permission",
    "permission_mode",
    "sandbox_mode",
    "max_depth",
    "max_turns",
    "timeout",
    "isolation",
    "enabled",
    "model",
];

impl Key {
    pub fn of(written: &str) -> Option<Self> {
        let is_it = |spellings: &[&str]| spellings.iter().any(|it| same_word(it, written));
        SPELLINGS.iter().find(|(_, spellings)| is_it(spellings)).map(|&(key, _)| key)
    }

    /// Its name in the socket API.
    pub fn field(self) -> String {
        camel_case(self.name())
    }

    pub fn name(self) -> &'static str {
        SPELLINGS.iter().find(|(key, _)| *key == self).map_or("", |(_, spellings)| spellings[0])
    }
}

/// The restriction of which the unknown key `written` seems to be a misspelling.
pub fn misspelt(written: &str) -> Option<&'static str> {
    let written = written.to_lowercase().replace(['_', '-', ' '], "");
    RESTRICTIONS.iter().copied().find(|key| {
        let slips = if key.len() > 8 { 2 } else { 1 };
        key.as_bytes().first() == written.as_bytes().first()
            && key.len().abs_diff(written.len()) <= slips + 1
            && strsim::osa_distance(&key.replace('_', ""), &written) <= slips
    })
}

pub fn matters(written: &str) -> bool {
    Key::of(written).is_some() || misspelt(written).is_some()
}
