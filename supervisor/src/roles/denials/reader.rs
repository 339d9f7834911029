//! Reads the deny rules of one file, in each tool's spelling.

use std::path::Path;

use brood_protocol::api::Skipped;
use serde_json::Value;

use super::Denials;
use crate::resources::other_tools::DenialForm;
use crate::roles::values::Parsed;
use crate::roles::{BUILTIN_TOOLS, Dialect, Permission, Role, ToolRule, permissions};

const WRITING: &[&str] = &["write", "edit"];
/// A file that may not be read may not be searched or replaced either.
const READING: &[&str] = &["read", "grep", "write", "edit"];

/// Tools that brood lacks, so that no run can do what a rule about one forbids.
#[rustfmt::skip]
const ABSENT_TOOLS: &[&str] = &[
    "codesearch", "doom_loop", "lsp", "notebookedit", "notebookread", "powershell", "question",
    "slashcommand", "todoread", "todowrite", "websearch",
];

pub struct Reader<'a> {
    pub denials: &'a mut Denials,
    pub file: &'a Path,
    /// The project's folder that the file is for. `None` if it is the user's.
    pub folder: Option<&'a Path>,
    /// The way to that folder from the project's root.
    pub below: Option<&'a Path>,
}

impl Reader<'_> {
    pub fn read(&mut self, key: &str, form: DenialForm, value: &Value) {
        let entries = match value {
            Value::Array(entries) if form != DenialForm::Actions => entries,
            other => std::slice::from_ref(other),
        };
        for entry in entries {
            let read = match (form, entry.as_str().map(str::trim)) {
                (DenialForm::Actions, _) => self.actions(entry),
                (DenialForm::ServerMatches, None) => self.server_match(entry),
                (DenialForm::ServerSwitches, _) => self.server_switches(entry),
                (_, None) => Err("expected a list of texts".into()),
                (_, Some("")) => Ok(()),
                (_, Some(text)) => self.entry(form, text).map_err(|why| format!("`{text}`: {why}")),
            };
            if let Err(why) = read {
                let key = key.replace('/', ".");
                let reason = if key.is_empty() { why } else { format!("`{key}`: {why}") };
                self.denials.not_understood.push(Skipped { path: self.file.into(), reason });
            }
        }
    }

    fn entry(&mut self, form: DenialForm, text: &str) -> Parsed {
        match form {
            DenialForm::Calls | DenialForm::CallPrefixes | DenialForm::Actions => {
                return self.call(text, form == DenialForm::CallPrefixes);
            }
            DenialForm::Asks => return self.ask(|denying| denying.call(text, false)),
            DenialForm::UnreadablePaths => self.deny_path("read", text),
            DenialForm::UnwritablePaths => self.deny_path("write", text),
            DenialForm::ServerNames | DenialForm::ServerMatches | DenialForm::ServerSwitches => {
                self.deny_server(text)
            }
            DenialForm::IgnoreFile if text.starts_with('#') => {}
            // The first is an exception, and the others make sense only with exceptions.
            DenialForm::IgnoreFile
                if text.starts_with('!') || text.chars().all(|it| "*/".contains(it)) =>
            {
                self.pass_over(format!("`{text}`: brood makes no exceptions to a denial"));
            }
            // Such a file lists build output too, so the shell keeps it, as it does in those tools.
            DenialForm::IgnoreFile => {
                let pattern = self.rooted(text);
                READING.iter().for_each(|tool| self.deny(tool, &pattern));
            }
        }
        Ok(())
    }

    /// Has a person approve whatever `deny` would forbid.
    fn ask(&mut self, deny: impl FnOnce(&mut Reader<'_>) -> Parsed) -> Parsed {
        let mut denied = Denials::default();
        deny(&mut Reader { denials: &mut denied, ..*self })?;
        for ToolRule { tool, deny: ask, .. } in denied.tool_rules {
            self.denials.tool_rules.push(ToolRule { tool, ask, ..ToolRule::default() });
        }
        for tool in &denied.disallowed_tools {
            let tool = tool.trim_end_matches("__*").to_owned();
            if tool.contains('*') {
                return Err("name one tool or one server".into());
            }
            let otherwise = Permission::Ask;
            self.denials.tool_rules.push(ToolRule { tool, otherwise, ..ToolRule::default() });
        }
        Ok(())
    }

    fn server_match(&mut self, entry: &Value) -> Parsed {
        let words = entry["serverCommand"].as_array();
        let command = words.map(|it| Vec::from_iter(it.iter().filter_map(Value::as_str)).join(" "));
        let address = entry["serverUrl"].as_str().map(String::from).or(command);
        match (entry["serverName"].as_str(), address) {
            (Some(name), _) => self.deny_server(name),
            (None, Some(address)) => self.denials.server_addresses.push(address),
            (None, None) => {
                return Err("expected `serverName`, `serverUrl` or `serverCommand`".into());
            }
        }
        Ok(())
    }

    fn server_switches(&mut self, value: &Value) -> Parsed {
        for (name, state) in value.as_object().ok_or("expected a table of servers")? {
            if state["enabled"] == false {
                self.deny_server(name);
            }
        }
        Ok(())
    }

    fn deny_server(&mut self, name: &str) {
        self.disallow(format!("mcp__{}", name.replace(':', "_")));
    }

    /// `SERVER_TOOL`, in which any `_` may be the one between the two.
    fn deny_server_tool(&mut self, name: &str) {
        self.disallow(format!("mcp__{}", name.replace('_', "_*")));
    }

    /// `Tool` or `Tool(pattern)`.
    fn call(&mut self, text: &str, is_prefix: bool) -> Parsed {
        let (name, pattern) = match text.split_once('(') {
            Some((name, rest)) => {
                (name.trim(), rest.strip_suffix(')').ok_or("it has no closing `)`")?.trim())
            }
            None => (text, "*"),
        };
        let tools = Dialect::Claude.tools(name.strip_suffix("Tool").unwrap_or(name));
        match (tools, pattern) {
            (None, _) if name.eq_ignore_ascii_case("mcp") => {
                self.disallow(format!("mcp__{}", pattern.replacen(':', "__", 1)));
            }
            (None, "*") if name == "Skill" => return Err("a role's `skills` chooses skills".into()),
            (None, "*") => {
                self.disallow(name.into());
                if is_prefix {
                    self.disallow(format!("mcp__*__{name}"));
                    // Gemini CLI's `mcp_SERVER_TOOL`, and its older `SERVER__TOOL`.
                    let rest = name.strip_prefix("mcp_").or(name.contains("__").then_some(name));
                    rest.into_iter().for_each(|it| self.deny_server_tool(it));
                }
            }
            (None, _) if ABSENT_TOOLS.contains(&name.to_lowercase().as_str()) => {}
            (None, _) => return Err("brood knows no such condition".into()),
            (Some(tools), "*" | "") => {
                let tools = if tools == ["edit"] { WRITING } else { tools };
                tools.iter().for_each(|&tool| self.disallow(tool.into()));
            }
            (Some(tools), _) => {
                tools.iter().for_each(|tool| self.deny_call(tool, pattern, is_prefix))
            }
        }
        Ok(())
    }

    fn deny_call(&mut self, tool: &str, pattern: &str, is_prefix: bool) {
        match tool {
            "read" | "write" | "edit" => self.deny_path(tool, pattern),
            "grep" | "find" | "ls" => self.deny(tool, &self.rooted(pattern)),
            "agent" => self.deny(tool, pattern),
            "bash" => match pattern.strip_suffix(":*") {
                Some(start) => self.deny(tool, &format!("{start} *")),
                None if is_prefix && !pattern.ends_with('*') => {
                    self.deny(tool, &format!("{pattern} *"))
                }
                None => self.deny(tool, pattern),
            },
            _ => {
                self.disallow(tool.into());
                self.pass_over(format!("`{pattern}`: brood cannot check this, so `{tool}` is off"));
            }
        }
    }

    /// OpenCode's `permission` and `tools`.
    fn actions(&mut self, value: &Value) -> Parsed {
        let mut value = value.clone();
        for action in value.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
            if let Some(is_on) = action.as_bool() {
                *action = if is_on { "allow" } else { "deny" }.into();
            }
        }
        let mut role = Role::default();
        permissions::restrict(&mut role, &value)?;
        for tool in
            BUILTIN_TOOLS.into_iter().filter(|tool| role.builtin_tools().all(|it| it != *tool))
        {
            self.disallow(tool.into());
        }
        if role.tool_rules.iter().any(|it| it.otherwise == Permission::Ask) {
            self.pass_over("use `[approvals]` to be asked about every call of a tool".into());
        }
        for rule in role.tool_rules {
            self.ask(|denying| {
                rule.ask.iter().for_each(|pattern| denying.deny_call(&rule.tool, pattern, false));
                Ok(())
            })?;
            rule.deny.iter().for_each(|pattern| self.deny_call(&rule.tool, pattern, false));
            if rule.otherwise == Permission::Deny {
                self.denials.tool_rules.push(ToolRule { deny: Vec::new(), ..rule });
            }
        }
        let mut unknown = Vec::new();
        for (name, action) in value.as_object().into_iter().flatten() {
            let denies = action == "deny"
                || action.as_object().is_some_and(|it| it.values().any(|it| it == "deny"));
            if !denies
                || Dialect::OpenCode.tools(name).is_some()
                || ABSENT_TOOLS.contains(&name.as_str())
            {
                continue;
            }
            match name.as_str() {
                // A run reaches no other directory unless brood's own config says so.
                "external_directory" => {}
                "patch" => WRITING.iter().for_each(|&tool| self.disallow(tool.into())),
                // There, an MCP tool's name is `SERVER_TOOL`.
                _ if name.contains(['_', '*']) => self.deny_server_tool(name),
                _ => unknown.push(name.as_str()),
            }
        }
        if unknown.is_empty() {
            Ok(())
        } else {
            Err(format!("brood has no counterpart to {}", unknown.join(", ")))
        }
    }

    fn deny_path(&mut self, tool: &str, pattern: &str) {
        let pattern = self.rooted(pattern);
        let is_reading = tool == "read";
        if is_reading { READING } else { WRITING }
            .iter()
            .for_each(|tool| self.deny(tool, &pattern));
        let closed =
            if is_reading { &mut self.denials.unreadable } else { &mut self.denials.unwritable };
        if !closed.contains(&pattern) {
            closed.push(pattern);
        }
    }

    /// In a project's file, `/docs` and `./docs/**` are not about `src/docs`. Such a pattern begins with `//`.
    fn rooted(&self, pattern: &str) -> String {
        let Some(mut folder) = self.folder.filter(|_| !pattern.starts_with("//")) else {
            return pattern.into();
        };
        let mut rest = pattern;
        while let Some(after) = rest.strip_prefix("../") {
            (folder, rest) = (folder.parent().unwrap_or(folder), after);
        }
        let from_root = pattern.strip_prefix("./").filter(|it| it.contains('/'));
        let (start, rest) = match from_root.or_else(|| pattern.strip_prefix('/')) {
            Some(rest) => (self.below.unwrap_or(Path::new("")), rest),
            None if rest != pattern => (folder, rest),
            None => return pattern.into(),
        };
        let start = globset::escape(&start.to_string_lossy());
        format!("//{}", format!("{start}/{rest}").trim_start_matches('/'))
    }

    fn deny(&mut self, tool: &str, pattern: &str) {
        let rules = &mut self.denials.tool_rules;
        match rules.iter_mut().find(|it| it.tool == tool && it.otherwise == Permission::Allow) {
            Some(rule) if rule.deny.iter().any(|it| it == pattern) => {}
            Some(rule) => rule.deny.push(pattern.into()),
            None => rules.push(ToolRule {
                tool: tool.into(),
                deny: vec![pattern.into()],
                ..ToolRule::default()
            }),
        }
    }

    fn disallow(&mut self, tool: String) {
        self.denials.disallowed_tools.push(tool);
    }

    fn pass_over(&mut self, reason: String) {
        self.denials.passed_over.push(Skipped { path: self.file.into(), reason });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(form: DenialForm, value: &Value) -> Denials {
        let mut denials = Denials::default();
        let (file, folder) = (Path::new("f"), Some(Path::new("/p")));
        Reader { denials: &mut denials, file, folder, below: None }.read("k", form, value);
        denials
    }

    fn denied<'a>(denials: &'a Denials, tool: &str) -> &'a [String] {
        &denials.tool_rules.iter().find(|it| it.tool == tool).unwrap().deny
    }

    #[test]
    fn each_tools_spelling_gives_the_same_rule() {
        for (form, value) in [
            (DenialForm::Calls, json!(["Bash(git push:*)", "Read(*.pem)", "Edit"])),
            (DenialForm::CallPrefixes, json!(["Shell(git push)", "Read(*.pem)", "Edit"])),
            (
                DenialForm::CallPrefixes,
                json!(["run_shell_command(git push)", "read_file(*.pem)", "replace"]),
            ),
            (
                DenialForm::Actions,
                json!({"bash": {"*": "ask", "git push *": "deny"}, "read": {"*.pem": "deny"}, "edit": false}),
            ),
        ] {
            let denials = read(form, &value);
            assert_eq!(denied(&denials, "bash"), ["git push *"], "{value}");
            assert_eq!(denied(&denials, "grep"), ["*.pem"], "{value}");
            assert_eq!(denials.unreadable, ["*.pem"], "{value}");
            assert_eq!(denials.disallowed_tools, ["write", "edit"], "{value}");
            assert!(denials.tool_rules.iter().all(|it| it.otherwise == Permission::Allow));
            assert!(denials.not_understood.is_empty(), "{value}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(18),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_rule_binds_or_is_reported(
            rule in r"(Read|Edit|Bash|Agent|Glob|Skill|Mcp|mcp__a|Odd)(\([a-b*/.:, (]{0,6}\)?)?",
        ) {
            let denials = read(DenialForm::Calls, &json!([rule]));
            prop_assert!((denials.count() > 0) == denials.not_understood.is_empty());
        }
    }
}
