//! Where other tools keep their files, and what each file holds. Role folders are in `roles/dialect.rs`.

use self::At::{Home, HomeForProject, Project, Variable};
use self::Holds::{
    Denials, InstructionSetting, Instructions, Plugins, Roles, Rules, Servers, Skills, Unused,
    Workflows,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum At {
    Project,
    /// A name that begins with `$` starts at the path in that variable.
    Home,
    /// No file: the variable of this name holds the settings themselves.
    Variable,
    /// A file in the home directory that has a table for each project under `projects`.
    HomeForProject,
}

/// A text names the key in a settings file, with `/` between its levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// The first file beside this one that has one of the given names is read in its place.
    Instructions(&'static [&'static str]),
    InstructionSetting(&'static str, InstructionForm),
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
pub enum InstructionForm {
    Text,
    /// More names of instruction files, for each folder of a project and that of the user's settings.
    Names,
    /// Names of which the first that exists is read, in a folder that has no `AGENTS.md`.
    FallbackNames,
    /// Patterns of this tool's own instruction files that are not to be read.
    Excludes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DenialForm {
    /// A list such as `["Read(.env)", "Bash(curl:*)"]`.
    Calls,
    /// The same, where a command stands for all that begin with it.
    CallPrefixes,
    /// A list like `Calls`, of calls that a person must approve.
    Asks,
    /// A map from a tool to an action or to `false`, or to a map from a pattern to an action.
    Actions,
    UnreadablePaths,
    UnwritablePaths,
    ServerNames,
    /// A list of tables, each with a `serverName`, a `serverUrl` or a `serverCommand`.
    ServerMatches,
    /// A map from a server's name to a table with `enabled`.
    ServerSwitches,
    /// The whole file is a list of paths, as in a `.gitignore`.
    IgnoreFile,
}

pub struct OtherTool {
    pub name: &'static str,
    /// Whether a value that begins with `!` in its MCP entries is a command.
    pub runs_values: bool,
    /// Whether a project's whole MCP entry is laid over the user's of that name, key by key.
    pub merges_servers: bool,
    pub files: &'static [Files],
}

/// Each of these names, in each of these places, holds all of these things.
type Files = (&'static [At], &'static [&'static str], &'static [Holds]);

const PLAIN: OtherTool =
    OtherTool { name: "", runs_values: false, merges_servers: false, files: &[] };

/// Any directory of a project may have one.
pub const CLAUDE_WORKFLOWS: &str = ".claude/workflows";

const BOTH: &[At] = &[Project, Home];
const PROJECT: &[At] = &[Project];
const HOME: &[At] = &[Home];

const OVERRIDE: &[&str] = &["AGENTS.override.md"];
const CLAUDE_RULES: RuleFolder =
    RuleFolder { suffix: ".md", paths_key: "paths", applies_by_default: true };
const CURSOR_RULES: RuleFolder =
    RuleFolder { suffix: ".mdc", paths_key: "globs", applies_by_default: false };
const COPILOT_RULES: RuleFolder =
    RuleFolder { suffix: ".instructions.md", paths_key: "applyTo", applies_by_default: false };

const HOOKS: &str = "brood runs no hooks, so they neither watch nor stop a run's calls";
const POLICY: &str = "brood cannot read these rules, so they do not bind runs";
const ALLOWLIST: &str =
    "only deny and ask rules bind runs; a role's `tools` and `mcp_servers` choose";
const VARIABLES: &str = "set the variables that MCP entries need where brood is started";
const HOSTS: &str = "list the hosts that runs may reach, with `network`";
const LISTED: &str = "brood does not read the files that it lists; import them from AGENTS.md";

const CLAUDE_SETTINGS: &[Holds] = &[
    Plugins("enabledPlugins"),
    InstructionSetting("claudeMdExcludes", InstructionForm::Excludes),
    Denials("permissions/deny", DenialForm::Calls),
    Denials("sandbox/filesystem/denyRead", DenialForm::UnreadablePaths),
    Denials("sandbox/filesystem/denyWrite", DenialForm::UnwritablePaths),
    Denials("disabledMcpjsonServers", DenialForm::ServerNames),
    Denials("deniedMcpServers", DenialForm::ServerMatches),
    Unused("allowedMcpServers", ALLOWLIST),
    Denials("permissions/ask", DenialForm::Asks),
    Unused("hooks", HOOKS),
    Unused("env", VARIABLES),
    Unused("sandbox/network/deniedDomains", HOSTS),
];

const CODEX_SETTINGS: &[Holds] = &[
    Servers("mcp_servers"),
    Roles("agents"),
    InstructionSetting("developer_instructions", InstructionForm::Text),
    InstructionSetting("project_doc_fallback_filenames", InstructionForm::FallbackNames),
    Unused("permissions", POLICY),
];

const OPENCODE_SETTINGS: &[Holds] = &[
    Servers("mcp"),
    Roles("agent"),
    Denials("permission", DenialForm::Actions),
    Denials("tools", DenialForm::Actions),
    Unused("instructions", LISTED),
];

const GEMINI_SETTINGS: &[Holds] = &[
    Servers("mcpServers"),
    InstructionSetting("context/fileName", InstructionForm::Names),
    InstructionSetting("contextFileName", InstructionForm::Names),
    Denials("tools/exclude", DenialForm::CallPrefixes),
    Denials("excludeTools", DenialForm::CallPrefixes),
    Denials("mcp/excluded", DenialForm::ServerNames),
    Unused("tools/core", ALLOWLIST),
    Unused("mcp/allowed", ALLOWLIST),
    Unused("hooks", HOOKS),
];

/// Of two MCP servers with one name in one scope, the first here is in force.
#[rustfmt::skip]
pub const OTHER_TOOLS: &[OtherTool] = &[
    OtherTool { name: "any agent", runs_values: true, files: &[
        (PROJECT, &["AGENTS.md"], &[Instructions(OVERRIDE)]),
        (BOTH, &[".agents/skills"], &[Skills]),
        (PROJECT, &[".mcp.json"], &[Servers("")]),
    ], ..PLAIN },
    OtherTool { name: "pi", runs_values: true, files: &[
        (HOME, &[".pi/agent/AGENTS.md"], &[Instructions(OVERRIDE)]),
        (HOME, &[".pi/agent/CLAUDE.md"], &[Instructions(&["AGENTS.override.md", "AGENTS.md"])]),
        (HOME, &[".pi/agent/APPEND_SYSTEM.md"], &[Instructions(&[])]),
        (PROJECT, &[".pi/APPEND_SYSTEM.md"], &[Instructions(&[])]),
        (BOTH, &[".pi/skills", ".pi/agent/skills"], &[Skills]),
        (PROJECT, &[".pi/mcp.json"], &[Servers("")]),
        (HOME, &[".pi/agent/mcp.json"], &[Servers("")]),
    ], ..PLAIN },
    OtherTool { name: "Claude Code", files: &[
        (PROJECT, &["CLAUDE.md"], &[Instructions(&[])]),
        (BOTH, &[".claude/CLAUDE.md"], &[Instructions(&[])]),
        (BOTH, &[".claude/rules"], &[Rules(CLAUDE_RULES)]),
        (PROJECT, &["CLAUDE.local.md"], &[Instructions(&[])]),
        (BOTH, &[".claude/skills"], &[Skills]),
        (BOTH, &[CLAUDE_WORKFLOWS], &[Workflows]),
        (&[Home, HomeForProject], &[".claude.json"], &[Servers("mcpServers")]),
        (&[HomeForProject], &[".claude.json"], &[Denials("disabledMcpServers", DenialForm::ServerNames)]),
        (BOTH, &[".claude/settings.json"], CLAUDE_SETTINGS),
        (PROJECT, &[".claude/settings.local.json"], CLAUDE_SETTINGS),
    ], ..PLAIN },
    OtherTool { name: "Codex", merges_servers: true, files: &[
        (HOME, &[".codex/AGENTS.md"], &[Instructions(OVERRIDE)]),
        (BOTH, &[".codex/skills"], &[Skills]),
        (BOTH, &[".codex/config.toml"], CODEX_SETTINGS),
        (BOTH, &[".codex/rules"], &[Unused("", POLICY)]),
    ], ..PLAIN },
    OtherTool { name: "OpenCode", merges_servers: true, files: &[
        (HOME, &[".config/opencode/AGENTS.md", "$OPENCODE_CONFIG_DIR/AGENTS.md"], &[Instructions(&[])]),
        (BOTH, &[".opencode/skill", ".opencode/skills"], &[Skills]),
        (HOME, &[".config/opencode/skill", ".config/opencode/skills"], &[Skills]),
        (HOME, &["$OPENCODE_CONFIG_DIR/skill", "$OPENCODE_CONFIG_DIR/skills"], &[Skills]),
        (&[Variable], &["$OPENCODE_PERMISSION"], &[Denials("", DenialForm::Actions)]),
        (&[Variable], &["$OPENCODE_CONFIG_CONTENT"], OPENCODE_SETTINGS),
        (HOME, &["$OPENCODE_CONFIG_DIR/opencode.jsonc", "$OPENCODE_CONFIG_DIR/opencode.json"], OPENCODE_SETTINGS),
        (BOTH, &[".opencode/opencode.jsonc", ".opencode/opencode.json"], OPENCODE_SETTINGS),
        (PROJECT, &["opencode.jsonc", "opencode.json"], OPENCODE_SETTINGS),
        (HOME, &["$OPENCODE_CONFIG"], OPENCODE_SETTINGS),
        (HOME, &[".config/opencode/opencode.jsonc", ".config/opencode/opencode.json"], OPENCODE_SETTINGS),
        (HOME, &[".config/opencode/config.json"], OPENCODE_SETTINGS),
    ], ..PLAIN },
    OtherTool { name: "Cursor", files: &[
        (PROJECT, &[".cursorrules"], &[Instructions(&[])]),
        (PROJECT, &[".cursor/rules"], &[Rules(CURSOR_RULES)]),
        (BOTH, &[".cursor/skills"], &[Skills]),
        (BOTH, &[".cursor/mcp.json"], &[Servers("")]),
        (PROJECT, &[".cursor/cli.json"], &[Denials("permissions/deny", DenialForm::CallPrefixes)]),
        (HOME, &[".cursor/cli-config.json", "$CURSOR_CONFIG_DIR/cli-config.json"], &[Denials("permissions/deny", DenialForm::CallPrefixes)]),
        (PROJECT, &[".cursorignore"], &[Denials("", DenialForm::IgnoreFile)]),
        (BOTH, &[".cursor/hooks.json"], &[Unused("", HOOKS)]),
    ], ..PLAIN },
    OtherTool { name: "Gemini CLI", files: &[
        (PROJECT, &["GEMINI.md"], &[Instructions(&[])]),
        (HOME, &[".gemini/GEMINI.md"], &[Instructions(&[])]),
        (BOTH, &[".gemini/skills"], &[Skills]),
        (BOTH, &[".gemini/settings.json"], GEMINI_SETTINGS),
        (HOME, &[".gemini/mcp-server-enablement.json"], &[Denials("", DenialForm::ServerSwitches)]),
        (PROJECT, &[".geminiignore"], &[Denials("", DenialForm::IgnoreFile)]),
        (BOTH, &[".gemini/policies"], &[Unused("", POLICY)]),
        (HOME, &[".gemini/extensions"], &[Unused("", "brood does not read Gemini CLI's extensions")]),
    ], ..PLAIN },
    OtherTool { name: "Copilot", files: &[
        (PROJECT, &[".github/copilot-instructions.md"], &[Instructions(&[])]),
        (HOME, &[".copilot/copilot-instructions.md"], &[Instructions(&[])]),
        (PROJECT, &[".github/instructions"], &[Rules(COPILOT_RULES)]),
        (HOME, &[".copilot/instructions"], &[Rules(COPILOT_RULES)]),
        (PROJECT, &[".github/skills"], &[Skills]),
        (HOME, &[".copilot/skills"], &[Skills]),
        (PROJECT, &[".github/mcp.json"], &[Servers("")]),
        (HOME, &[".copilot/mcp-config.json"], &[Servers("")]),
        (PROJECT, &[".github/hooks"], &[Unused("", HOOKS)]),
    ], ..PLAIN },
    OtherTool { name: "VS Code", files: &[
        (PROJECT, &[".vscode/mcp.json"], &[Servers("")]),
        (HOME, &[".config/Code/User/mcp.json"], &[Servers("")]),
    ], ..PLAIN },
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
        tool.files.iter().flat_map(move |&(places, names, all)| {
            let files = places.iter().flat_map(move |&at| names.iter().map(move |&it| (at, it)));
            files.flat_map(move |(at, name)| {
                all.iter().map(move |&holds| Row { tool, at, name, holds })
            })
        })
    })
}
