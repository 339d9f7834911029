//! Whether a call is allowed, refused, or a person's to decide. Nothing here waits or asks.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;

use brood_child_host::common::{PathPatterns, Reach};
use brood_protocol::ToolCall;
use brood_protocol::snapshot::Confinement;
use serde_json::Value;

use super::command_line;
use crate::config::{Approval, Approvals};
use crate::roles::{Permission, ToolRule, fits, matches};

const PATH_TOOLS: [&str; 6] = ["read", "write", "edit", "grep", "find", "ls"];

/// Keeps a very long line cheap to judge.
const MAX_TAILS: usize = 256;

/// A tool, by the names that `[approvals]` and a role's rules know it by.
#[derive(Debug, Clone, Copy)]
pub struct Tool<'a> {
    /// `bash`, `mcp__SERVER__TOOL`, `ext:NAME/TOOL` or `host:TOOL`.
    pub identity: &'a str,
    /// `mcp__SERVER` or `ext:NAME`, which stands for all tools of that server or extension.
    pub group: Option<&'a str>,
}

impl<'a> Tool<'a> {
    /// A tool that belongs to no group.
    pub const fn named(identity: &'a str) -> Self {
        Self { identity, group: None }
    }
}

/// What patterns are matched against. `None` means that it cannot be told.
pub type Subjects = Option<Vec<Subject>>;

#[derive(Debug, Clone)]
pub enum Subject {
    /// A command, a path, a role or a tool's own name.
    Exact(String),
    /// A shell line with an expansion or a redirection, so that its words are not all it does.
    Line(String),
}

pub fn exact(subject: impl Into<String>) -> Subjects {
    Some(vec![Subject::Exact(subject.into())])
}

fn commands(line: &str) -> Subjects {
    Some(match command_line::commands(line) {
        Some(commands) => commands.into_iter().map(Subject::Exact).collect(),
        None => vec![Subject::Line(line.into())],
    })
}

/// For a built-in tool: each command of its line, or its real path from the workspace.
pub fn subjects(confinement: &Confinement, call: &ToolCall) -> Subjects {
    let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    if call.name == "bash" {
        return commands(arguments["command"].as_str()?);
    }
    let real =
        Reach(confinement).resolve(arguments["path"].as_str().unwrap_or(".").as_ref()).ok()?;
    let path = real.strip_prefix(&confinement.workspace).unwrap_or(&real).to_str()?;
    exact(if path.is_empty() { "." } else { path })
}

/// Whether the tool is hidden and refused.
pub fn is_off(approvals: &Approvals, tool: Tool<'_>) -> bool {
    modes(approvals, tool).any(|mode| *mode == Approval::Off)
}

/// The strictest of what the config and the role say. Most calls never need their `subjects`.
pub fn judge(
    approvals: &Approvals,
    rules: &[ToolRule],
    tool: Tool<'_>,
    subjects: impl FnOnce() -> Subjects,
) -> Permission {
    let subjects = LazyCell::new(subjects);
    let by_config = modes(approvals, tool).map(|mode| match mode {
        Approval::Off => Permission::Deny,
        Approval::Ask => Permission::Ask,
        Approval::Allow => Permission::Allow,
        Approval::Allowlist(patterns) => {
            let is_listed = |subject: &Subject| matches!(subject, Subject::Exact(it) if allows(tool.identity, patterns, it));
            let is_listed = subjects.as_ref().is_some_and(|all| all.iter().all(is_listed));
            if is_listed { Permission::Allow } else { Permission::Ask }
        }
    });
    let is_about = |rule: &&ToolRule| [Some(tool.identity), tool.group].contains(&Some(&rule.tool));
    let by_role = rules.iter().filter(is_about).map(|rule| match &*subjects {
        Some(all) => all.iter().map(|subject| apply(rule, subject)).max().unwrap_or(rule.otherwise),
        None => rule.otherwise.max(Permission::Ask),
    });
    by_config.chain(by_role).max().unwrap_or(Permission::Allow)
}

/// Why a call is denied, in words for the model.
pub fn refusal(rules: &[ToolRule], Tool { identity, .. }: Tool<'_>) -> String {
    let rules = || rules.iter().filter(|rule| rule.tool == identity);
    let only: Vec<_> = rules()
        .filter(|rule| rule.otherwise == Permission::Deny)
        .flat_map(|rule| &rule.allow)
        .collect();
    let never: Vec<_> = rules().flat_map(|rule| &rule.deny).collect();
    match (only.is_empty(), never.is_empty()) {
        (true, true) => format!("`{identity}` is turned off in `[approvals]`."),
        (true, false) => {
            format!("Your role, or the user's settings, never allows `{identity}` for {never:?}.")
        }
        (false, true) => format!("Your role allows `{identity}` only for {only:?}."),
        (false, false) => {
            format!("Your role allows `{identity}` only for {only:?}, and never for {never:?}.")
        }
    }
}

fn modes<'a>(approvals: &'a Approvals, tool: Tool<'a>) -> impl Iterator<Item = &'a Approval> {
    [Some(tool.identity), tool.group]
        .into_iter()
        .flatten()
        .filter_map(|name| approvals.tools.get(name))
}

fn apply(rule: &ToolRule, subject: &Subject) -> Permission {
    let subject = match subject {
        Subject::Exact(subject) => subject,
        Subject::Line(line) => {
            let patterns = rule.deny.iter().chain(&rule.ask);
            let is_suspect = command_line::may_run(line, patterns.map(String::as_str));
            return if is_suspect { rule.otherwise.max(Permission::Ask) } else { rule.otherwise };
        }
    };
    if restricts(&rule.tool, &rule.deny, subject) {
        Permission::Deny
    } else if restricts(&rule.tool, &rule.ask, subject) {
        Permission::Ask
    } else if allows(&rule.tool, &rule.allow, subject) {
        Permission::Allow
    } else {
        rule.otherwise
    }
}

/// A restriction on `rm *` also holds for `/bin/rm x`, `env rm x` and `then rm x`.
fn restricts(tool: &str, patterns: &[String], subject: &str) -> bool {
    if PATH_TOOLS.contains(&tool) {
        return PathPatterns::widely(patterns).cover(subject.as_ref());
    }
    let tails = || {
        subject
            .match_indices(['/', ' '])
            .map(|(at, _)| &subject[at + 1..])
            .take(MAX_TAILS)
            .chain([subject])
    };
    spellings(patterns).any(|pattern| tails().any(|tail| matches(pattern, tail)))
}

/// Letter case counts here, since `git branch -D` is not `git branch -d`.
fn allows(tool: &str, patterns: &[String], subject: &str) -> bool {
    if PATH_TOOLS.contains(&tool) {
        // A pattern with no root speaks of the workspace alone.
        let is_inside = !subject.starts_with('/');
        let patterns: Vec<_> =
            patterns.iter().filter(|it| is_inside || it.starts_with('/')).cloned().collect();
        return PathPatterns::exactly(&patterns).cover(subject.as_ref());
    }
    spellings(patterns).any(|pattern| fits(pattern, subject))
}

/// `git status *` covers a bare `git status` too.
fn spellings(patterns: &[String]) -> impl Iterator<Item = &str> {
    patterns.iter().flat_map(|it| [Some(it.as_str()), it.strip_suffix(" *")]).flatten()
}

/// A pattern of paths as subjects are given: from `project` if it is inside, and with `~` filled in.
pub fn anchored_path(pattern: &str, project: &Path, home: Option<&Path>) -> String {
    let path = match (pattern.strip_prefix("~/"), home) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => pattern.into(),
    };
    let inside = path.strip_prefix(project).map(|inside| Path::new(".").join(inside));
    inside.unwrap_or(path).to_string_lossy().into_owned()
}

/// A rule with each of its paths [anchored](anchored_path).
pub fn anchored(rule: &ToolRule, project: &Path, home: Option<&Path>) -> ToolRule {
    let mut rule = rule.clone();
    if PATH_TOOLS.contains(&rule.tool.as_str()) {
        [&mut rule.deny, &mut rule.ask, &mut rule.allow]
            .into_iter()
            .flatten()
            .for_each(|it| *it = anchored_path(it, project, home));
    }
    rule
}

/// The part of a run's rules that binds its descendants: what they deny by name.
pub fn inherited(rules: &[ToolRule]) -> impl Iterator<Item = ToolRule> {
    let denials = rules.iter().filter(|rule| !rule.deny.is_empty());
    denials.map(|rule| ToolRule {
        tool: rule.tool.clone(),
        deny: rule.deny.clone(),
        ..ToolRule::default()
    })
}

/// What `read` may not show freely, `grep` may not either.
pub fn unsearched(rules: &[ToolRule]) -> Vec<String> {
    let on_reading = rules.iter().filter(|rule| matches!(rule.tool.as_str(), "read" | "grep"));
    let patterns: BTreeSet<_> =
        on_reading.flat_map(|rule| rule.deny.iter().chain(&rule.ask)).collect();
    patterns.into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASH: Tool<'_> = Tool::named("bash");

    #[test]
    fn an_allowlist_must_cover_every_command_in_its_own_case() {
        let approvals =
            toml::from_str("bash = { allowlist = ['git status *', 'git branch -d *', 'head'] }")
                .unwrap();
        let judged = |line| judge(&approvals, &[], BASH, || commands(line));
        for line in ["git status", "git status -s | head", "git branch -d x"] {
            assert_eq!(judged(line), Permission::Allow, "{line}");
        }
        for line in [
            "git status; rm x",
            "git status $(rm x)",
            "git statusx",
            "git branch -D x",
            "X=1 git status",
        ] {
            assert_eq!(judged(line), Permission::Ask, "{line}");
        }
    }

    #[test]
    fn the_strictest_of_tool_server_and_role_wins() {
        let approvals =
            toml::from_str("mcp__hub = 'ask'\nmcp__hub__list = 'allow'\nbash = 'allow'").unwrap();
        let list = Tool { identity: "mcp__hub__list", group: Some("mcp__hub") };
        assert_eq!(judge(&approvals, &[], list, || None), Permission::Ask);

        let rules =
            [ToolRule { tool: "bash".into(), deny: vec!["rm *".into()], ..ToolRule::default() }];
        let judged = |line| judge(&approvals, &rules, BASH, || commands(line));
        assert_eq!(
            ["ls", "for f in 1; do env 'rm' x; done", "$(echo rm) x"].map(judged),
            [Permission::Allow, Permission::Deny, Permission::Ask]
        );
        assert_eq!(judged("echo $HOME > file"), Permission::Allow);
    }
}
