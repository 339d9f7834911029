//! The four agents that brood knows how to set up.
//!
//! Each is made to ask before every tool, and to do without its own sandbox, subagents, web search
//! and telemetry. It loads no settings of the project's, whose instructions are in the role's prompt.

use std::path::Path;

use serde_json::{Value, json};

use super::GatewayAccess;
use crate::config::Api;

pub struct BuiltIn {
    pub name: &'static str,
    pub command: &'static [&'static str],
    /// On npm.
    pub package: &'static str,
    pub apis: &'static [Api],
    /// The same, in words.
    pub speaks: &'static str,
    /// The session mode in which no model decides a permission.
    pub mode: Option<&'static str>,
    /// It keeps its conversation when a turn is cancelled, so a steer need not wait for the turn's end.
    pub survives_cancel: bool,
    pub login_files: &'static [&'static str],
    pub hosts: &'static [&'static str],
    pub configure: fn(&Situation) -> Settings,
}

pub struct Situation<'a> {
    /// For its model. Without one, the agent uses its login.
    pub gateway: Option<&'a GatewayAccess>,
    /// For brood's tools, which it has either way.
    pub server: &'a GatewayAccess,
    pub cwd: &'a Path,
}

#[derive(Default)]
pub struct Settings {
    pub env: Vec<(&'static str, String)>,
    /// Variables that name the run's scratch directory.
    pub scratch_variables: &'static [&'static str],
    /// Each with its path from the agent's home.
    pub files: Vec<(&'static str, String)>,
    /// `_meta` of its session.
    pub session: Value,
    /// Why it can be given none of brood's tools here.
    pub toolless: Option<&'static str>,
}

pub const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "claude",
        command: &["claude-agent-acp"],
        package: "@agentclientprotocol/claude-agent-acp",
        apis: &[Api::Anthropic],
        speaks: "Anthropic's API",
        mode: Some("default"),
        survives_cancel: true,
        login_files: &[".claude/.credentials.json"],
        hosts: &["api.anthropic.com", "console.anthropic.com", "claude.ai", "platform.claude.com"],
        configure: claude,
    },
    BuiltIn {
        name: "codex",
        command: &["codex-acp"],
        package: "@agentclientprotocol/codex-acp",
        apis: &[Api::OpenaiResponses],
        speaks: "OpenAI's Responses API",
        mode: Some("agent-full-access"),
        survives_cancel: true,
        login_files: &[".codex/auth.json"],
        hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
        configure: codex,
    },
    BuiltIn {
        name: "gemini",
        command: &["gemini", "--acp"],
        package: "@google/gemini-cli",
        apis: &[Api::Gemini],
        speaks: "Gemini's API",
        mode: Some("default"),
        survives_cancel: false,
        login_files: &[".gemini/oauth_creds.json", ".gemini/google_accounts.json"],
        hosts: &["cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com"],
        configure: gemini,
    },
    BuiltIn {
        name: "opencode",
        command: &["opencode", "acp"],
        package: "opencode-ai",
        apis: &[Api::Anthropic, Api::Gemini, Api::OpenaiChat, Api::OpenaiResponses],
        speaks: "Anthropic's, Gemini's and OpenAI's APIs",
        mode: None,
        survives_cancel: true,
        login_files: &[".local/share/opencode/auth.json"],
        hosts: &["opencode.ai", "*.opencode.ai"],
        configure: opencode,
    },
];

/// A call to one of brood's tools may be a whole delegation.
const TOOL_TIMEOUT_MS: u32 = 24 * 3600 * 1000;

fn on(names: &[&'static str]) -> Vec<(&'static str, String)> {
    names.iter().map(|&name| (name, "1".into())).collect()
}

fn claude(Situation { gateway, .. }: &Situation) -> Settings {
    let mut env = on(&[
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    ]);
    env.push(("MCP_TOOL_TIMEOUT", TOOL_TIMEOUT_MS.to_string()));
    if let Some(GatewayAccess { origin, key, model, .. }) = gateway {
        env.push(("ANTHROPIC_BASE_URL", origin.clone()));
        env.push(("ANTHROPIC_API_KEY", key.clone()));
        env.push(("ANTHROPIC_MODEL", model.clone()));
    }
    let tools = ["Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "WebFetch", "Write"];
    let options = json!({
        "tools": tools,
        "settings": {"permissions": {"ask": tools}, "skipWebFetchPreflight": true},
        "settingSources": [],
        "strictMcpConfig": true,
        "allowDangerouslySkipPermissions": false,
    });
    let session = json!({"claudeCode": {"options": options}});
    Settings { env, scratch_variables: &["CLAUDE_CODE_TMPDIR"], session, ..Settings::default() }
}

fn codex(Situation { gateway, server, cwd }: &Situation) -> Settings {
    let mut config: toml::Table = include_str!("codex.toml").parse().expect("it is valid");
    let mut set = |key: &str, value: Value| {
        config.extend(toml::Value::try_from(value).map(|it| (key.into(), it)))
    };
    // Its adapter would otherwise trust the project, and so load its settings and hooks.
    let folders =
        cwd.ancestors().map(|it| (it.to_string_lossy(), json!({"trust_level": "untrusted"})));
    set("projects", folders.collect());
    if let Some(gateway) = gateway {
        let provider =
            json!({"name": "brood", "base_url": gateway.url(), "env_key": "BROOD_GATEWAY_KEY"});
        set("model", gateway.model.clone().into());
        set("model_provider", "brood".into());
        set("model_providers", json!({ "brood": provider }));
    }
    if let Some(entry) = config["mcp_servers"]["brood"].as_table_mut() {
        entry.insert("url".into(), server.tools_url().into());
    }
    let env = vec![
        ("BROOD_GATEWAY_KEY", server.key.clone()),
        ("CODEX_CONFIG", json!({"bypass_hook_trust": true}).to_string()),
        ("NO_BROWSER", "1".into()),
    ];
    Settings { env, files: vec![(".codex/config.toml", config.to_string())], ..Settings::default() }
}

fn gemini(Situation { gateway, cwd, .. }: &Situation) -> Settings {
    // Only in a folder that it trusts does it use MCP servers, and there it loads any settings.
    let has_settings = cwd.join(".gemini/settings.json").symlink_metadata().is_ok();
    let toolless = has_settings
        .then_some("could use an MCP server only by trusting the project's .gemini/settings.json");
    let mut env = vec![("GEMINI_CLI_TRUST_WORKSPACE", (!has_settings).to_string())];
    if let Some(GatewayAccess { origin, key, model, .. }) = gateway {
        env.push(("GOOGLE_GEMINI_BASE_URL", origin.clone()));
        env.push(("GEMINI_API_KEY", key.clone()));
        env.push(("GEMINI_MODEL", model.clone()));
    }
    let sign_in = if gateway.is_some() { "gemini-api-key" } else { "oauth-personal" };
    let settings = json!({
        "advanced": {"autoConfigureMemory": false, "ignoreLocalEnv": true},
        "context": {"fileName": "NO_SUCH_FILE.md"},
        "experimental": {"enableAgents": false},
        "general": {"enableAutoUpdate": false, "plan": {"enabled": false}},
        "hooksConfig": {"enabled": false},
        "mcp": {"allowed": ["brood"]},
        "privacy": {"usageStatisticsEnabled": false},
        "security": {"auth": {"selectedType": sign_in}, "disableYoloMode": true, "toolSandboxing": false},
        "skills": {"enabled": false},
        "tools": {"sandbox": false, "discoveryCommand": ""},
    });
    let files = vec![
        (".gemini/settings.json", settings.to_string()),
        (".gemini/policies/brood.toml", include_str!("gemini.toml").into()),
    ];
    Settings { env, files, toolless, ..Settings::default() }
}

fn opencode(Situation { gateway, .. }: &Situation) -> Settings {
    let mut env = on(&[
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_CLAUDE_CODE",
        "OPENCODE_DISABLE_EXTERNAL_SKILLS",
        "OPENCODE_DISABLE_LSP_DOWNLOAD",
        "OPENCODE_DISABLE_MODELS_FETCH",
        "OPENCODE_DISABLE_PROJECT_CONFIG",
    ]);
    let mut config = json!({
        "agent": {"title": {"disable": true}},
        "experimental": {"continue_loop_on_deny": true, "mcp_timeout": TOOL_TIMEOUT_MS},
        "permission": {"*": "ask", "question": "deny", "skill": "deny", "task": "deny", "websearch": "deny"},
        "share": "disabled",
        "snapshot": false,
    });
    if let Some(gateway @ GatewayAccess { key, model, api, .. }) = gateway {
        let package = match api {
            Some(Api::Anthropic) => "@ai-sdk/anthropic",
            Some(Api::Gemini) => "@ai-sdk/google",
            Some(Api::OpenaiResponses) => "@ai-sdk/openai",
            Some(Api::OpenaiChat | Api::Scripted) | None => "@ai-sdk/openai-compatible",
        };
        let mut facts = gateway.limits.map_or(
            json!({}),
            |(context, output)| json!({"limit": {"context": context, "output": output}}),
        );
        if gateway.accepts_images {
            facts["modalities"] = json!({"input": ["text", "image"], "output": ["text"]});
        }
        let options = json!({"baseURL": gateway.url(), "apiKey": key});
        config["provider"] =
            json!({"brood": {"npm": package, "options": options, "models": {model: facts}}});
        config["enabled_providers"] = json!(["brood"]);
        config["model"] = format!("brood/{model}").into();
        env.extend(on(&["OPENCODE_DISABLE_DEFAULT_PLUGINS"]));
    }
    env.push(("OPENCODE_CONFIG_CONTENT", config.to_string()));
    // It would otherwise ask npm for a package that only plugins need.
    Settings { env, files: vec![(".npmrc", "offline=true\n".into())], ..Settings::default() }
}
