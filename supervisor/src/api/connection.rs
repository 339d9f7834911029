//! One client: its requests run side by side, and it is sent lines only as fast as it reads them.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::rpc::{self, Incoming};
use brood_protocol::api::{ErrorCode, Node};
use futures_util::StreamExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;
use tokio_util::codec::FramedRead;
use tokio_util::task::AbortOnDropHandle;

use super::lines::Lines;
use super::{Backend, Caller};
use crate::base::json::shape;
use crate::base::json::surrogates::mended;
use crate::base::service::{Describe, describe, later};
use crate::launcher::Stream;

const OUTBOX_LINES: usize = 256;
const MAX_OPEN_REQUESTS: usize = 16_384;

/// How long a client that has stopped writing, or is being hung up on, has to read its answers.
const LINGER: Duration = Duration::from_secs(2);

pub struct ConnectionActor;

pub enum ConnectionMessage {
    HangUp,
    Closed,
    Describe(RpcReplyPort<Node>),
}

impl Describe for ConnectionMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct Connection {
    caller: Arc<Caller>,
    _carrying: AbortOnDropHandle<()>,
}

impl Actor for ConnectionActor {
    type Msg = ConnectionMessage;
    type State = Connection;
    type Arguments = (Backend, Box<dyn Stream>);

    async fn pre_start(
        &self,
        myself: ActorRef<ConnectionMessage>,
        (backend, stream): Self::Arguments,
    ) -> Result<Connection, ActorProcessingErr> {
        let (outbox, unsent) = mpsc::channel(OUTBOX_LINES);
        let caller = Arc::new(Caller::new(backend, outbox));
        let _carrying = later(myself, carry(Arc::clone(&caller), stream, unsent));
        Ok(Connection { caller, _carrying })
    }

    async fn handle(
        &self,
        myself: ActorRef<ConnectionMessage>,
        message: ConnectionMessage,
        Connection { caller, .. }: &mut Connection,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ConnectionMessage::HangUp => caller.owner.cancel(),
            ConnectionMessage::Closed => myself.stop(None),
            ConnectionMessage::Describe(reply) => {
                let detail = format!("requests and subscriptions: {}", caller.tasks.len());
                describe(Node::service("Connection", detail), reply);
            }
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.caller.owner.cancel();
        self.caller.closed.cancel();
    }
}

async fn carry(
    caller: Arc<Caller>,
    stream: Box<dyn Stream>,
    unsent: mpsc::Receiver<Arc<str>>,
) -> ConnectionMessage {
    let (reader, writer) = tokio::io::split(stream);
    let read_then_linger = async {
        caller.owner.run_until_cancelled(read(&caller, reader)).await;
        caller.owner.cancel();
        caller.tasks.close();
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        () = read_then_linger => {}
        _ = write(&caller, writer, unsent) => {}
    }
    ConnectionMessage::Closed
}

async fn read(caller: &Arc<Caller>, reader: impl AsyncRead + Unpin) {
    let mut lines = FramedRead::new(mended(reader), Lines::default());
    while let Some(Ok(line)) = lines.next().await {
        let accepted = match line {
            Ok(line) => accept(caller, &line),
            Err(error) => Err(rpc::failure(&Value::Null, error)),
        };
        if let Err(refusal) = accepted {
            caller.outbox.send(refusal.into()).await.ok();
        }
    }
}

/// Starts serving the request on `line`, or gives the line that refuses it.
fn accept(caller: &Arc<Caller>, line: &[u8]) -> Result<(), String> {
    if line.trim_ascii().is_empty() {
        return Ok(());
    }
    let Incoming { id, method, params, .. } = serde_json::from_slice(line).map_err(|error| {
        let code = if error.is_data() { ErrorCode::InvalidRequest } else { ErrorCode::ParseError };
        rpc::failure(
            &Value::Null,
            code.with(format!("a line must be one JSON-RPC request object: {error}")),
        )
    })?;
    let refuse = |code: ErrorCode, message: String| {
        Err(rpc::failure(&id.clone().unwrap_or_default(), code.with(message)))
    };
    let Some(method) = method else {
        return refuse(ErrorCode::InvalidRequest, "`method` is missing".into());
    };
    if let Err(excess) = shape::check_values(line) {
        return refuse(ErrorCode::LimitExceeded, format!("the request is {excess}"));
    }
    if caller.tasks.len() >= MAX_OPEN_REQUESTS {
        return refuse(
            ErrorCode::LimitExceeded,
            format!("{MAX_OPEN_REQUESTS} requests are open on this connection"),
        );
    }
    let served = Arc::clone(caller);
    caller.spawn(async move {
        let line =
            super::answer(&served, id.as_ref().unwrap_or(&Value::Null), &method, params.as_deref())
                .await;
        if id.is_some() {
            served.outbox.send(line.into()).await.ok();
        }
    });
    Ok(())
}

/// Writes until the client is gone, or is being let go and is owed nothing more.
async fn write(
    caller: &Caller,
    writer: impl AsyncWrite + Unpin,
    mut unsent: mpsc::Receiver<Arc<str>>,
) -> std::io::Result<()> {
    let mut writer = BufWriter::new(writer);
    loop {
        tokio::select! {
            biased;
            Some(line) = unsent.recv() => writer.write_all(line.as_bytes()).await?,
            () = caller.tasks.wait(), if unsent.is_empty() => return writer.shutdown().await,
        }
        if unsent.is_empty() {
            writer.flush().await?;
        }
    }
}
