//! A client of the socket API.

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
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::api::rpc::{self, Incoming};
use crate::api::{EVENT_METHOD, Error, ErrorCode, Event, MAX_LINE_BYTES, Method};

/// Unread events beyond this many hold up the connection, replies included.
const EVENT_BACKLOG: usize = 4096;

type Answer = Result<Box<RawValue>, Error>;

/// Calls that await their answer, or `None` once the connection has ended.
type Pending = Mutex<Option<HashMap<u64, oneshot::Sender<Answer>>>>;

/// One connection. Calls may run concurrently; dropping the client hangs up.
pub struct Client {
    next_id: AtomicU64,
    requests: mpsc::Sender<String>,
    pending: Arc<Pending>,
    _connection: AbortOnDropHandle<()>,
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
        let pending = Arc::new(Mutex::new(Some(HashMap::new())));
        let connection = tokio::spawn({
            let pending = Arc::clone(&pending);
            async move {
                tokio::select! {
                    () = receive(reader, &pending, events) => {}
                    () = send(writer, unsent) => {}
                }
                pending.lock().take();
            }
        });
        let _connection = AbortOnDropHandle::new(connection);
        (Self { next_id: AtomicU64::new(1), requests, pending, _connection }, Events(unread))
    }

    pub async fn call<M: Method>(&self, params: M) -> Result<M::Result, Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let line =
            rpc::request(id, M::NAME, params).map_err(|e| ErrorCode::InvalidParams.with(e))?;
        // The supervisor could not tell which call an overlong line was, so none would be answered.
        if line.len() > MAX_LINE_BYTES {
            let message = format!("the request is over the limit of {} MiB", MAX_LINE_BYTES >> 20);
            return Err(ErrorCode::LineTooLong.with(message));
        }
        let gone = || ErrorCode::Disconnected.with("the supervisor went away before it answered");
        let (answer, answered) = oneshot::channel();
        self.pending.lock().as_mut().ok_or_else(gone)?.insert(id, answer);
        self.requests.send(line).await.map_err(|_| gone())?;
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

async fn receive(reader: impl AsyncRead + Unpin, pending: &Pending, events: mpsc::Sender<Event>) {
    let mut lines = BufReader::new(reader).lines();
    while let Ok(Some(line)) = lines.next_line().await
        && let Ok(message) = serde_json::from_str::<Incoming>(&line)
    {
        if let Some(id) = message.id.and_then(|id| id.as_u64())
            && let Some(caller) = pending.lock().as_mut().and_then(|calls| calls.remove(&id))
        {
            let answer = match message.error {
                Some(fault) => Err(fault.into()),
                None => Ok(message.result.unwrap_or_default()),
            };
            caller.send(answer).ok();
        } else if message.method.as_deref() == Some(EVENT_METHOD)
            // A newer supervisor may send types of event that this client does not know.
            && let Ok(event) = serde_json::from_str(message.params.unwrap_or_default().get())
        {
            events.send(event).await.ok();
        }
    }
}
