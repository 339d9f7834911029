//! One incarnation of a server, from resolving its entry until nothing of it is left.

use std::sync::Arc;
use std::time::Duration;

use humantime::format_duration;
use parking_lot::Mutex;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{
    Client, ClientEvents, Connection, Greeted, either_revision, other_revision,
};
use super::grant::Grant;
use super::probe::Probing;
use super::resolve::{Resolved, Target, resolve};
use super::screen::screened;
use super::stdio::Process;
use super::{Machine, ServerFailure, http};
use crate::base::json::surrogates::mended;
use crate::policy::confinement::server::ServerAccess;
use crate::resources::Server;

/// How long it may take to tell a server that its session is over.
const FAREWELL: Duration = Duration::from_millis(100);

pub struct ServerIncarnation {
    pub(super) server: Arc<Server>,
    access: Option<ServerAccess>,
    pub(super) began: Instant,
    machine: Arc<Machine>,
    pid: Mutex<Option<u32>>,
    ready: SetOnce<Result<Arc<Connection>, ServerFailure>>,
    failure: SetOnce<(Instant, ServerFailure)>,
    stop: CancellationToken,
    /// It takes no new calls. A stop implies this.
    retire: CancellationToken,
    gone: CancellationToken,
}

impl ServerIncarnation {
    pub(super) fn new(grant: &Grant, machine: Arc<Machine>) -> Arc<Self> {
        let stop = CancellationToken::new();
        Arc::new(Self {
            server: Arc::clone(&grant.details().server),
            access: grant.details().access.clone(),
            began: Instant::now(),
            machine,
            pid: Mutex::default(),
            ready: SetOnce::new(),
            failure: SetOnce::new(),
            retire: stop.child_token(),
            stop,
            gone: CancellationToken::new(),
        })
    }

    /// Whether its entry and its sandbox are still as `grant` has them.
    pub(super) fn fits(&self, grant: &Grant) -> bool {
        self.server == grant.details().server && self.access == grant.details().access
    }

    pub(super) async fn live(
        self: Arc<Self>,
        grant: Grant,
        before: Option<Arc<Self>>,
        not_before: Instant,
    ) {
        let _gone = self.gone.clone().drop_guard();
        let (mut process, patience) = (None, self.server.timeouts.start);
        let start = async {
            // The one before may hold a port or a lock, but its calls in flight delay nobody.
            if let Some(before) = before.filter(|it| it.connection().is_none_or(|it| it.is_idle()))
            {
                before.gone.cancelled().await;
            }
            sleep_until(not_before).await;
            let late = |_| format!("it was not ready within {}", format_duration(patience));
            timeout(patience, self.start(&grant, &mut process)).await.map_err(late)?
        };
        let started = self.retire.run_until_cancelled(start).await;
        drop(grant);
        match started.unwrap_or_else(|| Err("it was stopped before it was ready".into())) {
            Ok((client, connection)) => self.serve(client, connection, &mut process).await,
            Err(why) => {
                let why =
                    self.fail(why + &process.as_ref().map(Process::last_words).unwrap_or_default());
                self.ready.set(Err(why)).ok();
            }
        }
        if let Some(process) = process {
            process.stop().await;
        }
    }

    async fn start(
        &self,
        grant: &Grant,
        process: &mut Option<Process>,
    ) -> Result<(Client, Arc<Connection>), ServerFailure> {
        let resolved = resolve(grant, &self.machine).await?;
        let greeted = match resolved.target() {
            Target::Http(remote) => {
                let streamable = self.greet_in_any_revision(&resolved, process);
                http::greet_on_either_transport(remote, streamable).await?
            }
            Target::Stdio(..) => self.greet_in_any_revision(&resolved, process).await?,
        };
        let advice = http::Advice::new(grant, &resolved);
        let client = match (greeted, process) {
            (Ok(client), _) => client,
            (
                Err(
                    ClientInitializeError::ConnectionClosed(_)
                    | ClientInitializeError::TransportError { .. },
                ),
                Some(process),
            ) => {
                return Err(process.cause().await);
            }
            (Err(error), _) => return Err(advice.on_greeting(&error)),
        };
        let connection = Connection::new(&client, &self.server, advice, self.retire.clone()).await;
        Ok((client, connection))
    }

    async fn greet_in_any_revision(
        &self,
        resolved: &Resolved,
        process: &mut Option<Process>,
    ) -> Result<Greeted, ServerFailure> {
        match self.greet(resolved, process, either_revision()).await? {
            Err(error) if error.auth_challenge().is_none() => {
                self.greet(resolved, process, other_revision(&error)).await
            }
            greeted => Ok(greeted),
        }
    }

    async fn greet(
        &self,
        resolved: &Resolved,
        process: &mut Option<Process>,
        mode: ClientLifecycleMode,
    ) -> Result<Greeted, ServerFailure> {
        Ok(match resolved.target() {
            Target::Stdio(orders, sandbox) => {
                if let Some(earlier) = process.take() {
                    earlier.stop().await;
                }
                let (started, (stdout, stdin)) =
                    Process::start(&self.machine.launcher, orders, sandbox.clone()).await?;
                *self.pid.lock() = Some(process.insert(started).pid);
                ClientEvents::greet(Probing::new(screened(mended(stdout), stdin)), mode).await
            }
            Target::Http(remote) => http::greet(remote, mode).await?,
        })
    }

    async fn serve(
        &self,
        client: Client,
        connection: Arc<Connection>,
        process: &mut Option<Process>,
    ) {
        self.ready.set(Ok(Arc::clone(&connection))).ok();
        let (hang_up, mut closed) = (client.cancellation_token(), std::pin::pin!(client.waiting()));
        let retired = async {
            self.retire.cancelled().await;
            self.stop.run_until_cancelled(connection.drained()).await
        };
        // When a server exits, its keeper ends whatever else holds its pipes.
        let has_failed = tokio::select! {
            _ = retired => false,
            _ = &mut closed => true,
        };
        let why = match process {
            Some(process) if has_failed => self.fail(process.cause().await + &process.last_words()),
            None if has_failed => self.fail("its connection was closed".into()),
            _ => "it was stopped".into(),
        };
        connection.end(why);
        hang_up.cancel();
        if !has_failed {
            timeout(FAREWELL, closed).await.ok();
            // Its stdin is closed, and it may have things to save.
            if let Some(process) = process {
                self.machine.shutdown.run_until_cancelled(process.cause()).await;
            }
        }
    }

    fn fail(&self, mut why: ServerFailure) -> ServerFailure {
        why.extend(self.access.iter().map(|access| format!("; {}", access.advice())));
        if !self.is_retired() {
            self.failure.set((Instant::now(), why.clone())).ok();
        }
        why
    }

    pub(super) async fn ready(&self) -> Result<Arc<Connection>, ServerFailure> {
        let ready = tokio::select! {
            biased;
            ready = self.ready.wait() => ready.clone(),
            () = self.gone.cancelled() => Err("brood failed while starting it".into()),
        };
        ready.map_err(|why| format!("it cannot start: {why}"))
    }

    pub(super) fn connection(&self) -> Option<&Arc<Connection>> {
        self.ready.get()?.as_ref().ok()
    }

    pub(super) fn failed_at(&self) -> Option<Instant> {
        self.failure.get().map(|(at, _)| *at)
    }

    pub(super) fn retire(&self) {
        self.retire.cancel();
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retire.is_cancelled() || self.is_gone()
    }

    pub(super) fn is_gone(&self) -> bool {
        self.gone.is_cancelled()
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.pid.lock().filter(|_| !self.is_gone())
    }

    pub(super) fn state(&self) -> String {
        match self.failure.get() {
            Some((_, why)) => format!("failed: {why}"),
            None if self.is_gone() => "stopped".into(),
            None if self.is_retired() => "stopping".into(),
            None if self.ready.initialized() => "ready".into(),
            None => "starting".into(),
        }
    }
}
