//! A client of the socket API. `examples/delegate.rs` is a whole host.

mod host;
mod session;
mod sidecar;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::tokio::prelude::*;
use interprocess::local_socket::{GenericFilePath, ToFsName};
use parking_lot::Mutex;
use serde_json::value::RawValue;
pub use session::Session;
pub use sidecar::Sidecar;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::api::rpc::{self, Incoming};
use crate::api::{
    EVENT_METHOD, Error, ErrorCode, Event, HOST_CALL_METHOD, HOST_CANCEL_METHOD, MAX_LINE_BYTES,
    Method,
};

/// Unread events beyond this many hold up the connection, replies included.
const EVENT_BACKLOG: usize = 4096;

type Answer = Result<Box<RawValue>, Error>;

/// One connection. Calls may run concurrently; dropping the last clone hangs up.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    _connection: Arc<AbortOnDropHandle<()>>,
}

struct Shared {
    next_id: AtomicU64,
    requests: mpsc::Sender<String>,
    /// Calls that await their answer, or `None` once the connection has ended.
    pending: Mutex<Option<HashMap<u64, oneshot::Sender<Answer>>>>,
    host: host::Host,
}

/// The events of every session that a [`Client`] subscribes to. Read them or drop this.
pub struct Events(mpsc::Receiver<Event>);

impl Events {
    /// The next event, or `None` once the connection has ended.
    pub async fn next(&mut self) -> Option<Event> {
        self.0.recv().await
    }
}

impl Client {
    pub async fn connect(socket: &Path) -> io::Result<(Self, Events)> {
        Ok(Self::over(Stream::connect(socket.to_fs_name::<GenericFilePath>()?).await?))
    }

    pub fn over(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> (Self, Events) {
        let (reader, writer) = tokio::io::split(stream);
        let (requests, unsent) = mpsc::channel(64);
        let (events, unread) = mpsc::channel(EVENT_BACKLOG);
        let pending = Mutex::new(Some(HashMap::new()));
        let shared = Arc::new(Shared {
            next_id: AtomicU64::new(1),
            requests,
            pending,
            host: host::Host::default(),
        });
        let connection = tokio::spawn({
            let shared = Arc::clone(&shared);
            async move {
                tokio::select! {
                    () = shared.receive(reader, events) => {}
                    () = send(writer, unsent) => {}
                }
                shared.pending.lock().take();
                shared.host.cancel_all();
            }
        });
        (Self { shared, _connection: Arc::new(AbortOnDropHandle::new(connection)) }, Events(unread))
    }

    pub async fn call<M: Method>(&self, params: M) -> Result<M::Result, Error> {
        let id = self.shared.next_id.fetch_add(1, Ordering::Relaxed);
        let line =
            rpc::request(id, M::NAME, params).map_err(|e| ErrorCode::InvalidParams.with(e))?;
        // The supervisor could not tell which call an overlong line was, so none would be answered.
        if line.len() > MAX_LINE_BYTES {
            let message = format!("the request is over the limit of {} MiB", MAX_LINE_BYTES >> 20);
            return Err(ErrorCode::LineTooLong.with(message));
        }
        let gone = || ErrorCode::Disconnected.with("the supervisor went away before it answered");
        let (answer, answered) = oneshot::channel();
        self.shared.pending.lock().as_mut().ok_or_else(gone)?.insert(id, answer);
        self.shared.requests.send(line).await.map_err(|_| gone())?;
        let result = answered.await.map_err(|_| gone())??;
        serde_json::from_str(result.get()).map_err(|error| {
            ErrorCode::UnsupportedVersion.with(format!("unexpected answer to {}: {error}", M::NAME))
        })
    }
}

async fn send(mut writer: impl AsyncWrite + Unpin, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await
        && writer.write_all(line.as_bytes()).await.is_ok()
    {}
}

impl Shared {
    async fn receive(&self, reader: impl AsyncRead + Unpin, events: mpsc::Sender<Event>) {
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await
            && let Ok(message) = serde_json::from_str::<Incoming>(&line)
        {
            // A newer supervisor may send notifications and events that this client does not know.
            let params = message.params.as_deref().map_or("null", RawValue::get);
            match message.method.as_deref() {
                None => self.settle(message),
                Some(EVENT_METHOD) if let Ok(event) = serde_json::from_str(params) => {
                    _ = events.send(event).await
                }
                Some(HOST_CALL_METHOD) if let Ok(call) = serde_json::from_str(params) => {
                    self.host.start(call, self.requests.clone())
                }
                Some(HOST_CANCEL_METHOD) if let Ok(cancel) = serde_json::from_str(params) => {
                    self.host.cancel(&cancel)
                }
                Some(_) => {}
            }
        }
    }

    fn settle(&self, Incoming { id, result, error, .. }: Incoming) {
        let caller = id.and_then(|id| self.pending.lock().as_mut()?.remove(&id.as_u64()?));
        caller.map(|caller| {
            caller.send(error.map_or(Ok(result.unwrap_or_default()), |fault| Err(fault.into())))
        });
    }
}
