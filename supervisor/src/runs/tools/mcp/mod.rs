//! A run's MCP tools: which it is offered at each turn, and its calls to them.

mod form;
mod questions;
pub mod resources;
mod server;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use brood_protocol::api::EventKind;
use brood_protocol::snapshot::Snapshot;
use brood_protocol::{Content, ToolCall, ToolOutput, ToolSpec};
use futures_util::future::join_all;
use parking_lot::Mutex;

pub use self::server::RunServer;
use super::{Denial, Guard, ToolOwner, parse, tool_search};
use crate::broker::{Progress, RemoteTool};
use crate::library::LibraryView;
use crate::policy::mcp_access::{self, ServerIdentity};
use crate::policy::rules::Tool;

/// With the built-in ones, this stays below the 128 that some providers allow.
const MAX_DECLARED: usize = 96;

/// Tools are deferred once their schemas would take this share of the context window.
const WINDOW_SHARE: usize = 10;
const USUAL_WINDOW: usize = 128_000;
const BYTES_PER_TOKEN: usize = 4;

pub struct Servers {
    selected: Vec<Arc<RunServer>>,
    offer: Mutex<Offer>,
}

#[derive(Default)]
struct Offer {
    /// What the table was last built from.
    view: Option<Arc<LibraryView>>,
    /// A name stays with its tool for the whole run, whatever else appears or goes.
    names: HashMap<(ServerIdentity, String), String>,
    taken: HashSet<String>,
}

impl Servers {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut selected: Vec<Arc<RunServer>> = Vec::new();
        for selection in snapshot.mcp_servers.iter().filter(|_| snapshot.load_mcp) {
            let identity = ServerIdentity { scope: selection.scope, name: selection.name.clone() };
            if selected.iter().all(|remote| remote.identity != identity) {
                selected.push(RunServer::new(identity));
            }
        }
        Self { selected, offer: Mutex::default() }
    }

    /// Why tools may be missing, as sentences for the model.
    pub fn problems(&self) -> String {
        self.selected
            .iter()
            .filter_map(|remote| remote.problem())
            .map(|it| format!(" Note that {it}."))
            .collect()
    }
}

/// Brings the table up to date with the servers' entries and catalogs.
pub async fn refresh(guard: &Guard) {
    if guard.servers.selected.is_empty() {
        return;
    }
    // With no config to go by, the broker refuses each call and gives the model the reason.
    let view = guard
        .run
        .session
        .library
        .current()
        .unwrap_or_else(|_| Arc::clone(&guard.run.view_at_start));
    let changes = join_all(
        guard.servers.selected.iter().map(|remote| Box::pin(remote.refresh(guard, &view))),
    )
    .await;
    let mut offer = guard.servers.offer.lock();
    if changes.contains(&true) || offer.view.as_ref().is_none_or(|it| !Arc::ptr_eq(it, &view)) {
        rebuild(guard, &mut offer, &view);
        offer.view = Some(view);
    }
}

fn rebuild(guard: &Guard, offer: &mut Offer, view: &LibraryView) {
    let mut table = guard.table.lock();
    let table = Arc::make_mut(&mut table);
    let was_deferring = !table.deferred.is_empty();
    let found: HashSet<_> = table.declared.iter().map(|spec| spec.name.clone()).collect();
    table.remove(|owner| matches!(owner, ToolOwner::Mcp(..) | ToolOwner::Resources(_)));

    let mut offered = Vec::new();
    for remote in &guard.servers.selected {
        let (is_open, identity) = (remote.is_open(), &remote.identity);
        for tool in remote.catalog().tools.values() {
            let name = offer.name(identity, tool, |name| table.owner(name).is_none());
            let owner = ToolOwner::Mcp(Arc::clone(remote), Arc::clone(tool));
            if is_open
                && guard.is_offered(&name)
                && mcp_access::check(&guard.run.spec.snapshot, view, identity, tool.need()).is_ok()
            {
                let (description, schema) = (tool.description.clone(), tool.schema.clone());
                offered.push((ToolSpec { name, description, schema }, owner));
            } else if guard.is_offered(&name) || !guard.is_offered(&identity.tool(&tool.name)) {
                // A call to it then gets the broker's own reason, and is audited.
                table.withhold(name, owner);
            }
        }
    }
    for action in resources::ACTIONS {
        match action.spec(guard, view) {
            Some(spec) => table.add(spec, ToolOwner::Resources(action), false),
            None => table.withhold(action.name().into(), ToolOwner::Resources(action)),
        }
    }

    let window =
        guard.run.model().facts.context_window.map_or(USUAL_WINDOW, |it| u32::from(it) as usize);
    let bytes: usize = offered.iter().map(|(it, _)| it.description.len() + it.schema.len()).sum();
    let is_crowded =
        offered.len() > MAX_DECLARED || bytes / BYTES_PER_TOKEN > window / WINDOW_SHARE;
    if is_crowded {
        let (mut spec, open) =
            (tool_search::spec(), guard.servers.selected.iter().filter(|it| it.is_open()));
        let names: Vec<_> = open.map(|remote| remote.identity.name.as_str()).collect();
        spec.description += &format!(" They are those of the MCP servers {}.", names.join(", "));
        table.add(spec, ToolOwner::ToolSearch, false);
    }
    for (spec, owner) in offered {
        let is_deferred = is_crowded && !(was_deferring && found.contains(&spec.name));
        table.add(spec, owner, is_deferred);
    }
}

impl Offer {
    fn name(
        &mut self,
        server: &ServerIdentity,
        tool: &RemoteTool,
        is_free: impl Fn(&str) -> bool,
    ) -> String {
        let Self { names, taken, .. } = self;
        let name = names.entry((server.clone(), tool.name.clone())).or_insert_with(|| {
            let is_free = |name: &str| is_free(name) && !taken.contains(name);
            RemoteTool::fit_name(&server.tool(&tool.name), &server.to_string(), is_free)
        });
        taken.insert(name.clone());
        name.clone()
    }
}

pub async fn call(
    guard: &Guard,
    call: &ToolCall,
    remote: &RunServer,
    tool: &RemoteTool,
) -> Result<ToolOutput, Denial> {
    // `parse` words a mistake, but drops each null, which may mean something to a server.
    let arguments = serde_json::from_str(&call.arguments).or_else(|_| parse(&call.arguments))?;
    let arguments = tool.restore(arguments);
    let identity = remote.identity.tool(&tool.name);
    let known_as = Tool { identity: &identity, group: Some(&remote.identity.group()) };
    let (connection, _permit) = remote.reach(guard, call, tool.need(), known_as).await?;
    let tell = |Progress { progress, total, message, .. }: &Progress| {
        guard.run.recorder.stream(EventKind::ToolProgress {
            call_id: call.id.clone(),
            progress: *progress,
            total: *total,
            message: message.as_deref().map(|it| crate::base::secrets::mask(it).into()),
        })
    };
    let ask = questions::asker(&guard.run, &remote.identity, call);
    let calling = async {
        // The server may have been edited or restarted since the grant's facts were listed.
        match connection.catalog().await?.tools.get(&tool.name) {
            Some(now) if now.is_read_only || !tool.is_read_only => {
                connection.call(&tool.name, arguments, &tell, &ask).await
            }
            Some(_) => {
                Err("it no longer marks the tool read-only, so the call was not made".into())
            }
            None => Err("it no longer has the tool".into()),
        }
    };
    let mut output = calling.await.map_err(|why| remote.failed(&why))?;
    if output.is_error {
        let advice = remote.access(&guard.run).and_then(|it| it.advice_on(&output.to_text()));
        output.content.extend(advice.map(Content::Text));
    }
    Ok(output)
}
