//! Finds out quickly that an old server will never answer `server/discover`.
//!
//! Silence alone cannot tell it from a server that is slow to start. So a `ping` follows: a server
//! that answers only that has passed over the request, and one that the request broke now exits.

use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, JsonRpcMessage, PingRequest,
    RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::time::{Instant, timeout_at};

/// How long a server may be silent before it is pinged, and again after it has answered the ping.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Probing<T> {
    transport: T,
    stage: Stage,
    /// The discovery that was given up on, whose answer may yet come.
    abandoned: Option<RequestId>,
}

enum Stage {
    Unasked,
    Asked { id: RequestId, ping_at: Instant },
    Pinged { id: RequestId },
    Awake { id: RequestId, give_up_at: Instant },
    Settled,
}

impl<T> Probing<T> {
    pub fn new(transport: T) -> Self {
        Self { transport, stage: Stage::Unasked, abandoned: None }
    }
}

fn ping_id() -> RequestId {
    RequestId::String("probe".into())
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Probing<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.stage = match (&self.stage, &message) {
            (Stage::Unasked, JsonRpcMessage::Request(sent))
                if matches!(sent.request, ClientRequest::DiscoverRequest(_)) =>
            {
                Stage::Asked { id: sent.id.clone(), ping_at: Instant::now() + PATIENCE }
            }
            _ => Stage::Settled,
        };
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let next = self.transport.receive();
            let message = match &self.stage {
                Stage::Asked { id, ping_at } => match timeout_at(*ping_at, next).await {
                    Ok(message) => message?,
                    Err(_) => {
                        self.stage = Stage::Pinged { id: id.clone() };
                        let ping = ClientRequest::PingRequest(PingRequest::default());
                        self.transport.send(JsonRpcMessage::request(ping, ping_id())).await.ok()?;
                        continue;
                    }
                },
                Stage::Awake { id, give_up_at } => match timeout_at(*give_up_at, next).await {
                    Ok(message) => message?,
                    Err(_) => {
                        self.abandoned = Some(id.clone());
                        let error = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "no answer", None);
                        return Some(JsonRpcMessage::error(error, self.abandoned.clone()));
                    }
                },
                Stage::Unasked | Stage::Pinged { .. } | Stage::Settled => next.await?,
            };
            let answered = match &message {
                JsonRpcMessage::Response(response) => Some(&response.id),
                JsonRpcMessage::Error(error) => error.id.as_ref(),
                JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
            };
            if answered == Some(&ping_id()) {
                if let Stage::Pinged { id } = &self.stage {
                    let give_up_at = Instant::now() + PATIENCE;
                    self.stage = Stage::Awake { id: id.clone(), give_up_at };
                }
            } else if answered.is_none() || answered != self.abandoned.as_ref() {
                return Some(message);
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}
