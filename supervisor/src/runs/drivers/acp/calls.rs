//! An agent's tool call, in the names of brood's own tools.

use std::path::Path;

use brood_protocol::{ToolCall, ToolOutput};
use serde_json::{Map, Value, json};

use super::wire::ToolUpdate;
use crate::runs::tools::LOOKING_TOOLS;
use crate::runs::tools::runner::Use;

/// What agents put before the name of a tool that brood serves.
const SERVED_PREFIXES: [&str; 3] = ["mcp__brood__", "mcp_brood_", "brood_"];

/// The rest of a longer output is left out of the transcript.
const MAX_OUTPUT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct AgentCall {
    known: ToolUpdate,
    /// Codex sends a command's output in pieces, and in no other way.
    streamed: String,
    /// Until then its content may be only a description of it.
    has_reported_output: bool,
    /// Its name, once it is in the transcript.
    pub stored_as: Option<String>,
    pub was_asked: bool,
}

impl AgentCall {
    pub fn id(&self) -> &str {
        &self.known.tool_call_id
    }

    pub fn update(&mut self, new: ToolUpdate) {
        let piece = new.meta["terminal_output_delta"]["data"].as_str();
        self.streamed.extend(piece.filter(|_| self.streamed.len() < MAX_OUTPUT_BYTES));
        self.has_reported_output |= self.has_begun() && new.content.is_some();
        let old = std::mem::take(&mut self.known);
        self.known = ToolUpdate {
            // OpenCode's first title is the tool's name.
            name: new
                .name
                .or(old.name)
                .or_else(|| new.title.clone().filter(|it| !it.contains(' '))),
            title: new.title.or(old.title),
            kind: new.kind.or(old.kind),
            status: new.status.or(old.status),
            content: new.content.or(old.content),
            locations: new.locations.filter(|it| !it.is_empty()).or(old.locations),
            raw_input: new.raw_input.filter(|it| *it != json!({})).or(old.raw_input),
            raw_output: new.raw_output.or(old.raw_output),
            ..new
        };
    }

    /// Until then its arguments may be incomplete.
    pub fn has_begun(&self) -> bool {
        self.known.status.as_deref().is_some_and(|status| status != "pending")
    }

    pub fn only_looks(&self) -> bool {
        LOOKING_TOOLS.contains(&self.tool())
    }

    /// Whether it would change how the agent decides its own permissions.
    pub fn switches_mode(&self) -> bool {
        self.known.kind.as_deref() == Some("switch_mode")
    }

    /// The tool of brood's own that it calls, over MCP.
    pub fn served_tool(&self) -> Option<&str> {
        match (self.known.kind.as_deref(), &self.known.raw_input) {
            (Some("execute"), Some(given))
                if given["server"] == "brood" && given.get("command").is_none() =>
            {
                given["tool"].as_str()
            }
            (None | Some("other"), _) => {
                SERVED_PREFIXES.iter().find_map(|it| self.own_name()?.strip_prefix(it))
            }
            _ => None,
        }
    }

    /// Gemini CLI gives a tool's name only as the start of a call's id.
    fn own_name(&self) -> Option<&str> {
        // The rest begins with that name again, which may itself have two underscores.
        let id = self.id();
        let is_repeated = |at: &usize| id[at + 2..].starts_with(&id[..*at]);
        let ends = || id.match_indices("__").map(|it| it.0);
        self.known
            .name
            .as_deref()
            .or_else(|| ends().find(is_repeated).or(ends().next()).map(|end| &id[..end]))
    }

    fn tool(&self) -> &str {
        if let Some(served) = self.served_tool() {
            return served;
        }
        let (name, ToolUpdate { title, kind, .. }) = (self.own_name(), &self.known);
        let is_named = |words: &[&str]| {
            name.is_some_and(|name| words.iter().any(|it| name.to_lowercase().starts_with(it)))
        };
        match kind.as_deref().unwrap_or_default() {
            "execute" => "bash",
            "edit" if is_named(&["write"]) => "write",
            "edit" | "delete" | "move" => "edit",
            "read" | "search" if is_named(&["exec"]) => "bash",
            "read" | "search" if is_named(&["list", "ls"]) => "ls",
            "read" => "read",
            "search" if is_named(&["glob", "find"]) => "find",
            "search" => "grep",
            "fetch" => "web_fetch",
            _ => name.or(title.as_deref()).unwrap_or("tool"),
        }
    }

    /// The files that it names.
    fn paths(&self) -> Vec<&Path> {
        let located = self.known.locations.iter().flatten().map(|it| &*it.path);
        let changed = self.known.content.iter().flatten().filter_map(|it| it["path"].as_str());
        located.chain(changed.map(Path::new)).collect()
    }

    pub fn as_use(&self) -> Use {
        Use { call: self.as_call(), paths: self.paths().into_iter().map(Into::into).collect() }
    }

    /// With `command` or `path`, as brood's own tool would have been called.
    pub fn as_call(&self) -> ToolCall {
        let given = self.known.raw_input.as_ref();
        let wrapped = given.filter(|it| it["server"] == "brood" && self.served_tool().is_some());
        let given = wrapped.map(|it| &it["arguments"]).or(given).and_then(Value::as_object);
        let mut arguments: Map<_, _> = given.cloned().unwrap_or_default();
        let (name, title) = (self.tool().to_owned(), self.known.title.clone().unwrap_or_default());
        if name == "bash" {
            if !arguments.get("command").is_some_and(Value::is_string) {
                arguments.insert("command".into(), title.into());
            }
        } else if let Some(path) = self.paths().first() {
            arguments.entry("path").or_insert(path.to_string_lossy().into());
            let changes = self.known.content.iter().flatten().filter(|it| it["type"] == "diff");
            let changes = Vec::from_iter(changes.cloned());
            if arguments.len() == 1 && !changes.is_empty() {
                arguments.insert("changes".into(), changes.into());
            }
        } else if arguments.is_empty() && !title.ends_with(&name) {
            arguments.insert("title".into(), title.into());
        }
        ToolCall { id: self.id().into(), name, arguments: Value::from(arguments).to_string() }
    }

    /// What a running command has printed so far, if the agent reports that.
    pub fn printed(&self) -> Option<String> {
        let mut text = match self.streamed.is_empty() && self.has_reported_output {
            true => self.shown(),
            false => self.streamed.clone(),
        };
        text.truncate(text.floor_char_boundary(MAX_OUTPUT_BYTES));
        Some(text).filter(|it| !it.is_empty() && self.tool() == "bash")
    }

    fn shown(&self) -> String {
        let parts = self.known.content.iter().flatten();
        Vec::from_iter(parts.filter_map(|it| it["content"]["text"].as_str())).join("\n")
    }

    /// `None` until it has ended.
    pub fn output(&self) -> Option<ToolOutput> {
        let ToolUpdate { status, raw_output, .. } = &self.known;
        let is_error = match status.as_deref()? {
            "completed" => raw_output
                .as_ref()
                .and_then(|it| it["metadata"]["exit"].as_i64())
                .is_some_and(|it| it != 0),
            "failed" => true,
            _ => return None,
        };
        let mut text = match (raw_output, self.shown()) {
            (Some(Value::String(raw)), _) => raw.clone(),
            (_, shown) if !shown.is_empty() => shown,
            (Some(raw), _) if self.streamed.is_empty() => raw.to_string(),
            _ => self.streamed.clone(),
        };
        text.truncate(text.floor_char_boundary(MAX_OUTPUT_BYTES));
        Some(ToolOutput { is_error, ..ToolOutput::text(text) })
    }
}
