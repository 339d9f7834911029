//! Which MCP servers, and which of their tools, a run may use.

use std::sync::Arc;

use brood_protocol::snapshot::{McpSelection, Scope, Snapshot};

use super::rules::{self, Tool};
use super::snapshot::any_matches;
use crate::library::LibraryView;
use crate::resources::Server;
use crate::resources::servers::ToolFilter;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServerIdentity {
    pub scope: Scope,
    pub name: String,
}

/// What a run wants of a server.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    Catalog,
    Tool {
        name: &'a str,
        is_read_only: bool,
    },
    /// With the name of the resource tool.
    Resources(&'a str),
}

/// Whether a run may have this of a server, short of a person's consent. It grants nothing.
pub fn check(
    snapshot: &Snapshot,
    view: &LibraryView,
    identity: &ServerIdentity,
    need: Need<'_>,
) -> Result<Arc<Server>, String> {
    let is_it = |it: &&McpSelection| it.scope == identity.scope && it.name == identity.name;
    let selections = || snapshot.mcp_servers.iter().filter(|_| snapshot.load_mcp).filter(is_it);
    selections().next().ok_or("this run's role does not select it")?;
    let server = entry(view, identity)?;

    let named: Option<Vec<_>> = selections().map(|it| it.tools.as_ref()).collect();
    let named: Option<Vec<_>> = named.map(|lists| lists.into_iter().flatten().collect());
    let is_off = |tool: &str| {
        any_matches(&snapshot.disallowed_tools, tool)
            || rules::is_off(&view.config.approvals, Tool::named(tool))
    };
    let has_no_tool = is_off(&identity.group())
        || is_off(&identity.tool("*"))
        || named.as_ref().is_some_and(|all| all.iter().all(|it| is_off(&identity.tool(it))));
    let refusal = match need {
        _ if has_no_tool => "this run is allowed none of its tools",
        Need::Tool { name, .. }
            if named.as_ref().is_some_and(|all| all.iter().all(|it| *it != name)) =>
        {
            "this run's role names other tools of it"
        }
        Need::Tool { name, .. } if !passes(&server, name) => "its entry leaves the tool out",
        Need::Tool { name, .. } if is_off(&identity.tool(name)) => "the tool is turned off",
        Need::Tool { is_read_only: false, .. } if snapshot.confinement.read_only => {
            "this run is read-only, and the tool is not marked read-only"
        }
        Need::Resources(_) if named.is_some() => "this run's role names single tools of it",
        Need::Resources(tool) if is_off(tool) => "the tool is turned off",
        Need::Catalog | Need::Tool { .. } | Need::Resources(_) => return Ok(server),
    };
    Err(refusal.into())
}

fn passes(server: &Server, tool: &str) -> bool {
    server.other_filters.iter().chain([&server.filter]).all(|ToolFilter { include, exclude }| {
        include.as_ref().is_none_or(|only| any_matches(only, tool)) && !any_matches(exclude, tool)
    })
}

/// The entry that owns an identity now, if it is valid, trusted, enabled and not turned off.
pub fn entry(view: &LibraryView, identity: &ServerIdentity) -> Result<Arc<Server>, String> {
    let found = view
        .server(identity.scope, &identity.name)
        .ok_or_else(|| view.no_server("no such entry exists"))?;
    let server = found.usable().ok_or_else(|| found.listing.reason.clone().unwrap_or_default())?;
    if rules::is_off(&view.config.approvals, Tool::named(&identity.group())) {
        return Err("it is turned off in `[approvals]`".into());
    }
    Ok(Arc::clone(server))
}

impl ServerIdentity {
    /// Its name in `[approvals]` and `disallowed_tools`.
    pub fn group(&self) -> String {
        format!("mcp__{}", self.name)
    }

    /// The name of one of its tools there.
    pub fn tool(&self, tool: &str) -> String {
        format!("mcp__{}__{tool}", self.name)
    }
}

impl std::fmt::Display for ServerIdentity {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let source = brood_protocol::api::Source::from(self.scope);
        write!(out, "the {source} MCP server `{}`", self.name)
    }
}
