//! Where other tools keep their files, and what each file holds. Role folders are in `roles/dialect.rs`.

use self::At::{Home, HomeForProject, Project};
use self::Holds::{
    Denials, Instructions, Plugins, Roles, Rules, Servers, Skills, Unused, Workflows,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum At {
    Project,
    Home,
    /// A file in the home directory that has a table for each project under `projects`.
    HomeForProject,
}

/// A text names the key in a settings file, with `/` between its levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// A file that is beside this one and has the given name is read in its place.
    Instructions(Option<&'static str>),
    Rules(RuleFolder),
    Skills,
    Workflows,
    /// With no key, the file holds nothing else, and any wrapper is optional.
    Servers(&'static str),
    Roles(&'static str),
    Plugins(&'static str),
    Denials(&'static str, DenialForm),
    /// What brood does not act on, and why. With no key it is the whole file or folder.
    Unused(&'static str, &'static str),
}

/// A folder of instruction files, each of which may be for some paths only.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RuleFolder {
    pub suffix: &'static str,
    /// The key in a file's frontmatter that lists its paths.
    pub paths_key: &'static str,
    /// Whether a file that lists no paths applies everywhere.
    pub applies_by_default: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DenialForm {
    /// A list such as `["Read(.env)", "Bash(curl:*)"]`.
    Calls,
    /// The same, where a command stands for all that begin with it.
    CallPrefixes,
    /// A map from a tool to an action or to `false`, or to a map from a pattern to an action.
    Actions,
    UnreadablePaths,
    UnwritablePaths,
    ServerNames,
    /// The whole file is a list of paths, as in a `.gitignore`.
    IgnoreFile,
}

pub struct OtherTool {
    pub name: &'static str,
    /// Whether a value that begins with `!` in its MCP entries is a command.
    pub runs_values: bool,
    pub files: &'static [(&'static [At], &'static str, Holds)],
}

/// Any directory of a project may have one.
pub const CLAUDE_WORKFLOWS: &str = ".claude/workflows";

const BOTH: &[At] = &[Project, Home];
const PROJECT: &[At] = &[Project];
const HOME: &[At] = &[Home];

const OVERRIDE: Option<&str> = Some("AGENTS.override.md");
const CLAUDE_RULES: RuleFolder =
    RuleFolder { suffix: ".md", paths_key: "paths", applies_by_default: true };
const CURSOR_RULES: RuleFolder =
    RuleFolder { suffix: ".mdc", paths_key: "globs", applies_by_default: false };
const COPILOT_RULES: RuleFolder =
    RuleFolder { suffix: ".instructions.md", paths_key: "applyTo", applies_by_default: false };

const HOOKS: &str = "brood runs no hooks, so they neither watch nor stop a run's calls";
const ASKS: &str = "only deny rules bind runs; use `[approvals]` to be asked";
const POLICY: &str = "brood cannot read these rules, so they do not bind runs";
const ALLOWLIST: &str = "only deny rules bind runs; a role's `tools` and `mcp_servers` choose";
const VARIABLES: &str = "set the variables that MCP entries need where brood is started";
const HOSTS: &str = "list the hosts that runs may reach, with `network`";
const LISTED: &str = "brood does not read the files that it lists; import them from AGENTS.md";

/// Of two MCP servers with one name in one scope, the first here is in force.
#[rustfmt::skip]
pub const OTHER_TOOLS: &[OtherTool] = &[
    OtherTool { name: "any agent", runs_values: true, files: &[
        (PROJECT, "AGENTS.md", Instructions(OVERRIDE)),
        (BOTH, ".agents/skills", Skills),
        (PROJECT, ".mcp.json", Servers("")),
    ] },
    OtherTool { name: "pi", runs_values: true, files: &[
        (HOME, ".pi/agent/AGENTS.md", Instructions(None)),
        (BOTH, ".pi/skills", Skills),
        (BOTH, ".pi/agent/skills", Skills),
        (PROJECT, ".pi/mcp.json", Servers("")),
        (HOME, ".pi/agent/mcp.json", Servers("")),
    ] },
    OtherTool { name: "Claude Code", runs_values: false, files: &[
        (PROJECT, "CLAUDE.md", Instructions(None)),
        (BOTH, ".claude/CLAUDE.md", Instructions(None)),
        (BOTH, ".claude/rules", Rules(CLAUDE_RULES)),
        (PROJECT, "CLAUDE.local.md", Instructions(None)),
        (BOTH, ".claude/skills", Skills),
        (BOTH, CLAUDE_WORKFLOWS, Workflows),
        (&[Home, HomeForProject], ".claude.json", Servers("mcpServers")),
        (&[HomeForProject], ".claude.json", Denials("disabledMcpServers", DenialForm::ServerNames)),
        (BOTH, ".claude/settings.json", Plugins("enabledPlugins")),
        (BOTH, ".claude/settings.json", Denials("permissions/deny", DenialForm::Calls)),
        (BOTH, ".claude/settings.json", Denials("sandbox/filesystem/denyRead", DenialForm::UnreadablePaths)),
        (BOTH, ".claude/settings.json", Denials("sandbox/filesystem/denyWrite", DenialForm::UnwritablePaths)),
        (BOTH, ".claude/settings.json", Denials("disabledMcpjsonServers", DenialForm::ServerNames)),
        (BOTH, ".claude/settings.json", Unused("permissions/ask", ASKS)),
        (BOTH, ".claude/settings.json", Unused("hooks", HOOKS)),
        (BOTH, ".claude/settings.json", Unused("env", VARIABLES)),
        (BOTH, ".claude/settings.json", Unused("sandbox/network/deniedDomains", HOSTS)),
        (PROJECT, ".claude/settings.local.json", Plugins("enabledPlugins")),
        (PROJECT, ".claude/settings.local.json", Denials("permissions/deny", DenialForm::Calls)),
        (PROJECT, ".claude/settings.local.json", Denials("sandbox/filesystem/denyRead", DenialForm::UnreadablePaths)),
        (PROJECT, ".claude/settings.local.json", Denials("sandbox/filesystem/denyWrite", DenialForm::UnwritablePaths)),
        (PROJECT, ".claude/settings.local.json", Denials("disabledMcpjsonServers", DenialForm::ServerNames)),
        (PROJECT, ".claude/settings.local.json", Unused("permissions/ask", ASKS)),
        (PROJECT, ".claude/settings.local.json", Unused("hooks", HOOKS)),
        (PROJECT, ".claude/settings.local.json", Unused("env", VARIABLES)),
        (PROJECT, ".claude/settings.local.json", Unused("sandbox/network/deniedDomains", HOSTS)),
    ] },
    OtherTool { name: "Codex", runs_values: false, files: &[
        (HOME, ".codex/AGENTS.md", Instructions(OVERRIDE)),
        (BOTH, ".codex/skills", Skills),
        (BOTH, ".codex/config.toml", Servers("mcp_servers")),
        (BOTH, ".codex/config.toml", Roles("agents")),
        (BOTH, ".codex/config.toml", Unused("permissions", POLICY)),
        (BOTH, ".codex/rules", Unused("", POLICY)),
    ] },
    OtherTool { name: "OpenCode", runs_values: false, files: &[
        (HOME, ".config/opencode/AGENTS.md", Instructions(None)),
        (PROJECT, ".opencode/skill", Skills),
        (PROJECT, ".opencode/skills", Skills),
        (HOME, ".config/opencode/skill", Skills),
        (HOME, ".config/opencode/skills", Skills),
        (PROJECT, "opencode.jsonc", Servers("mcp")),
        (PROJECT, "opencode.jsonc", Roles("agent")),
        (PROJECT, "opencode.jsonc", Denials("permission", DenialForm::Actions)),
        (PROJECT, "opencode.jsonc", Denials("tools", DenialForm::Actions)),
        (PROJECT, "opencode.jsonc", Unused("instructions", LISTED)),
        (PROJECT, "opencode.json", Servers("mcp")),
        (PROJECT, "opencode.json", Roles("agent")),
        (PROJECT, "opencode.json", Denials("permission", DenialForm::Actions)),
        (PROJECT, "opencode.json", Denials("tools", DenialForm::Actions)),
        (PROJECT, "opencode.json", Unused("instructions", LISTED)),
        (HOME, ".config/opencode/opencode.jsonc", Servers("mcp")),
        (HOME, ".config/opencode/opencode.jsonc", Roles("agent")),
        (HOME, ".config/opencode/opencode.jsonc", Denials("permission", DenialForm::Actions)),
        (HOME, ".config/opencode/opencode.jsonc", Denials("tools", DenialForm::Actions)),
        (HOME, ".config/opencode/opencode.jsonc", Unused("instructions", LISTED)),
        (HOME, ".config/opencode/opencode.json", Servers("mcp")),
        (HOME, ".config/opencode/opencode.json", Roles("agent")),
        (HOME, ".config/opencode/opencode.json", Denials("permission", DenialForm::Actions)),
        (HOME, ".config/opencode/opencode.json", Denials("tools", DenialForm::Actions)),
        (HOME, ".config/opencode/opencode.json", Unused("instructions", LISTED)),
    ] },
    OtherTool { name: "Cursor", runs_values: false, files: &[
        (PROJECT, ".cursorrules", Instructions(None)),
        (PROJECT, ".cursor/rules", Rules(CURSOR_RULES)),
        (BOTH, ".cursor/skills", Skills),
        (BOTH, ".cursor/mcp.json", Servers("")),
        (PROJECT, ".cursor/cli.json", Denials("permissions/deny", DenialForm::CallPrefixes)),
        (HOME, ".cursor/cli-config.json", Denials("permissions/deny", DenialForm::CallPrefixes)),
        (PROJECT, ".cursorignore", Denials("", DenialForm::IgnoreFile)),
        (BOTH, ".cursor/hooks.json", Unused("", HOOKS)),
    ] },
    OtherTool { name: "Gemini CLI", runs_values: false, files: &[
        (PROJECT, "GEMINI.md", Instructions(None)),
        (HOME, ".gemini/GEMINI.md", Instructions(None)),
        (BOTH, ".gemini/skills", Skills),
        (BOTH, ".gemini/settings.json", Servers("mcpServers")),
        (BOTH, ".gemini/settings.json", Denials("tools/exclude", DenialForm::CallPrefixes)),
        (BOTH, ".gemini/settings.json", Denials("excludeTools", DenialForm::CallPrefixes)),
        (BOTH, ".gemini/settings.json", Denials("mcp/excluded", DenialForm::ServerNames)),
        (PROJECT, ".geminiignore", Denials("", DenialForm::IgnoreFile)),
        (BOTH, ".gemini/settings.json", Unused("tools/core", ALLOWLIST)),
        (BOTH, ".gemini/settings.json", Unused("mcp/allowed", ALLOWLIST)),
        (BOTH, ".gemini/settings.json", Unused("hooks", HOOKS)),
        (BOTH, ".gemini/policies", Unused("", POLICY)),
        (HOME, ".gemini/extensions", Unused("", "brood does not read Gemini CLI's extensions")),
    ] },
    OtherTool { name: "Copilot", runs_values: false, files: &[
        (PROJECT, ".github/copilot-instructions.md", Instructions(None)),
        (HOME, ".copilot/copilot-instructions.md", Instructions(None)),
        (PROJECT, ".github/instructions", Rules(COPILOT_RULES)),
        (PROJECT, ".github/skills", Skills),
        (HOME, ".copilot/skills", Skills),
        (HOME, ".copilot/mcp-config.json", Servers("")),
        (PROJECT, ".github/hooks", Unused("", HOOKS)),
    ] },
    OtherTool { name: "VS Code", runs_values: false, files: &[
        (PROJECT, ".vscode/mcp.json", Servers("")),
        (HOME, ".config/Code/User/mcp.json", Servers("")),
    ] },
];

/// One row of [`OTHER_TOOLS`], in one place.
#[derive(Clone, Copy)]
pub struct Row {
    pub tool: &'static OtherTool,
    pub at: At,
    pub name: &'static str,
    pub holds: Holds,
}

pub fn rows() -> impl Iterator<Item = Row> {
    OTHER_TOOLS.iter().flat_map(|tool| {
        tool.files.iter().flat_map(move |&(places, name, holds)| {
            places.iter().map(move |&at| Row { tool, at, name, holds })
        })
    })
}
