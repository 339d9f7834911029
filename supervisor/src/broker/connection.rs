//! Requests to a server that is ready. Many runs share it, and each hears only of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use brood_protocol::ToolOutput;
use humantime::format_duration;
use parking_lot::Mutex;
use rmcp::model::{self as mcp, ClientRequest, ElicitResult, ElicitationAction, ServerResult};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, InboundStreamOrigin,
    NotificationContext, PeerRequestOptions, RequestContext, RequestHandle, RunningService,
};
use rmcp::transport::Transport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::sync::{SetOnce, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::backlog::Bounded;
use super::callers::{Ask, Caller, Callers, End};
use super::http::Advice;
use super::{ServerFailure, ToolCatalog, content, explain};
use crate::resources::Server;

const MAX_PAGES: usize = 1000;
const MAX_LISTED: usize = 10_000;
const MAX_LISTED_BYTES: usize = 32 << 20;

/// A server may answer a call with a state to send back, again and again while it works.
const MAX_ROUNDS: usize = 100;
const ROUND_DELAY: Duration = Duration::from_millis(100);

/// A server of 2025-11-25 refuses a call with this until a person has visited its pages.
const VISIT_REQUIRED: mcp::ErrorCode = mcp::ErrorCode(-32042);

const ELICITATION: &str = "elicitation/create";

/// No server is asked for its list, or for a subscription, more often than this.
const RELISTING_PACE: Duration = Duration::from_secs(1);

pub type Client = RunningService<RoleClient, ClientEvents>;
pub type Greeted = Result<Client, ClientInitializeError>;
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

/// Hears a server. It offers no roots or sampling, so a server can ask only a person.
#[derive(Clone, Default)]
pub struct ClientEvents {
    changes: Arc<AtomicU64>,
    callers: Arc<Callers>,
}

impl ClientEvents {
    pub async fn greet(
        transport: impl Transport<RoleClient> + 'static,
        mode: ClientLifecycleMode,
    ) -> Greeted {
        Self::default().serve_with_lifecycle(Bounded::new(transport), mode).await
    }

    async fn ask(&self, question: Value, context: &RequestContext<RoleClient>) -> ElicitResult {
        let origin = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id),
            Some(InboundStreamOrigin::Unassociated) | None => None,
        };
        let answer = context.ct.run_until_cancelled(self.callers.ask(question, origin)).await;
        answer.unwrap_or(ElicitResult::new(ElicitationAction::Cancel))
    }
}

impl ClientHandler for ClientEvents {
    fn get_info(&self) -> mcp::ClientConfig {
        let brood = mcp::Implementation::new("brood", env!("CARGO_PKG_VERSION"));
        let mut elicitation = mcp::ElicitationCapability::default();
        (elicitation.form, elicitation.url) = (Some(Default::default()), Some(Default::default()));
        let mut capabilities = mcp::ClientCapabilities::default();
        capabilities.elicitation = Some(elicitation);
        mcp::ClientConfig::new(capabilities, brood)
            .with_protocol_version(mcp::ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(&self, progress: Progress, _: NotificationContext<RoleClient>) {
        self.callers.tell(progress);
    }

    async fn create_elicitation(
        &self,
        question: mcp::ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, mcp::ErrorData> {
        Ok(self.ask(json!(question), &context).await)
    }

    /// A form that goes beyond the specification's few types comes here.
    async fn on_custom_request(
        &self,
        request: mcp::CustomRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<mcp::CustomResult, mcp::ErrorData> {
        if request.method != ELICITATION {
            return Err(mcp::ErrorData::new(
                mcp::ErrorCode::METHOD_NOT_FOUND,
                request.method,
                None,
            ));
        }
        let answer = self.ask(request.params.unwrap_or_default(), &context).await;
        Ok(mcp::CustomResult(json!(answer)))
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
            let mut page = match self.send(request, &|_| {}, None).await? {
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
        ask: &Ask,
    ) -> Result<ToolOutput, ServerFailure> {
        let request = |state, answers| {
            let mut params =
                mcp::CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.clone());
            (params.request_state, params.input_responses) = (state, answers);
            mcp::CallToolRequest::new(params).into()
        };
        self.complete(request, tell, ask).await
    }

    pub async fn read(&self, uri: &str, ask: &Ask) -> Result<ToolOutput, ServerFailure> {
        let request = |state, answers| {
            let mut params = mcp::ReadResourceRequestParams::new(uri);
            (params.request_state, params.input_responses) = (state, answers);
            mcp::ReadResourceRequest::new(params).into()
        };
        self.complete(request, &|_| {}, ask).await
    }

    /// Sends a request again for as long as the server says that it needs more.
    async fn complete(
        &self,
        request: impl Fn(Option<String>, Option<mcp::InputResponses>) -> ClientRequest,
        tell: &(dyn Fn(&Progress) + Sync),
        ask: &Ask,
    ) -> Result<ToolOutput, ServerFailure> {
        let (mut state, mut answers, _in_flight) = (None, None, self.requests.token());
        let mut was_refused = false;
        for _ in 0..MAX_ROUNDS {
            let more = match self
                .send(request(state.take(), answers.take()), tell, Some(ask))
                .await?
            {
                Ok(ServerResult::InputRequiredResult(more)) => json!(more),
                Ok(ServerResult::CustomResult(more))
                    if more.0["resultType"] == "input_required" =>
                {
                    more.0
                }
                Ok(result) => return Ok(content::output(result)),
                Err(error) if error.code == VISIT_REQUIRED && visit(&error, ask).await => continue,
                Err(error) => return Err(refused(error)),
            };
            state = more["requestState"].as_str().map(Into::into);
            let Some(questions) = more["inputRequests"].as_object().filter(|it| !it.is_empty())
            else {
                sleep(ROUND_DELAY).await;
                continue;
            };
            if was_refused {
                return Err("it insists on a question that was not answered".into());
            }
            for (key, question) in questions {
                if question["method"] != ELICITATION {
                    return Err("it asks for sampling or roots, which brood does not offer".into());
                }
                let answer = ask(question["params"].clone()).await;
                was_refused |= answer.action != ElicitationAction::Accept;
                answers.get_or_insert_default().insert(key.clone(), json!(answer));
            }
        }
        Err(format!("it had not finished after {MAX_ROUNDS} rounds"))
    }

    /// Sends a request once, and never again.
    async fn send(
        &self,
        request: ClientRequest,
        tell: &(dyn Fn(&Progress) + Sync),
        ask: Option<&Ask>,
    ) -> Result<Result<ServerResult, mcp::ErrorData>, ServerFailure> {
        let _in_flight = self.requests.token();
        let answer = async {
            let handle =
                self.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
            Pending::new(handle.await?, &self.handler.callers, ask)
                .answer(self.patience, tell)
                .await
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
    caller: Arc<Caller>,
    callers: &'a Callers,
    progress: watch::Receiver<Option<Progress>>,
}

impl<'a> Pending<'a> {
    fn new(handle: RequestHandle<RoleClient>, callers: &'a Callers, ask: Option<&Ask>) -> Self {
        let (sender, progress) = watch::channel(None);
        let caller = Arc::new(Caller {
            id: handle.id.clone(),
            token: handle.progress_token.clone(),
            progress: sender,
            ask: ask.cloned(),
            end: SetOnce::new(),
        });
        callers.add(Arc::clone(&caller));
        Self { handle: Some(handle), caller, callers, progress }
    }

    /// Progress renews the server's `patience`, and so does the answer to a question.
    async fn answer(
        mut self,
        patience: Duration,
        tell: &(dyn Fn(&Progress) + Sync),
    ) -> Result<ServerResult, ServiceError> {
        let mut questions = self.callers.open_questions();
        while let Some(handle) = &mut self.handle {
            let is_asking = *questions.borrow_and_update() > 0;
            tokio::select! {
                biased;
                Ok(()) = self.progress.changed() => self.progress.borrow().iter().for_each(tell),
                answer = &mut handle.rx => {
                    self.handle = None;
                    return answer.unwrap_or(Err(ServiceError::TransportClosed));
                }
                Ok(()) = questions.changed() => {}
                () = sleep(patience), if !is_asking => break,
            }
        }
        Err(ServiceError::Timeout { timeout: patience })
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let end = if self.handle.is_some() { End::Abandoned } else { End::Answered };
        self.callers.remove(&self.caller, end);
        if let Some(handle) = self.handle.take() {
            tokio::spawn(handle.cancel(Some("its caller has gone".into())));
        }
    }
}

/// Whether a person has been to each page that `refusal` names.
async fn visit(refusal: &mcp::ErrorData, ask: &Ask) -> bool {
    let pages = refusal.data.as_ref().and_then(|data| data["elicitations"].as_array());
    let Some(pages) = pages.filter(|it| !it.is_empty()) else { return false };
    for page in pages {
        if ask(page.clone()).await.action != ElicitationAction::Accept {
            return false;
        }
    }
    true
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
