//! Requests to a server that is ready. Many runs share it, and each hears only of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use brood_protocol::ToolOutput;
use humantime::format_duration;
use parking_lot::Mutex;
use rmcp::model::{self as mcp, ClientRequest, ProgressToken, ServerResult};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    PeerRequestOptions, RequestHandle, RunningService,
};
use rmcp::transport::Transport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::{SetOnce, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::backlog::Bounded;
use super::http::Advice;
use super::{ServerFailure, ToolCatalog, content, explain};
use crate::resources::Server;

const MAX_PAGES: usize = 1000;
const MAX_LISTED: usize = 10_000;
const MAX_LISTED_BYTES: usize = 32 << 20;

/// A server may answer a call with a state to send back, again and again while it works.
const MAX_ROUNDS: usize = 100;
const ROUND_DELAY: Duration = Duration::from_millis(100);

/// No server is asked for its list, or for a subscription, more often than this.
const RELISTING_PACE: Duration = Duration::from_secs(1);

pub type Client = RunningService<RoleClient, ClientEvents>;
pub type Progress = mcp::ProgressNotificationParam;

#[derive(Clone, Copy)]
pub enum Listing {
    Tools,
    Resources,
    Templates,
}

pub struct Connection {
    peer: Peer<RoleClient>,
    handler: ClientEvents,
    advice: Advice,
    patience: Duration,
    /// With the count of changes that it is current for.
    catalog: tokio::sync::Mutex<Option<(u64, Arc<ToolCatalog>)>>,
    /// For a server that tells of no changes, and says how long its list holds.
    stale_at: Mutex<Option<Instant>>,
    requests: TaskTracker,
    retire: CancellationToken,
    ended: SetOnce<ServerFailure>,
    listener: Option<AbortOnDropHandle<()>>,
}

/// Asks for the latest revision, and falls back to the handshake of the earlier ones.
pub fn either_revision() -> ClientLifecycleMode {
    let preferred_versions = vec![mcp::ProtocolVersion::LATEST];
    ClientLifecycleMode::Auto { preferred_versions, legacy_version: None }
}

/// How to greet a server that [`either_revision`] failed with.
pub fn other_revision(failure: &ClientInitializeError) -> ClientLifecycleMode {
    match failure {
        // A new server that was slow to start has been taken for an old one.
        ClientInitializeError::JsonRpcError(error)
            if error.code == mcp::ErrorCode::UNSUPPORTED_PROTOCOL_VERSION =>
        {
            ClientLifecycleMode::Discover { preferred_versions: vec![mcp::ProtocolVersion::LATEST] }
        }
        // Some old ones exit, or answer nonsense, unless `initialize` is the first request.
        _ => ClientLifecycleMode::Initialize,
    }
}

/// Hears a server. It offers no roots, sampling or elicitation, so a server can ask for nothing.
#[derive(Clone, Default)]
pub struct ClientEvents {
    changes: Arc<AtomicU64>,
    callers: Arc<Mutex<HashMap<ProgressToken, watch::Sender<Option<Progress>>>>>,
}

impl ClientEvents {
    pub async fn greet(
        transport: impl Transport<RoleClient> + 'static,
        mode: ClientLifecycleMode,
    ) -> Result<Client, ClientInitializeError> {
        Self::default().serve_with_lifecycle(Bounded::new(transport), mode).await
    }
}

impl ClientHandler for ClientEvents {
    fn get_info(&self) -> mcp::ClientConfig {
        let brood = mcp::Implementation::new("brood", env!("CARGO_PKG_VERSION"));
        mcp::ClientConfig::new(mcp::ClientCapabilities::default(), brood)
            .with_protocol_version(mcp::ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(&self, progress: Progress, _: NotificationContext<RoleClient>) {
        if let Some(caller) = self.callers.lock().get(&progress.progress_token) {
            caller.send_replace(Some(progress));
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }
}

impl Connection {
    pub(super) async fn new(
        client: &Client,
        server: &Server,
        advice: Advice,
        retire: CancellationToken,
    ) -> Arc<Self> {
        let (peer, handler) = (client.peer().clone(), client.service().clone());
        Arc::new(Self {
            listener: listen(&peer, Arc::clone(&handler.changes)).await,
            peer,
            handler,
            advice,
            patience: server.timeouts.call,
            catalog: None.into(),
            stale_at: None.into(),
            requests: TaskTracker::new(),
            retire,
            ended: SetOnce::new(),
        })
    }

    pub fn info(&self) -> Arc<mcp::ServerPeerInfo> {
        self.peer.peer_info().expect("a server that is ready has introduced itself")
    }

    /// How often its tools may have changed.
    pub fn changes(&self) -> u64 {
        if self.stale_at.lock().take_if(|at| *at <= Instant::now()).is_some() {
            self.handler.changes.fetch_add(1, Ordering::Relaxed);
        }
        self.handler.changes.load(Ordering::Relaxed)
    }

    pub async fn catalog(&self) -> Result<Arc<ToolCatalog>, ServerFailure> {
        let (mut known, changes) = (self.catalog.lock().await, self.changes());
        if let Some((_, catalog)) = known.as_ref().filter(|(current, _)| *current == changes) {
            return Ok(Arc::clone(catalog));
        }
        let tools = self.list(Listing::Tools).await?;
        let catalog = tokio::task::spawn_blocking(|| ToolCatalog::new(tools)).await;
        let catalog = Arc::new(catalog.map_err(|error| explain(&error))?);
        *known = Some((changes, Arc::clone(&catalog)));
        Ok(catalog)
    }

    /// Every page, as plain JSON, so that one malformed item costs only itself.
    pub async fn list(&self, listing: Listing) -> Result<Vec<Value>, ServerFailure> {
        let (mut items, mut cursor, mut bytes) = (Vec::new(), None, 0);
        for _ in 0..MAX_PAGES {
            let page = mcp::PaginatedRequestParams::default().with_cursor(cursor.clone());
            let (key, request) = match listing {
                Listing::Tools => ("tools", mcp::ListToolsRequest::with_param(page).into()),
                Listing::Resources => {
                    ("resources", mcp::ListResourcesRequest::with_param(page).into())
                }
                Listing::Templates => (
                    "resourceTemplates",
                    mcp::ListResourceTemplatesRequest::with_param(page).into(),
                ),
            };
            let mut page = match self.send(request, &|_| {}).await? {
                Err(error) if error.code == mcp::ErrorCode::METHOD_NOT_FOUND => return Ok(items),
                page => serde_json::to_value(page.map_err(refused)?).unwrap_or_default(),
            };
            if matches!(listing, Listing::Tools) && self.listener.is_none() {
                let lifetime = page["ttlMs"].as_u64().map(Duration::from_millis);
                *self.stale_at.lock() =
                    lifetime.and_then(|it| Instant::now().checked_add(it.max(RELISTING_PACE)));
            }
            bytes += page.to_string().len();
            items.extend(
                page.get_mut(key)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flat_map(std::mem::take),
            );
            match page["nextCursor"].as_str() {
                _ if items.len() > MAX_LISTED || bytes > MAX_LISTED_BYTES => break,
                Some(next) if Some(next) != cursor.as_deref() => cursor = Some(next.into()),
                _ => return Ok(items),
            }
        }
        let size = MAX_LISTED_BYTES >> 20;
        Err(format!(
            "its list is over the limit of {MAX_LISTED} items, {MAX_PAGES} pages or {size} MiB"
        ))
    }

    /// Dropping the future cancels the call on the server.
    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        tell: &(dyn Fn(&Progress) + Sync),
    ) -> Result<ToolOutput, ServerFailure> {
        let request = |state| {
            let mut params =
                mcp::CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.clone());
            params.request_state = state;
            mcp::CallToolRequest::new(params).into()
        };
        self.complete(request, tell).await
    }

    pub async fn read(&self, uri: &str) -> Result<ToolOutput, ServerFailure> {
        let request = |state| {
            let mut params = mcp::ReadResourceRequestParams::new(uri);
            params.request_state = state;
            mcp::ReadResourceRequest::new(params).into()
        };
        self.complete(request, &|_| {}).await
    }

    async fn complete(
        &self,
        request: impl Fn(Option<String>) -> ClientRequest,
        tell: &(dyn Fn(&Progress) + Sync),
    ) -> Result<ToolOutput, ServerFailure> {
        let (mut state, _in_flight) = (None, self.requests.token());
        for _ in 0..MAX_ROUNDS {
            match self.send(request(state), tell).await?.map_err(refused)? {
                ServerResult::InputRequiredResult(more) => {
                    if more.input_requests.is_some_and(|asked| !asked.is_empty()) {
                        return Err(
                            "it asks for a person's input, which brood does not give".into()
                        );
                    }
                    state = more.request_state;
                    sleep(ROUND_DELAY).await;
                }
                result => return Ok(content::output(result)),
            }
        }
        Err(format!("it had not finished after {MAX_ROUNDS} rounds"))
    }

    /// Sends a request once, and never again.
    async fn send(
        &self,
        request: ClientRequest,
        tell: &(dyn Fn(&Progress) + Sync),
    ) -> Result<Result<ServerResult, mcp::ErrorData>, ServerFailure> {
        let _in_flight = self.requests.token();
        let answer = async {
            let handle =
                self.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
            Pending::new(handle.await?, &self.handler).answer(self.patience, tell).await
        };
        let answer = tokio::select! {
            biased;
            answer = answer => answer,
            _ = self.ended.wait() => Err(ServiceError::TransportClosed),
        };
        Err(match answer {
            Ok(result) => return Ok(Ok(result)),
            Err(ServiceError::McpError(error)) => {
                if self.advice.has_lost_session(&error) {
                    self.retire.cancel();
                }
                return Ok(Err(error));
            }
            Err(ServiceError::Timeout { timeout }) => {
                format!(
                    "it was silent for {}, so the request is cancelled",
                    format_duration(timeout)
                )
            }
            Err(ServiceError::ResponseTooLarge { max_line_length }) => {
                format!("its reply is over the limit of {} MiB", max_line_length >> 20)
            }
            Err(ServiceError::TransportSend(error)) => {
                // The next call connects anew, and so picks up a restarted server or a new login.
                if !self.advice.is_about_one_request(&error) {
                    self.retire.cancel();
                }
                self.advice.on_sending(&error)
            }
            Err(ServiceError::TransportClosed) => {
                // An HTTP server can drop one request's stream and live on.
                let why = timeout(Duration::from_secs(2), self.ended.wait()).await.ok();
                self.retire.cancel();
                let why = why.map_or("its connection was cut", String::as_str);
                format!("it is unknown whether the request took effect, since {why}")
            }
            Err(error) => explain(&error),
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }

    /// Returns when no request is in flight.
    pub(super) async fn drained(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    /// Fails what is in flight.
    pub(super) fn end(&self, why: ServerFailure) {
        self.ended.set(why).ok();
    }
}

/// A request that the server is told to drop, unless it is answered.
struct Pending<'a> {
    handle: Option<RequestHandle<RoleClient>>,
    token: ProgressToken,
    handler: &'a ClientEvents,
    progress: watch::Receiver<Option<Progress>>,
}

impl<'a> Pending<'a> {
    fn new(handle: RequestHandle<RoleClient>, handler: &'a ClientEvents) -> Self {
        let ((caller, progress), token) = (watch::channel(None), handle.progress_token.clone());
        handler.callers.lock().insert(token.clone(), caller);
        Self { handle: Some(handle), token, handler, progress }
    }

    /// Progress renews the server's `patience`.
    async fn answer(
        mut self,
        patience: Duration,
        tell: &(dyn Fn(&Progress) + Sync),
    ) -> Result<ServerResult, ServiceError> {
        while let Some(handle) = &mut self.handle {
            tokio::select! {
                biased;
                Ok(()) = self.progress.changed() => self.progress.borrow().iter().for_each(tell),
                answer = &mut handle.rx => {
                    self.handle = None;
                    return answer.unwrap_or(Err(ServiceError::TransportClosed));
                }
                () = sleep(patience) => break,
            }
        }
        Err(ServiceError::Timeout { timeout: patience })
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.handler.callers.lock().remove(&self.token);
        if let Some(handle) = self.handle.take() {
            tokio::spawn(handle.cancel(Some("its caller has gone".into())));
        }
    }
}

/// Since the 2026-07-28 revision, a server tells of changes only those who subscribe.
async fn listen(peer: &Peer<RoleClient>, changes: Arc<AtomicU64>) -> Option<AbortOnDropHandle<()>> {
    let info = peer.peer_info().filter(|info| !info.protocol_version.has_initialize())?;
    info.capabilities.tools.as_ref()?.list_changed.filter(|tells| *tells)?;
    let mut filter = mcp::SubscriptionFilter::default();
    filter.tools_list_changed = Some(true);
    let subscribing = timeout(Duration::from_secs(5), peer.listen(filter.clone()));
    let (mut subscription, peer) = (subscribing.await.ok()?.ok()?, peer.clone());
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            while let Ok(Some(_)) = subscription.next().await {
                changes.fetch_add(1, Ordering::Relaxed);
            }
            sleep(RELISTING_PACE).await;
            let renewed = peer.listen(filter.clone()).await;
            changes.fetch_add(1, Ordering::Relaxed);
            let Ok(renewed) = renewed else { return };
            subscription = renewed;
        }
    })))
}

fn refused(error: mcp::ErrorData) -> ServerFailure {
    crate::base::secrets::mask(&format!(
        "it answered with error {}: {}",
        error.code.0, error.message
    ))
    .into()
}
