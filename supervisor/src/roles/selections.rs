//! Which MCP servers a role means.

use std::collections::BTreeSet;

use brood_protocol::api::{Availability, Source};
use brood_protocol::snapshot::{McpSelection, Scope};
use serde_json::Value;

use super::values::{self, Parsed};
use super::{Dialect, Role, ServerTool};
use crate::resources::{Found, Server};

/// Reads `mcp_servers`: entries with a scope and a name, bare names, or inline definitions.
pub fn read_servers(role: &mut Role, value: &Value) -> Parsed {
    (role.mcp_servers, role.unscoped_servers) = Default::default();
    for entry in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        let Value::Object(entry) = entry else {
            role.unscoped_servers.extend(values::names(entry, &[','])?);
            continue;
        };
        if entry.values().all(Value::is_object) {
            role.problems.extend(entry.keys().map(|name| {
                format!("the MCP server `{name}` is defined in the role, and is never launched from there; put it in mcp.json")
            }));
            continue;
        }
        let expected =
            || "expected entries such as {scope: global, name: github}, with optional `tools`";
        if entry.keys().any(|key| !matches!(&**key, "scope" | "name" | "tools")) {
            return Err(expected().into());
        }
        let scopes =
            [("global", Scope::Global), ("project", Scope::Project), ("session", Scope::Session)];
        let tools = entry.get("tools").filter(|it| !it.is_null());
        role.mcp_servers.push(McpSelection {
            scope: values::word(entry.get("scope").ok_or_else(expected)?, &scopes)?,
            name: values::text(entry.get("name").ok_or_else(expected)?)?,
            tools: tools.map(|it| values::names(it, &[','])).transpose()?,
        });
    }
    Ok(())
}

/// Gives each server that `role` names with no scope the scope of the one server of that name.
pub fn settle_servers(role: &mut Role, servers: &[Found<Server>]) {
    let mut selections = if role.load_mcp { role.mcp_servers.clone() } else { Vec::new() };
    let mut tools = std::mem::take(&mut role.server_tools);
    let mut names = std::mem::take(&mut role.unscoped_servers);
    // Only another tool's role selects a server by naming its tools, and only if it has no switch.
    if role.load_mcp || role.dialect == Dialect::Brood {
        let is_selected = |name: &String| {
            role.load_mcp && (names.contains(name) || selections.iter().any(|it| it.name == *name))
        };
        let listed = role.mcp_servers.iter().map(|it| &it.name).chain(&names);
        let unselected: BTreeSet<_> = listed
            .chain(tools.iter().map(|it| &it.server))
            .filter(|it| !is_selected(it))
            .cloned()
            .collect();
        tools.retain(|it| !unselected.contains(&it.server));
        names.retain(|it| !unselected.contains(it));
        role.problems.extend(unselected.iter().map(|name| {
            format!("it does not get the MCP server `{name}`, which needs `load_mcp: true` and a place in `mcp_servers`")
        }));
    }
    names.extend(tools.iter().map(|it| it.server.clone()));
    names.sort();
    names.dedup();
    for name in names {
        if !selections.iter().any(|it| it.name == name) {
            match only_scope(&name, servers) {
                Ok(scope) => {
                    selections.push(McpSelection { scope, name: name.clone(), tools: None })
                }
                Err(problem) => role.problems.push(problem),
            }
        }
        let named = tools.iter().filter(|it| it.server == name);
        let single: Option<Vec<_>> = named.map(|ServerTool { tool, .. }| tool.clone()).collect();
        let Some(single) = single.filter(|it| !it.is_empty()) else { continue };
        for selection in selections.iter_mut().filter(|it| it.name == name) {
            selection.tools.get_or_insert_with(|| single.clone()).retain(|it| single.contains(it));
        }
    }
    if !selections.is_empty() {
        (role.load_mcp, role.mcp_servers) = (true, selections);
    }
}

fn only_scope(name: &str, servers: &[Found<Server>]) -> Result<Scope, String> {
    let counts = |status| !matches!(status, Availability::Blocked | Availability::Shadowed);
    let named =
        servers.iter().map(|it| &it.listing).filter(|it| it.name == name && counts(it.status));
    match named.filter_map(|it| it.source.scope()).collect::<Vec<_>>()[..] {
        [scope] => Ok(scope),
        [] => {
            Err(format!("no MCP server `{name}` is configured and trusted, so it is not selected"))
        }
        [scope, ..] => Err(format!(
            "several MCP servers are named `{name}`, so none is selected; choose one, as in \
             `mcp_servers: [{{scope: {}, name: {name}}}]` with `load_mcp: true`",
            Source::from(scope)
        )),
    }
}
