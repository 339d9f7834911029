//! `tools` and `disallowed_tools`.

use brood_protocol::api::WORKFLOW_TOOL;
use serde_json::Value;

use super::dialect::in_tool_set;
use super::values::{self, Parsed};
use super::{BUILTIN_TOOLS, Dialect, Permission, Role, ServerTool, ToolRule, permissions};

pub const SEPARATORS: &[char] = &[',', ';', ' ', '\t', '\n', '\u{a0}'];

/// How the problem with a name that is no tool begins.
pub const NO_COUNTERPART: &str = "brood has no counterpart to";

/// [`fits`], in any letter case.
pub fn matches(pattern: &str, name: &str) -> bool {
    fits(&pattern.to_lowercase(), &name.to_lowercase())
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(head).and_then(|it| it.strip_suffix(tail));
    let after = |text: &'_ str, part: &str| text.find(part).map(|at| at + part.len());
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(0, |at, part| Some(at + after(&inner[at..], part)?)).is_some()
    })
}

/// In a list of Copilot's, a name may have spaces, as `Microsoft Docs` does.
fn entries(value: &Value, dialect: Dialect) -> Parsed<Vec<String>> {
    let keeps_spaces = dialect == Dialect::Copilot && value.is_array();
    values::names(value, if keeps_spaces { &[','] } else { SEPARATORS })
}

pub fn select(role: &mut Role, value: &Value, dialect: Dialect) -> Parsed {
    (role.extension_tools, role.host_tools, role.server_tools) = Default::default();
    if let Value::Object(switches) = value {
        role.tools = None;
        return permissions::switch(role, switches);
    }
    let (mut free, mut restricted, mut unavailable) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries(value, dialect)? {
        let (name, patterns) = with_patterns(&entry);
        if let Some(tools) = dialect.tools(name) {
            match patterns {
                Some(patterns) => restricted.extend(tools.iter().map(|&it| (it, patterns.clone()))),
                None => free.extend(tools),
            }
        } else if entry.eq_ignore_ascii_case(WORKFLOW_TOOL) {
            free.push(WORKFLOW_TOOL);
        } else if entry == "*" || entry.eq_ignore_ascii_case("all") {
            free.extend(BUILTIN_TOOLS);
        } else if let Some(selector) = after_prefix(&entry, "ext:") {
            role.extension_tools.push(format!("ext:{selector}"));
        } else if let Some(name) = after_prefix(&entry, "host:") {
            role.host_tools.push(name.into());
        } else if let Some(tool) = server_tool(&entry, dialect) {
            role.server_tools.push(tool);
        } else if !entry.eq_ignore_ascii_case("none") {
            unavailable.push(entry);
        }
    }
    let mut listed = Vec::new();
    for tool in BUILTIN_TOOLS.into_iter().chain([WORKFLOW_TOOL]) {
        let patterns = restricted.iter().filter(|it| it.0 == tool).flat_map(|it| it.1.clone());
        let (allow, is_free): (Vec<_>, _) = (patterns.collect(), free.contains(&tool));
        if is_free || !allow.is_empty() {
            listed.push(tool.into());
        }
        if !is_free && !allow.is_empty() {
            let otherwise = Permission::Deny;
            role.tool_rules.push(ToolRule {
                tool: tool.into(),
                allow,
                otherwise,
                ..ToolRule::default()
            });
        }
    }
    role.tools = Some(listed);
    report_unavailable(role, &unavailable);
    Ok(())
}

pub fn report_unavailable(role: &mut Role, names: &[String]) {
    if !names.is_empty() {
        role.problems.push(format!("{NO_COUNTERPART} {}", names.join(", ")));
    }
}

pub fn disallow(role: &mut Role, value: &Value, dialect: Dialect) -> Parsed {
    for entry in entries(value, dialect)? {
        let (name, patterns) = with_patterns(&entry);
        match (dialect.tools(name), patterns, server_tool(&entry, dialect)) {
            (Some(tools), Some(deny), _) => {
                // A file that may not be edited may not be overwritten either.
                let tools = tools.iter().chain(tools.contains(&"edit").then_some(&"write"));
                role.tool_rules.extend(tools.map(|&tool| ToolRule {
                    tool: tool.into(),
                    deny: deny.clone(),
                    ..ToolRule::default()
                }));
            }
            (Some(tools), None, _) => {
                role.disallowed_tools.extend(tools.iter().map(|&it| it.into()))
            }
            (None, _, Some(ServerTool { server, tool })) => {
                role.disallowed_tools
                    .push(format!("mcp__{server}__{}", tool.as_deref().unwrap_or("*")));
            }
            (None, _, None) => {
                let is_near = |tool: &&str| strsim::osa_distance(tool, &name.to_lowercase()) == 1;
                if let Some(meant) = BUILTIN_TOOLS.into_iter().find(is_near)
                    && !name.contains('*')
                {
                    return Err(format!("there is no tool `{name}`; did you mean `{meant}`?"));
                }
                role.disallowed_tools.push(name.into());
            }
        }
    }
    Ok(())
}

/// Splits `Bash(git add:*, ls)` into its name and patterns. `Bash(*)` has none.
fn with_patterns(entry: &str) -> (&str, Option<Vec<String>>) {
    let Some((name, inside)) = entry.split_once('(') else { return (entry, None) };
    let inside = inside.strip_suffix(')').unwrap_or(inside);
    let pattern =
        |it: &str| it.strip_suffix(":*").map_or_else(|| it.into(), |start| format!("{start} *"));
    let mut braces = 0;
    let is_between = |it: char| {
        braces += i32::from(it == '{') - i32::from(it == '}');
        it == ',' && braces == 0
    };
    let patterns = inside.split(is_between).map(str::trim).map(pattern);
    (name, (inside.trim() != "*").then(|| patterns.collect()))
}

/// Reads `mcp__server`, `mcp__server__tool`, Gemini CLI's `mcp_server_tool`, and Copilot's `server/tool`.
fn server_tool(entry: &str, dialect: Dialect) -> Option<ServerTool> {
    let (server, tool) = match after_prefix(entry, "mcp__") {
        Some(rest) => rest.split_once("__").unwrap_or((rest, "*")),
        None if dialect == Dialect::Gemini => after_prefix(entry, "mcp_")?.split_once('_')?,
        None => entry
            .split_once('/')
            .filter(|_| dialect == Dialect::Copilot && in_tool_set(entry).is_none())?,
    };
    let tool = (tool != "*").then(|| tool.into());
    (!server.contains('*')).then(|| ServerTool { server: server.into(), tool })
}

fn after_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len())
        .filter(|it| it.0.eq_ignore_ascii_case(prefix))
        .map(|it| it.1)
}
