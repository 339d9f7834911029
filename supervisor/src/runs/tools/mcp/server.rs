//! What one run knows of one server that its role selects.

use std::sync::Arc;

use brood_protocol::ToolCall;
use brood_protocol::api::{NoticeCode, Source, WaitReason};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::approvals::{ApprovalRequest, Consent};
use crate::broker::grant::{self, Applicant, Grant};
use crate::broker::{Connection, ServerFailure, ServerOwner, ToolCatalog};
use crate::config::Approval;
use crate::library::LibraryView;
use crate::policy::confinement::server::ServerAccess;
use crate::policy::mcp_access::{self, Need, ServerIdentity};
use crate::policy::rules::{self, Tool};
use crate::resources::Server;
use crate::resources::masking;
use crate::runs::RunHandle;
use crate::runs::tools::{Denial, Guard, Permit, consent};

/// A server that fails to start or to list its tools is tried again at the next turn, this often in all.
const MAX_FAILURES: u32 = 3;

pub struct RunServer {
    pub identity: ServerIdentity,
    state: Arc<Mutex<State>>,
    /// Lists the server's tools, while the run goes on if that takes long.
    listing: Mutex<Option<AbortOnDropHandle<()>>>,
}

#[derive(Default)]
struct State {
    /// The entry as it was at the last turn, or why the run could not have it.
    entry: Option<Result<Arc<Server>, ServerFailure>>,
    is_authorized: bool,
    connection: Option<Arc<Connection>>,
    /// The connection's count of changes when its tools were last asked for.
    listed: Option<u64>,
    catalog: Arc<ToolCatalog>,
    problem: Option<String>,
    failures: u32,
    has_news: bool,
}

impl RunServer {
    pub fn new(identity: ServerIdentity) -> Arc<Self> {
        Arc::new(Self { identity, state: Arc::default(), listing: Mutex::default() })
    }

    /// Whether the run was authorized for it, be it ready or not.
    pub fn is_open(&self) -> bool {
        self.state.lock().is_authorized
    }

    pub fn catalog(&self) -> Arc<ToolCatalog> {
        Arc::clone(&self.state.lock().catalog)
    }

    pub fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone()
    }

    /// What it may touch when it serves `run`, if it is confined.
    pub fn access(&self, run: &RunHandle) -> Option<ServerAccess> {
        let view = run.session.library.current().ok()?;
        let server = mcp_access::entry(&view, &self.identity).ok()?;
        ServerAccess::for_run(
            &view.config,
            &self.identity,
            &server,
            &run.session.project().root,
            &run.spec.snapshot.confinement,
        )
    }

    pub fn failed(&self, why: &str) -> Denial {
        format!("The call to {} failed: {why}", self.identity)
    }

    /// Follows the server's entry and catalog, and says whether either has changed.
    pub async fn refresh(&self, guard: &Guard, view: &LibraryView) -> bool {
        let entry =
            mcp_access::check(&guard.run.spec.snapshot, view, &self.identity, Need::Catalog);
        let is_edited = self.state.lock().entry.replace(entry.clone()).is_none_or(|it| it != entry);
        if is_edited || self.deserves_another_start() {
            self.open(guard, view, entry.ok()).await;
        } else if let (Ok(server), Some(connection)) = (entry, self.outdated()) {
            self.list(&guard.run, &server, async { Ok(connection) }).await;
        }
        std::mem::take(&mut self.state.lock().has_news) || is_edited
    }

    /// Authorizes one call, and gives the connection to make it on.
    pub async fn reach(
        &self,
        guard: &Guard,
        call: &ToolCall,
        need: Need<'_>,
        known_as: Tool<'_>,
    ) -> Result<(Arc<Connection>, Permit), Denial> {
        let (subject, has_effects) = match need {
            Need::Tool { name, is_read_only } => (name, !is_read_only),
            Need::Catalog | Need::Resources(_) => (call.name.as_str(), false),
        };
        let consent = async {
            let server = Some(self.grant_key());
            let request = || ApprovalRequest {
                subject: server,
                ..ApprovalRequest::of(call, known_as.identity)
            };
            let subjects = || rules::exact(subject);
            let consent =
                consent::seek(&guard.run, Some(call), known_as, subjects, request).await?;
            Ok((consent, guard.permit(call, has_effects).await?))
        };
        let granted = self.authorize(&guard.run, need, consent).await;
        let (grant, permit) =
            granted.map_err(|why| format!("The call to {} is denied: {why}", self.identity))?;
        let connection = guard.run.services().broker.connect(grant).await;
        let connection = connection.map_err(|why| self.failed(&why))?;
        self.state.lock().attach(&connection);
        Ok((connection, permit))
    }

    async fn authorize<T>(
        &self,
        run: &RunHandle,
        need: Need<'_>,
        consent: impl Future<Output = Result<(Consent, T), ServerFailure>>,
    ) -> Result<(Grant, T), ServerFailure> {
        let applicant = Applicant {
            session: &run.session.id,
            run: &run.id,
            snapshot: &run.spec.snapshot,
            library: &run.session.library,
            audit: &|decision| run.recorder.event(decision),
        };
        grant::authorize(applicant, &self.identity, need, consent).await
    }

    async fn open(&self, guard: &Guard, view: &LibraryView, server: Option<Arc<Server>>) {
        let (run, broker) = (&guard.run, guard.run.services().broker.clone());
        *self.listing.lock() = None;
        let consent = async { Ok((self.consent_to_start(guard, view).await?, ())) };
        let granted = self.authorize(run, Need::Catalog, consent).await;
        self.state.lock().is_authorized = granted.is_ok();
        match (granted, server) {
            (Ok((grant, ())), Some(server)) => {
                self.state.lock().catalog = Arc::default();
                self.list(run, &server, async move { broker.connect(grant).await }).await
            }
            // It became usable in this very moment, and the next turn sees that.
            (Ok(_), None) => {}
            (Err(why), _) => {
                self.state.lock().report(run, format!("{} is unavailable: {why}", self.identity));
                if mcp_access::entry(view, &self.identity).is_err() {
                    for owner in [
                        ServerOwner::Session(run.session.id.clone()),
                        ServerOwner::Run(run.id.clone()),
                    ] {
                        broker.retire(owner, self.identity.clone());
                    }
                }
            }
        }
    }

    /// Only a running server can list its tools. If it is one that no call reaches unasked, then
    /// starting it is a person's to allow too.
    async fn consent_to_start(&self, guard: &Guard, view: &LibraryView) -> Result<Consent, Denial> {
        let group = self.identity.group();
        let subjects = || match view.config.approvals.tools.get(&group) {
            Some(Approval::Allowlist(patterns)) if patterns.is_empty() => None,
            _ => Some(Vec::new()),
        };
        let request = || {
            let shown = mcp_access::entry(view, &self.identity).ok().map(|it| masking::shown(&it));
            let arguments = serde_json::json!({"scope": self.identity.scope, "start": shown});
            ApprovalRequest {
                subject: Some(self.grant_key()),
                ..ApprovalRequest::about(&group, arguments)
            }
        };
        consent::seek(&guard.run, None, Tool::named(&group), subjects, request).await
    }

    /// A standing approval for one server is none for another of the same name.
    fn grant_key(&self) -> String {
        format!("{}:{}", Source::from(self.identity.scope), self.identity.name)
    }

    fn deserves_another_start(&self) -> bool {
        let state = self.state.lock();
        state.is_authorized
            && state.connection.is_none()
            && (1..MAX_FAILURES).contains(&state.failures)
            && !self.is_listing()
    }

    fn is_listing(&self) -> bool {
        self.listing.lock().as_ref().is_some_and(|it| !it.is_finished())
    }

    fn outdated(&self) -> Option<Arc<Connection>> {
        let state = self.state.lock();
        let connection =
            state.connection.as_ref().filter(|_| state.is_authorized && !self.is_listing())?;
        (state.listed != Some(connection.changes())).then(|| Arc::clone(connection))
    }

    async fn list(
        &self,
        run: &Arc<RunHandle>,
        server: &Server,
        connecting: impl Future<Output = Result<Arc<Connection>, ServerFailure>> + Send + 'static,
    ) {
        let (state, identity, reader) =
            (Arc::clone(&self.state), self.identity.clone(), Arc::clone(run));
        let mut listing = AbortOnDropHandle::new(tokio::spawn(async move {
            let listed = async {
                let connection = connecting.await?;
                state.lock().attach(&connection);
                state.lock().listed = Some(connection.changes());
                connection.catalog().await
            };
            let (listed, mut state) = (listed.await, state.lock());
            match listed {
                Ok(catalog) => {
                    for problem in
                        catalog.problems.iter().filter(|it| !state.catalog.problems.contains(it))
                    {
                        reader.notice(NoticeCode::McpProblem, format!("{identity}: {problem}"));
                    }
                    if state.problem.take().is_some() {
                        reader.notice(NoticeCode::McpReady, format!("{identity} is ready now"));
                    }
                    (state.catalog, state.has_news) = (catalog, true);
                }
                Err(why) => {
                    state.failures += 1;
                    state.listed = state.listed.filter(|_| state.failures >= MAX_FAILURES);
                    state.report(&reader, format!("{identity} is unavailable: {why}"))
                }
            }
        }));
        let _wait = run.wait(WaitReason::McpServer {
            scope: self.identity.scope,
            name: self.identity.name.clone(),
        });
        if timeout(server.timeouts.turn, &mut listing).await.is_err() {
            let late = format!(
                "{} has not listed its tools yet, and they are added once it has",
                self.identity
            );
            self.state.lock().report(run, late);
            *self.listing.lock() = Some(listing);
        }
    }
}

impl State {
    fn attach(&mut self, connection: &Arc<Connection>) {
        if self.connection.as_ref().is_none_or(|it| !Arc::ptr_eq(it, connection)) {
            (self.connection, self.listed) = (Some(Arc::clone(connection)), None);
        }
    }

    fn report(&mut self, run: &RunHandle, problem: String) {
        if self.problem.as_ref() != Some(&problem) {
            run.notice(NoticeCode::McpProblem, problem.clone());
        }
        (self.problem, self.has_news) = (Some(problem), true);
    }
}
