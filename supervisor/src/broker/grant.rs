//! Authorization. No other file can make a [`Grant`], and nothing here has an effect on a server.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, EventKind, RunId, SessionId};
use brood_protocol::snapshot::Snapshot;
use futures_util::future::poll_immediate;

use super::{ServerFailure, ServerOwner};
use crate::approvals::Consent;
use crate::config::Config;
use crate::library::{LibraryView, SessionLibrary};
use crate::policy::confinement::server::ServerAccess;
use crate::policy::mcp_access::{self, Need, ServerIdentity};
use crate::resources::Server;
use crate::resources::servers::Instance;

/// The right to use one server once, as it is defined at this moment. It is not `Clone`.
pub struct Grant(GrantDetails);

pub(super) struct GrantDetails {
    pub identity: ServerIdentity,
    pub server: Arc<Server>,
    /// Set if it is confined.
    pub access: Option<ServerAccess>,
    pub owner: ServerOwner,
    pub run: Option<RunId>,
    pub project_root: PathBuf,
    /// It says which variables the server gets.
    pub config: Arc<Config>,
}

/// The run that wants a grant.
pub struct Applicant<'a> {
    pub session: &'a SessionId,
    pub run: &'a RunId,
    pub snapshot: &'a Snapshot,
    pub library: &'a SessionLibrary,
    /// Stores each decision.
    pub audit: &'a (dyn Fn(EventKind) + Sync),
}

impl Grant {
    pub(super) fn details(&self) -> &GrantDetails {
        &self.0
    }

    pub fn owner(&self) -> &ServerOwner {
        &self.0.owner
    }
}

/// Decides on a run's request, and stores the decision. `consent` is awaited only if all else
/// allows the request, and may bring along something that its caller had to wait for.
pub async fn authorize<T>(
    applicant: Applicant<'_>,
    identity: &ServerIdentity,
    need: Need<'_>,
    consent: impl Future<Output = Result<(Consent, T), ServerFailure>>,
) -> Result<(Grant, T), ServerFailure> {
    let current = || {
        let view = applicant.library.current().map_err(|error| error.message)?;
        mcp_access::check(applicant.snapshot, &view, identity, need).map(|server| (server, view))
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
            _ => Err(ServerFailure::from("its entry changed while this was being approved")),
        }
    };
    let decision = decide.await;
    (applicant.audit)(EventKind::McpDecision {
        scope: identity.scope,
        server: identity.name.clone(),
        tool: match need {
            Need::Catalog => None,
            Need::Tool { name, .. } | Need::Resources(name) => Some(name.into()),
        },
        allowed: decision.is_ok(),
        reason: decision.as_ref().map_or_else(Clone::clone, |(it, ..)| it.reason().into()),
    });
    let (_, brought, server, view) = decision?;
    let owner = match server.instance {
        Instance::Shared => ServerOwner::Session(applicant.session.clone()),
        Instance::PerRun => ServerOwner::Run(applicant.run.clone()),
    };
    let details = GrantDetails {
        identity: identity.clone(),
        access: ServerAccess::for_run(
            &view.config,
            identity,
            &server,
            &applicant.library.project.root,
            &applicant.snapshot.confinement,
        ),
        server,
        owner,
        run: Some(applicant.run.clone()),
        project_root: applicant.library.project.root.clone(),
        config: Arc::clone(&view.config),
    };
    Ok((Grant(details), brought))
}

/// A person who names a server selects and approves it. It must still be trusted and turned on.
pub fn authorize_person(
    project_root: PathBuf,
    view: &LibraryView,
    identity: ServerIdentity,
) -> Result<Grant, Error> {
    let server = mcp_access::entry(view, &identity)
        .map_err(|why| ErrorCode::Denied.with(format!("{identity} is unavailable: {why}")))?;
    let owner = ServerOwner::Person(fastrand::u64(..));
    let config = Arc::clone(&view.config);
    let access = ServerAccess::of(&config, &identity, &server, false);
    Ok(Grant(GrantDetails { identity, server, access, owner, run: None, project_root, config }))
}
