//! The server on loopback that one run's agent calls, for its model and for brood's tools.
//!
//! It takes only that run's token, and ends with the run's process.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::response::{IntoResponse, Response};
use brood_protocol::api::Error;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::wire::ToolUpdate;
use super::{model_gateway, tool_server};
use crate::models::Finish;
use crate::policy::runners::TOOLS_PATH;
use crate::runs::RunHandle;
use crate::runs::tools::Guard;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Where each API has its key.
const KEY_HEADERS: [&str; 4] = ["api-key", "authorization", "x-api-key", "x-goog-api-key"];

pub struct LocalServer {
    pub address: SocketAddr,
    pub shared: Arc<Shared>,
    pub for_driver: mpsc::Receiver<ToDriver>,
    _task: AbortOnDropHandle<()>,
}

/// What the server and the run's driver share.
pub struct Shared {
    pub run: Arc<RunHandle>,
    pub guard: Guard,
    pub token: String,
    pub state: Mutex<State>,
    pub to_driver: mpsc::Sender<ToDriver>,
}

/// The driver takes these after all that the agent has written by then.
pub enum ToDriver {
    /// A hook asks about a call.
    Ask(Box<ToolUpdate>, oneshot::Sender<Result<(), String>>),
    /// What the agent has said since its last call is no part of its answer.
    VoidText(oneshot::Sender<()>),
}

#[derive(Default)]
pub struct State {
    /// The model requests that were turns of the agent's loop.
    pub turns: u32,
    /// Whether any model request has come since the driver last asked.
    pub was_called: bool,
    pub has_had_turn: bool,
    /// How the last of its loop's requests ended.
    pub ending: Option<Result<Finish, Error>>,
    /// The text of that reply, if its stream broke.
    pub cut_reply: Option<String>,
    /// What was last given to `submit`.
    pub submitted: Option<Value>,
    open_requests: usize,
    last_request_ended: Option<Instant>,
}

/// Held while a request is served.
pub struct Busy(Arc<Shared>);

impl LocalServer {
    pub fn start(run: &Arc<RunHandle>) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let (to_driver, for_driver) = mpsc::channel(1);
        let shared = Arc::new(Shared {
            to_driver,
            run: Arc::clone(run),
            guard: Guard::new(Arc::clone(run), Vec::new()),
            token: format!("brood-{:032x}", u128::from_ne_bytes(random)),
            state: Mutex::default(),
        });
        let address = listener.local_addr()?;
        let task = tokio::spawn(accept(TcpListener::from_std(listener)?, Arc::clone(&shared)));
        Ok(Self { address, shared, for_driver, _task: AbortOnDropHandle::new(task) })
    }
}

impl Shared {
    /// `None` while a request is open.
    pub fn idle_for(&self) -> Option<Duration> {
        let state = self.state.lock();
        (state.open_requests == 0)
            .then(|| state.last_request_ended.map_or(Duration::MAX, |it| it.elapsed()))
    }

    /// A request on the side, as for a title, says nothing of how the work went.
    pub fn note_ending(&self, is_turn: bool, ending: Result<Finish, Error>) {
        let mut state = self.state.lock();
        if is_turn || !state.has_had_turn {
            state.ending = Some(ending);
        }
    }

    pub fn busy(self: &Arc<Self>) -> Busy {
        self.state.lock().open_requests += 1;
        Busy(Arc::clone(self))
    }

    fn admits(&self, request: &Request<Incoming>) -> bool {
        let values =
            KEY_HEADERS.iter().filter_map(|name| request.headers().get(*name)?.to_str().ok());
        let mut keys = values.map(|value| value.trim_start_matches("Bearer "));
        keys.any(|key| key.as_bytes().ct_eq(self.token.as_bytes()).into())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.open_requests -= 1;
        state.last_request_ended = Some(Instant::now());
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                let Ok((stream, _)) = accepted else { continue };
                stream.set_nodelay(true).ok();
                let shared = Arc::clone(&shared);
                let service = service_fn(move |request| answer(Arc::clone(&shared), request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        }
    }
}

async fn answer(shared: Arc<Shared>, request: Request<Incoming>) -> Result<Response, Infallible> {
    if !shared.admits(&request) {
        return Ok(refusal(StatusCode::UNAUTHORIZED, "that is not this run's key"));
    }
    if request.method() != Method::POST {
        return Ok(refusal(StatusCode::METHOD_NOT_ALLOWED, "it takes only POST"));
    }
    let (head, body) = request.into_parts();
    Ok(match to_bytes(Body::new(body), MAX_REQUEST_BYTES).await {
        Ok(body) if head.uri.path() == TOOLS_PATH => tool_server::answer(&shared, &body).await,
        Ok(body) => model_gateway::answer(shared, &head, &body).await,
        Err(error) => refusal(StatusCode::PAYLOAD_TOO_LARGE, &error.to_string()),
    })
}

/// In a shape that each API's clients show.
pub fn refusal(status: StatusCode, why: &str) -> Response {
    let error =
        json!({"type": "invalid_request_error", "message": format!("brood's gateway: {why}")});
    (status, Json(json!({"type": "error", "error": error}))).into_response()
}
