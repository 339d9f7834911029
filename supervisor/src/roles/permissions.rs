//! Other tools' ways to restrict a role: OpenCode's maps, and Claude Code's hooks.

use serde_json::Value;

use super::tools::{matches, report_unavailable};
use super::values::{self, Parsed};
use super::{BUILTIN_TOOLS, Dialect, Fields, Permission, Role, ToolRule};

/// `tools` as a map of name to true or false, over a default of all.
pub fn switch(role: &mut Role, switches: &Fields) -> Parsed {
    for tool in BUILTIN_TOOLS {
        if let Some(value) = entry_for(tool, switches)
            && !values::flag(value)?
        {
            remove(role, tool);
        }
    }
    let is_unknown = |name: &str| !name.starts_with('*') && Dialect::OpenCode.tools(name).is_none();
    let wanted =
        switches.iter().filter(|(name, on)| is_unknown(name) && values::flag(on) == Ok(true));
    report_unavailable(role, &wanted.map(|(name, _)| name.clone()).collect::<Vec<_>>());
    Ok(())
}

/// `switches`, changed as little as makes `wanted` the tools that it gives.
pub fn switched_to(wanted: &[String], mut switches: Fields) -> Fields {
    let dialect = Dialect::OpenCode;
    let (named, unknown): (Vec<_>, Vec<_>) =
        wanted.iter().partition(|name| dialect.tools(name).is_some());
    // `write` is last, since it follows `edit` unless it has an entry of its own.
    for tool in BUILTIN_TOOLS.into_iter().filter(|&it| it != "write").chain(["write"]) {
        let means_it = |name: &str| dialect.tools(name).is_some_and(|it| it.contains(&tool));
        let is_wanted = named.iter().any(|name| means_it(name));
        if entry_for(tool, &switches).map_or(Ok(true), values::flag) != Ok(is_wanted) {
            let key = switches.keys().find(|name| means_it(name)).cloned();
            switches.insert(key.unwrap_or_else(|| dialect.spell(tool).into()), is_wanted.into());
        }
    }
    switches.extend(unknown.into_iter().map(|name| (name.clone(), true.into())));
    switches
}

/// `permission`: one action for every tool, or for each an action or a map of pattern to action.
pub fn restrict(role: &mut Role, value: &Value) -> Parsed {
    if let Some(map) = value.as_object()
        && ["allow", "ask", "deny"].iter().any(|action| map.contains_key(*action))
    {
        return Err("expected a tool's name before allow, ask or deny".into());
    }
    for tool in BUILTIN_TOOLS {
        let entry = value.as_object().map_or(Some(value), |map| entry_for(tool, map));
        let Some(entry) = entry else { continue };
        // There, `edit` governs every change to a file, whatever `write` says.
        let edit = value.as_object().and_then(|map| entry_for("edit", map));
        let entry = edit
            .filter(|_| tool == "write" && permission(entry) == Ok(Permission::Allow))
            .unwrap_or(entry);
        let mut rule = ToolRule { tool: tool.into(), ..ToolRule::default() };
        match entry.as_object() {
            None => rule.otherwise = permission(entry)?,
            Some(patterns) => {
                // What no pattern covers is asked about, unless the patterns only take away.
                if patterns.values().any(|it| permission(it) == Ok(Permission::Allow)) {
                    rule.otherwise = Permission::Ask;
                }
                for (pattern, action) in patterns {
                    match (matches!(&**pattern, "*" | "**" | "**/*"), permission(action)?) {
                        (true, action) => rule.otherwise = action,
                        (false, Permission::Deny) => rule.deny.push(pattern.clone()),
                        (false, Permission::Ask) => rule.ask.push(pattern.clone()),
                        (false, Permission::Allow) => rule.allow.push(pattern.clone()),
                    }
                }
            }
        }
        match rule.otherwise {
            Permission::Allow if rule.deny.is_empty() && rule.ask.is_empty() => {}
            Permission::Deny if rule.allow.is_empty() && rule.ask.is_empty() => remove(role, tool),
            _ => role.tool_rules.push(rule),
        }
    }
    Ok(())
}

/// brood runs no hooks, so a person must stand in for each one that could refuse a call.
pub fn hooks(role: &mut Role, value: &Value) {
    role.problems.push("its `hooks` are not run".into());
    for hook in value.get("PreToolUse").and_then(Value::as_array).into_iter().flatten() {
        let matcher = hook.get("matcher").and_then(Value::as_str).unwrap_or_default();
        for name in matcher.split('|').map(str::trim).filter(|it| !it.starts_with("mcp__")) {
            let is_pattern = name.is_empty() || !name.chars().all(char::is_alphanumeric);
            let tools =
                if is_pattern { Some(&BUILTIN_TOOLS[..]) } else { Dialect::Claude.tools(name) };
            tools.into_iter().flatten().for_each(|tool| must_ask(role, tool));
        }
    }
}

pub fn must_ask(role: &mut Role, tool: &str) {
    role.tool_rules.push(ToolRule {
        tool: tool.into(),
        otherwise: Permission::Ask,
        ..ToolRule::default()
    });
}

/// The entry that decides about `tool`: its own, or for `write` that of `edit`, or a wildcard's.
fn entry_for<'a>(tool: &str, map: &'a Fields) -> Option<&'a Value> {
    let named = |tool: &str| {
        map.iter()
            .find(|(name, _)| Dialect::OpenCode.tools(name).is_some_and(|it| it.contains(&tool)))
    };
    let wildcard =
        || map.iter().rfind(|(pattern, _)| matches(pattern, Dialect::OpenCode.spell(tool)));
    let entry = named(tool).or_else(|| named("edit").filter(|_| tool == "write")).or_else(wildcard);
    entry.map(|(_, value)| value)
}

fn permission(value: &Value) -> Parsed<Permission> {
    values::word(
        value,
        &[("allow", Permission::Allow), ("ask", Permission::Ask), ("deny", Permission::Deny)],
    )
}

pub fn remove(role: &mut Role, tool: &str) {
    role.tools
        .get_or_insert_with(|| BUILTIN_TOOLS.map(String::from).into())
        .retain(|it| it != tool);
}
