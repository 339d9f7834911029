//! A run's MCP tools: which it is offered at each turn, and its calls to them.

mod link;
pub mod resources;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use brood_protocol::api::EventKind;
use brood_protocol::snapshot::Snapshot;
use brood_protocol::{ToolCall, ToolOutput, ToolSpec};
use futures_util::future::join_all;
pub use link::Link;
use parking_lot::Mutex;

use super::{Guard, Owner, Refusal, parse, tool_search};
use crate::approvals::policy::Tool;
use crate::broker::grant::{self, Need};
use crate::broker::{Identity, Progress, RemoteTool};
use crate::library::View;

/// With the built-in ones, this stays below the 128 that some providers allow.
const MAX_DECLARED: usize = 96;

/// Tools are deferred once their schemas would take this share of the context window.
const WINDOW_SHARE: usize = 10;
const USUAL_WINDOW: usize = 128_000;
const BYTES_PER_TOKEN: usize = 4;

pub struct Servers {
    links: Vec<Arc<Link>>,
    offer: Mutex<Offer>,
}

#[derive(Default)]
struct Offer {
    /// What the table was last built from.
    view: Option<Arc<View>>,
    /// A name stays with its tool for the whole run, whatever else appears or goes.
    names: HashMap<(Identity, String), String>,
    taken: HashSet<String>,
}

impl Servers {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut links: Vec<Arc<Link>> = Vec::new();
        for selection in snapshot.mcp_servers.iter().filter(|_| snapshot.load_mcp) {
            let identity = Identity { scope: selection.scope, name: selection.name.clone() };
            if links.iter().all(|link| link.identity != identity) {
                links.push(Link::new(identity));
            }
        }
        Self { links, offer: Mutex::default() }
    }

    /// Why tools may be missing, as sentences for the model.
    pub fn problems(&self) -> String {
        self.links
            .iter()
            .filter_map(|link| link.problem())
            .map(|it| format!(" Note that {it}."))
            .collect()
    }
}

impl Guard {
    /// Brings the table up to date with the servers' entries and catalogs.
    pub async fn refresh(&self) {
        if self.servers.links.is_empty() {
            return;
        }
        // With no config to go by, the broker refuses each call and gives the model the reason.
        let view = self.run.session.view().unwrap_or_else(|_| Arc::clone(&self.run.view));
        let changes =
            join_all(self.servers.links.iter().map(|link| Box::pin(link.refresh(self, &view))))
                .await;
        let mut offer = self.servers.offer.lock();
        if changes.contains(&true) || offer.view.as_ref().is_none_or(|it| !Arc::ptr_eq(it, &view)) {
            self.rebuild(&mut offer, &view);
            offer.view = Some(view);
        }
    }

    fn rebuild(&self, offer: &mut Offer, view: &View) {
        let mut table = self.table.lock();
        let table = Arc::make_mut(&mut table);
        let was_deferring = !table.deferred.is_empty();
        let found: HashSet<_> = table.declared.iter().map(|spec| spec.name.clone()).collect();
        table.remove(|owner| matches!(owner, Owner::Mcp(..) | Owner::Resources(_)));

        let mut offered = Vec::new();
        for link in &self.servers.links {
            let (is_open, identity) = (link.is_open(), &link.identity);
            for tool in link.catalog().tools.values() {
                let name = offer.name(identity, tool, |name| table.owner(name).is_none());
                let owner = Owner::Mcp(Arc::clone(link), Arc::clone(tool));
                if is_open
                    && self.is_offered(&name)
                    && grant::check(&self.run, view, identity, Need::Tool(tool)).is_ok()
                {
                    let (description, schema) = (tool.description.clone(), tool.schema.clone());
                    offered.push((ToolSpec { name, description, schema }, owner));
                } else if self.is_offered(&name) || !self.is_offered(&identity.tool(&tool.name)) {
                    // A call to it then gets the broker's own reason, and is audited.
                    table.withhold(name, owner);
                }
            }
        }
        for action in resources::ACTIONS {
            match action.spec(self, view) {
                Some(spec) => table.add(spec, Owner::Resources(action), false),
                None => table.withhold(action.name().into(), Owner::Resources(action)),
            }
        }

        let window =
            self.run.model().facts.context_window.map_or(USUAL_WINDOW, |it| u32::from(it) as usize);
        let bytes: usize =
            offered.iter().map(|(it, _)| it.description.len() + it.schema.len()).sum();
        let is_crowded =
            offered.len() > MAX_DECLARED || bytes / BYTES_PER_TOKEN > window / WINDOW_SHARE;
        if is_crowded {
            let (mut spec, open) =
                (tool_search::spec(), self.servers.links.iter().filter(|it| it.is_open()));
            let names: Vec<_> = open.map(|link| link.identity.name.as_str()).collect();
            spec.description +=
                &format!(" They are those of the MCP servers {}.", names.join(", "));
            table.add(spec, Owner::ToolSearch, false);
        }
        for (spec, owner) in offered {
            let is_deferred = is_crowded && !(was_deferring && found.contains(&spec.name));
            table.add(spec, owner, is_deferred);
        }
    }
}

impl Offer {
    fn name(
        &mut self,
        server: &Identity,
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
    link: &Link,
    tool: &RemoteTool,
) -> Result<ToolOutput, Refusal> {
    // `parse` words a mistake, but drops each null, which may mean something to a server.
    let arguments = serde_json::from_str(&call.arguments).or_else(|_| parse(&call.arguments))?;
    let arguments = tool.restore(arguments);
    let identity = link.identity.tool(&tool.name);
    let known_as = Tool { identity: &identity, group: Some(&link.identity.group()) };
    let (connection, _permit) = link.reach(guard, call, Need::Tool(tool), known_as).await?;
    let tell = |Progress { progress, total, message, .. }: &Progress| {
        guard.run.recorder.stream(EventKind::ToolProgress {
            call_id: call.id.clone(),
            progress: *progress,
            total: *total,
            message: message.as_deref().map(|it| crate::secrets::mask(it).into()),
        })
    };
    let calling = async {
        // The server may have been edited or restarted since the grant's facts were listed.
        match connection.catalog().await?.tools.get(&tool.name) {
            Some(now) if now.is_read_only || !tool.is_read_only => {
                connection.call(&tool.name, arguments, &tell).await
            }
            Some(_) => {
                Err("it no longer marks the tool read-only, so the call was not made".into())
            }
            None => Err("it no longer has the tool".into()),
        }
    };
    calling.await.map_err(|why| link.failed(&why))
}
