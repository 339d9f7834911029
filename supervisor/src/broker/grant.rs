//! Authorization. No other file can make a [`Grant`], and nothing here has an effect on a server.

use std::pin::pin;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, EventKind, RunId};
use brood_protocol::snapshot::McpSelection;
use futures_util::future::poll_immediate;

use super::{Failure, Identity, RemoteTool, Tenant};
use crate::approvals::policy::{self, Tool};
use crate::library::View;
use crate::places::Project;
use crate::resources::Server;
use crate::resources::servers::Instance;
use crate::runs::{Consent, RunHandle, any_matches};
use crate::supervisor::Supervisor;

/// Leave to use one server once, as it is defined at this moment. It is not `Clone`.
pub struct Grant(Terms);

pub(super) struct Terms {
    pub identity: Identity,
    pub server: Arc<Server>,
    pub tenant: Tenant,
    pub run: Option<RunId>,
    pub project: Project,
    pub view: Arc<View>,
    pub supervisor: Arc<Supervisor>,
}

/// What a run wants of a server.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    Catalog,
    Tool(&'a RemoteTool),
    /// With the name of the resource tool.
    Resources(&'a str),
}

impl Grant {
    pub(super) fn terms(&self) -> &Terms {
        &self.0
    }

    pub fn tenant(&self) -> &Tenant {
        &self.0.tenant
    }
}

/// Decides on a run's request, and stores the decision. `consent` is awaited only if all else
/// allows the request, and may bring along something that its caller had to wait for.
pub async fn authorize<T>(
    run: &RunHandle,
    identity: &Identity,
    need: Need<'_>,
    consent: impl Future<Output = Result<(Consent, T), Failure>>,
) -> Result<(Grant, T), Failure> {
    let current = || {
        let view = run.session.view().map_err(|error| error.message)?;
        check(run, &view, identity, need).map(|server| (server, view))
    };
    let decide = async {
        let (shown, view) = current()?;
        let mut consent = pin!(consent);
        if let Some(given) = poll_immediate(&mut consent).await {
            let (consent, brought) = given?;
            return Ok((consent, brought, shown, view));
        }
        let (consent, brought) = consent.await?;
        // A person may have taken minutes, and to allow a start was shown the entry.
        match current()? {
            (server, view) if server == shown || !matches!(need, Need::Catalog) => {
                Ok((consent, brought, server, view))
            }
            _ => Err(Failure::from("its entry changed while this was being approved")),
        }
    };
    let decision = decide.await;
    run.recorder.event(EventKind::McpDecision {
        scope: identity.scope,
        server: identity.name.clone(),
        tool: match need {
            Need::Catalog => None,
            Need::Tool(tool) => Some(tool.name.clone()),
            Need::Resources(tool) => Some(tool.into()),
        },
        allowed: decision.is_ok(),
        reason: decision.as_ref().map_or_else(Clone::clone, |(it, ..)| it.reason().into()),
    });
    let (_, brought, server, view) = decision?;
    let tenant = match server.instance {
        Instance::Shared => Tenant::Session(run.session.id.clone()),
        Instance::PerRun => Tenant::Run(run.id.clone()),
    };
    let terms = Terms {
        identity: identity.clone(),
        server,
        tenant,
        run: Some(run.id.clone()),
        project: run.session.project.clone(),
        view,
        supervisor: Arc::clone(&run.session.supervisor),
    };
    Ok((Grant(terms), brought))
}

/// A person who names a server selects and approves it. It must still be trusted and turned on.
pub fn authorize_person(
    supervisor: Arc<Supervisor>,
    project: Project,
    view: Arc<View>,
    identity: Identity,
) -> Result<Grant, Error> {
    let server = entry(&view, &identity)
        .map_err(|why| ErrorCode::Denied.with(format!("{identity} is unavailable: {why}")))?;
    let tenant = Tenant::Person(fastrand::u64(..));
    Ok(Grant(Terms { identity, server, tenant, run: None, project, view, supervisor }))
}

/// All of [`authorize`] but consent. It says what a run is offered, and grants nothing.
pub fn check(
    run: &RunHandle,
    view: &View,
    identity: &Identity,
    need: Need<'_>,
) -> Result<Arc<Server>, Failure> {
    let snapshot = &run.charter.snapshot;
    let is_it = |it: &&McpSelection| it.scope == identity.scope && it.name == identity.name;
    let selections = || snapshot.mcp_servers.iter().filter(|_| snapshot.load_mcp).filter(is_it);
    selections().next().ok_or("this run's role does not select it")?;
    let server = entry(view, identity)?;

    let named: Option<Vec<_>> = selections().map(|it| it.tools.as_ref()).collect();
    let named: Option<Vec<_>> = named.map(|lists| lists.into_iter().flatten().collect());
    let is_off = |tool: &str| {
        any_matches(&snapshot.disallowed_tools, tool)
            || policy::is_off(&view.config.approvals, Tool::named(tool))
    };
    let has_no_tool = is_off(&identity.group())
        || is_off(&identity.tool("*"))
        || named.as_ref().is_some_and(|all| all.iter().all(|it| is_off(&identity.tool(it))));
    let refusal = match need {
        _ if has_no_tool => "this run is allowed none of its tools",
        Need::Tool(tool) if named.as_ref().is_some_and(|all| !all.contains(&&tool.name)) => {
            "this run's role names other tools of it"
        }
        Need::Tool(tool) if is_off(&identity.tool(&tool.name)) => "the tool is turned off",
        Need::Tool(tool) if snapshot.confinement.read_only && !tool.is_read_only => {
            "this run is read-only, and the tool is not marked read-only"
        }
        Need::Resources(_) if named.is_some() => "this run's role names single tools of it",
        Need::Resources(tool) if is_off(tool) => "the tool is turned off",
        Need::Catalog | Need::Tool(_) | Need::Resources(_) => return Ok(server),
    };
    Err(refusal.into())
}

/// The entry that owns an identity now, if it is valid, trusted, enabled and not turned off.
pub fn entry(view: &View, identity: &Identity) -> Result<Arc<Server>, Failure> {
    let found = view
        .server(identity.scope, &identity.name)
        .ok_or_else(|| view.no_server("no such entry exists"))?;
    let server = found.usable().ok_or_else(|| found.listing.reason.clone().unwrap_or_default())?;
    if policy::is_off(&view.config.approvals, Tool::named(&identity.group())) {
        return Err("it is turned off in `[approvals]`".into());
    }
    Ok(Arc::clone(server))
}

impl Identity {
    /// Its name in `[approvals]` and `disallowed_tools`.
    pub fn group(&self) -> String {
        format!("mcp__{}", self.name)
    }

    /// The name of one of its tools there.
    pub fn tool(&self, tool: &str) -> String {
        format!("mcp__{}__{tool}", self.name)
    }
}
