//! The tools whose role files brood reads, where they keep them, and their names for things.

use std::path::Path;

use crate::base::files::same_word;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    Cursor,
    Copilot,
    Gemini,
    OpenCode,
    Codex,
    Claude,
    Pi,
    #[default]
    Brood,
}

use Dialect::{Brood, Claude, Codex, Copilot, Cursor, Gemini, OpenCode, Pi};

/// Under a project's root, weakest first. brood's own `roles/` beats them all.
pub const PROJECT_FOLDERS: &[(Dialect, &str)] = &[
    (Cursor, ".cursor/agents"),
    (Copilot, ".github/agents"),
    (Gemini, ".gemini/agents"),
    (OpenCode, ".opencode/agent"),
    (OpenCode, ".opencode/agents"),
    (Codex, ".codex/agents"),
    (Claude, ".claude/agents"),
    (Pi, ".agents/agents"),
    (Pi, ".pi/agents"),
];

/// Under the home directory, likewise.
pub const HOME_FOLDERS: &[(Dialect, &str)] = &[
    (Cursor, ".cursor/agents"),
    (Copilot, ".copilot/agents"),
    (Gemini, ".gemini/agents"),
    (OpenCode, ".config/opencode/agent"),
    (OpenCode, ".config/opencode/agents"),
    (OpenCode, ".opencode/agent"),
    (OpenCode, ".opencode/agents"),
    (OpenCode, "$OPENCODE_CONFIG_DIR/agent"),
    (OpenCode, "$OPENCODE_CONFIG_DIR/agents"),
    (Codex, ".codex/agents"),
    (Claude, ".claude/agents"),
    (Pi, ".pi/agent/agents"),
];

/// A dialect's name for a tool, and brood's. Any file may use any of them, since people copy
/// files between tools, but its own dialect's meaning comes first.
const TOOLS: &[(Dialect, &str, &[&str])] = &[
    (Claude, "Read", &["read"]),
    (Claude, "Write", &["write"]),
    (Claude, "Edit", &["edit"]),
    (Claude, "MultiEdit", &["edit"]),
    (Claude, "Grep", &["grep"]),
    (Claude, "Glob", &["find"]),
    (Claude, "LS", &["ls"]),
    (Claude, "Bash", &["bash"]),
    (Claude, "WebFetch", &["web_fetch"]),
    (Claude, "Agent", &["agent"]),
    (Claude, "Task", &["agent"]),
    (Pi, "find", &["find"]),
    (Pi, "subagent", &["agent"]),
    (OpenCode, "glob", &["find"]),
    (OpenCode, "list", &["ls"]),
    (OpenCode, "webfetch", &["web_fetch"]),
    (OpenCode, "task", &["agent"]),
    (Gemini, "read_file", &["read"]),
    (Gemini, "read_many_files", &["read"]),
    (Gemini, "write_file", &["write"]),
    (Gemini, "replace", &["edit"]),
    (Gemini, "grep_search", &["grep"]),
    (Gemini, "search_file_content", &["grep"]),
    (Gemini, "glob", &["find"]),
    (Gemini, "list_directory", &["ls"]),
    (Gemini, "run_shell_command", &["bash"]),
    (Gemini, "web_fetch", &["web_fetch"]),
    (Copilot, "web", &["web_fetch"]),
    (Copilot, "fetch", &["web_fetch"]),
    (Copilot, "execute", &["bash"]),
    (Copilot, "shell", &["bash"]),
    (Copilot, "runCommands", &["bash"]),
    (Copilot, "edit", &["write", "edit"]),
    (Copilot, "editFiles", &["write", "edit"]),
    (Copilot, "createFile", &["write"]),
    (Copilot, "read", &["read"]),
    (Copilot, "readFile", &["read"]),
    (Copilot, "view", &["read"]),
    (Copilot, "viewImage", &["read"]),
    (Copilot, "search", &["read", "grep", "find", "ls"]),
    (Copilot, "codebase", &["read", "grep", "find", "ls"]),
    (Copilot, "textSearch", &["grep"]),
    (Copilot, "usages", &["grep"]),
    (Copilot, "fileSearch", &["find"]),
    (Copilot, "findTestFiles", &["find"]),
    (Copilot, "listDirectory", &["ls"]),
    (Copilot, "runInTerminal", &["bash"]),
    (Copilot, "terminalCommand", &["bash"]),
    (Copilot, "custom-agent", &["agent"]),
    (Copilot, "runSubagent", &["agent"]),
];

/// The tools of VS Code's window, and what does their job here. Their names are common words, so
/// they count only in Copilot's files. Those with nothing show output, which `bash` gives at once.
const EDITOR_TOOLS: &[(&[&str], &[&str])] = &[
    (
        &["runTests", "runTask", "runTasks", "createAndRunTask", "runNotebooks", "runCell"],
        &["bash"],
    ),
    (&["runNotebookCell", "powershell", "terminal"], &["bash"]),
    (&["create", "createDirectory", "createJupyterNotebook", "new", "newWorkspace"], &["write"]),
    (&["editNotebook"], &["edit"]),
    (&["changes", "problems", "getNotebookSummary", "readNotebookCellOutput"], &["read"]),
    (&["searchResults"], &["grep"]),
    (&["terminalLastCommand", "terminalSelection", "getTerminalOutput", "getTaskOutput"], &[]),
    (&["awaitTerminal", "killTerminal", "testFailure"], &[]),
];

/// VS Code writes its own tools as `SET/TOOL`, as it does those of an MCP server.
const TOOL_SETS: [&str; 12] = [
    "agent",
    "browser",
    "edit",
    "execute",
    "new",
    "read",
    "runCommands",
    "runNotebooks",
    "runTasks",
    "search",
    "vscode",
    "web",
];

/// The tool that `SET/TOOL` names, or for `SET/*` the set.
pub fn in_tool_set(name: &str) -> Option<&str> {
    let (set, tool) = name.split_once('/')?;
    TOOL_SETS.contains(&set).then_some(if tool == "*" { set } else { tool })
}

impl Dialect {
    /// The dialect of the folder that a role file was found in.
    pub fn of(path: &Path) -> Self {
        let of_folder = |folder: &Path| {
            PROJECT_FOLDERS
                .iter()
                .chain(HOME_FOLDERS)
                .find(|it| folder.ends_with(it.1))
                .map(|it| it.0)
        };
        path.ancestors().find_map(of_folder).unwrap_or(Brood)
    }

    pub fn name(self) -> &'static str {
        match self {
            Cursor => "cursor",
            Copilot => "copilot",
            Gemini => "gemini",
            OpenCode => "opencode",
            Codex => "codex",
            Claude => "claude",
            Pi => "pi",
            Brood => "brood",
        }
    }

    pub fn suffix(self) -> &'static str {
        if self == Codex { ".toml" } else { ".md" }
    }

    /// In the others, `name` is only for display.
    pub fn names_by_key(self) -> bool {
        matches!(self, Cursor | Gemini | Codex | Claude | Pi)
    }

    /// The name that a role has from its file's.
    pub fn stem(self, path: &Path) -> String {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        match stem.rsplit_once('.') {
            Some((name, kind)) if kind.eq_ignore_ascii_case("agent") => name.into(),
            _ => stem.into(),
        }
    }

    /// The built-in tools that `name` stands for.
    pub fn tools(self, name: &str) -> Option<&'static [&'static str]> {
        let name = in_tool_set(name).unwrap_or(name);
        let named = || TOOLS.iter().filter(|(_, theirs, _)| same_word(theirs, name));
        let known = named().find(|(dialect, ..)| *dialect == self).or_else(|| named().next());
        known.map(|it| it.2).or_else(|| {
            let mut all = EDITOR_TOOLS.iter().filter(|_| self == Copilot);
            Some(all.find(|(theirs, _)| theirs.iter().any(|it| same_word(it, name)))?.1)
        })
    }

    /// How this dialect writes the built-in `tool`, so that its own tool still reads an edited file.
    pub fn spell(self, tool: &str) -> &str {
        let own = TOOLS.iter().find(|(dialect, _, ours)| *dialect == self && *ours == [tool]);
        own.map_or(tool, |it| it.1)
    }
}
