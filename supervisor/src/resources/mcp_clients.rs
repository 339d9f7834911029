//! The agents to which `brood init` can add brood, and the entry that each needs.

use serde_json::{Map, Value, json};

/// The entry's name, which the agent's model sees in the names of brood's tools.
pub const ENTRY: &str = "brood";

/// For an agent that waits this long. Its model then spends no turns on waiting again.
const LONG_WAIT: [&str; 2] = ["--max-wait", "10m"];
const LONG_TIMEOUT_SECONDS: u32 = 660;

pub struct McpClient {
    /// Its command.
    pub name: &'static str,
    pub title: &'static str,
    /// In the home directory. The first that exists is used, and else the last.
    pub files: &'static [&'static str],
    /// The key of its servers.
    pub servers: &'static str,
    /// The key of `entry` that names variables, if the agent withholds others.
    pub variables: Option<&'static str>,
    pub entry: fn(&Launch) -> Value,
}

/// What an entry must say to start brood as it was started now.
pub struct Launch {
    pub program: String,
    /// The variables that are set and that brood reads.
    pub variables: Vec<String>,
    /// Those of them that hold a key, or are named as if they did.
    pub keys: Vec<String>,
}

const SERVE: [&str; 2] = ["mcp", "serve"];

pub const MCP_CLIENTS: &[McpClient] = &[
    McpClient {
        name: "claude",
        title: "Claude Code",
        files: &[".claude.json"],
        servers: "mcpServers",
        variables: None,
        entry: |it| json!({"type": "stdio", "command": it.program, "args": ([SERVE, LONG_WAIT].concat())}),
    },
    McpClient {
        name: "codex",
        title: "Codex",
        files: &[".codex/config.toml"],
        servers: "mcp_servers",
        variables: Some("env_vars"),
        entry: |it| {
            json!({
                "command": it.program,
                "args": ([SERVE, LONG_WAIT].concat()),
                "env_vars": it.variables,
                "tool_timeout_sec": LONG_TIMEOUT_SECONDS,
                "supports_parallel_tool_calls": true,
            })
        },
    },
    McpClient {
        name: "opencode",
        title: "OpenCode",
        files: &[".config/opencode/opencode.jsonc", ".config/opencode/opencode.json"],
        servers: "mcp",
        variables: None,
        entry: |it| json!({"type": "local", "command": [it.program, SERVE[0], SERVE[1]]}),
    },
    McpClient {
        name: "pi",
        title: "pi",
        files: &[".pi/agent/mcp.json"],
        servers: "mcpServers",
        variables: None,
        // pi starts its timeout again at each sign of progress.
        entry: |it| json!({"command": it.program, "args": ([SERVE, LONG_WAIT].concat()), "exposure": "direct"}),
    },
    McpClient {
        name: "cursor",
        title: "Cursor",
        files: &[".cursor/mcp.json"],
        servers: "mcpServers",
        variables: None,
        entry: |it| json!({"command": it.program, "args": ([SERVE, ["--cwd", "${workspaceFolder}"]].concat())}),
    },
    McpClient {
        name: "gemini",
        title: "Gemini CLI",
        files: &[".gemini/settings.json"],
        servers: "mcpServers",
        variables: Some("env"),
        entry: |it| {
            // It withholds a key from a server unless the entry names it.
            let keys = it.keys.iter().map(|name| (name.clone(), format!("${name}").into()));
            json!({"command": it.program, "args": SERVE, "env": Map::from_iter(keys)})
        },
    },
];
