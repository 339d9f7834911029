//! Bounds what is owed to a server that asks faster than it is answered, or reads no answers.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;

const MAX_UNANSWERED: usize = 256;

/// A transport that passes over a server's request while too many are unanswered.
pub struct Bounded<T> {
    transport: T,
    unanswered: Arc<Mutex<HashSet<RequestId>>>,
}

impl<T> Bounded<T> {
    pub fn new(transport: T) -> Self {
        Self { transport, unanswered: Arc::default() }
    }

    fn admits(&self, message: &ServerJsonRpcMessage) -> bool {
        let JsonRpcMessage::Request(request) = message else { return true };
        let mut unanswered = self.unanswered.lock();
        unanswered.len() < MAX_UNANSWERED && unanswered.insert(request.id.clone())
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Bounded<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            JsonRpcMessage::Error(error) => error.id.clone(),
            _ => None,
        };
        let (sending, unanswered) = (self.transport.send(message), Arc::clone(&self.unanswered));
        async move {
            let sent = sending.await;
            if let Some(id) = answered {
                unanswered.lock().remove(&id);
            }
            sent
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let message = self.transport.receive().await?;
            if self.admits(&message) {
                return Some(message);
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}
