//! What one run knows of one server that its role selects.

use std::sync::Arc;

use brood_protocol::ToolCall;
use brood_protocol::api::{EventKind, Source};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::super::{Consent, Guard, Permit, Refusal};
use crate::approvals::Request;
use crate::approvals::policy::Tool;
use crate::broker::grant::{self, Need};
use crate::broker::{Catalog, Connection, Failure, Identity, Tenant, masking};
use crate::config::Approval;
use crate::library::View;
use crate::resources::Server;
use crate::runs::RunHandle;

/// A server that fails to start or to list its tools is tried again at the next turn, this often in all.
const MAX_FAILURES: u32 = 3;

pub struct Link {
    pub identity: Identity,
    state: Arc<Mutex<State>>,
    /// Lists the server's tools, while the run goes on if that takes long.
    listing: Mutex<Option<AbortOnDropHandle<()>>>,
}

#[derive(Default)]
struct State {
    /// The entry as it was at the last turn, or why the run could not have it.
    entry: Option<Result<Arc<Server>, Failure>>,
    is_authorized: bool,
    connection: Option<Arc<Connection>>,
    /// The connection's count of changes when its tools were last asked for.
    listed: Option<u64>,
    catalog: Arc<Catalog>,
    problem: Option<String>,
    failures: u32,
    has_news: bool,
}

impl Link {
    pub fn new(identity: Identity) -> Arc<Self> {
        Arc::new(Self { identity, state: Arc::default(), listing: Mutex::default() })
    }

    /// Whether the run was authorized for it, be it ready or not.
    pub fn is_open(&self) -> bool {
        self.state.lock().is_authorized
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        Arc::clone(&self.state.lock().catalog)
    }

    pub fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone()
    }

    pub fn failed(&self, why: &str) -> Refusal {
        format!("The call to {} failed: {why}", self.identity)
    }

    /// Follows the server's entry and catalog, and says whether either has changed.
    pub async fn refresh(&self, guard: &Guard, view: &View) -> bool {
        let entry = grant::check(&guard.run, view, &self.identity, Need::Catalog);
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
    ) -> Result<(Arc<Connection>, Permit), Refusal> {
        let (subject, has_effects) = match need {
            Need::Tool(tool) => (&tool.name, !tool.is_read_only),
            Need::Catalog | Need::Resources(_) => (&call.name, false),
        };
        let consent = async {
            let consent = guard
                .consent_on_server(call, known_as, Some(self.grant_key()), || {
                    Some(vec![subject.clone()])
                })
                .await?;
            Ok((consent, guard.permit(call, has_effects).await?))
        };
        let granted = grant::authorize(&guard.run, &self.identity, need, consent).await;
        let (grant, permit) =
            granted.map_err(|why| format!("The call to {} is denied: {why}", self.identity))?;
        let connection = guard.run.session.supervisor.broker.connect(grant).await;
        let connection = connection.map_err(|why| self.failed(&why))?;
        self.state.lock().attach(&connection);
        Ok((connection, permit))
    }

    async fn open(&self, guard: &Guard, view: &View, server: Option<Arc<Server>>) {
        let (run, broker) = (&guard.run, guard.run.session.supervisor.broker.clone());
        *self.listing.lock() = None;
        let consent = async { Ok((self.consent_to_start(guard, view).await?, ())) };
        let granted = grant::authorize(run, &self.identity, Need::Catalog, consent).await;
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
                if grant::entry(view, &self.identity).is_err() {
                    for tenant in
                        [Tenant::Session(run.session.id.clone()), Tenant::Run(run.id.clone())]
                    {
                        broker.retire(tenant, self.identity.clone());
                    }
                }
            }
        }
    }

    /// Only a running server can list its tools. If it is one that no call reaches unasked, then
    /// starting it is a person's to allow too.
    async fn consent_to_start(&self, guard: &Guard, view: &View) -> Result<Consent, Refusal> {
        let group = self.identity.group();
        let subjects = || match view.config.approvals.tools.get(&group) {
            Some(Approval::Allowlist(patterns)) if patterns.is_empty() => None,
            _ => Some(Vec::new()),
        };
        let request = || {
            let shown = grant::entry(view, &self.identity).ok().map(|it| masking::shown(&it));
            let arguments = serde_json::json!({"scope": self.identity.scope, "start": shown});
            Request { server: Some(self.grant_key()), ..Request::about(&group, arguments) }
        };
        guard.consent_without_call(&group, request, Tool::named(&group), subjects).await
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
        connecting: impl Future<Output = Result<Arc<Connection>, Failure>> + Send + 'static,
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
                        reader
                            .recorder
                            .event(EventKind::Notice { text: format!("{identity}: {problem}") });
                    }
                    if state.problem.take().is_some() {
                        reader
                            .recorder
                            .event(EventKind::Notice { text: format!("{identity} is ready now") });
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
        let _wait = run.waits.begin(&self.identity.to_string());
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
            run.recorder.event(EventKind::Notice { text: problem.clone() });
        }
        (self.problem, self.has_news) = (Some(problem), true);
    }
}
