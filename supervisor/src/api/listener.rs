//! The actor that accepts connections and supervises them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::Node;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{ConnectionActor, ConnectionMessage};
use super::{Backend, Socket};
use crate::base::service::{Describe, describe_with, spawn_for};
use crate::launcher::Stream;

/// After a failed accept, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct ListenerActor;

pub enum ListenerMessage {
    Accepted(Box<dyn Stream>),
    /// Answers once every connection has sent what it owes, or has run out of time.
    HangUp(RpcReplyPort<()>),
    Describe(RpcReplyPort<Node>),
}

impl Describe for ListenerMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct Listening {
    backend: Backend,
    connections: BTreeMap<ActorId, ActorRef<ConnectionMessage>>,
    accepting: Option<AbortOnDropHandle<()>>,
    hung_up: Option<RpcReplyPort<()>>,
}

impl Listening {
    fn answer_if_hung_up(&mut self) {
        self.hung_up.take_if(|_| self.connections.is_empty()).map(|reply| reply.send(()));
    }
}

impl Actor for ListenerActor {
    type Msg = ListenerMessage;
    type State = Listening;
    type Arguments = (Backend, Option<Arc<Socket>>);

    async fn pre_start(
        &self,
        myself: ActorRef<ListenerMessage>,
        (backend, socket): Self::Arguments,
    ) -> Result<Listening, ActorProcessingErr> {
        let accepting = socket.map(|socket| spawn_for(&myself, accept(socket, myself.clone())));
        Ok(Listening { backend, connections: BTreeMap::new(), accepting, hung_up: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<ListenerMessage>,
        message: ListenerMessage,
        listening: &mut Listening,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ListenerMessage::Accepted(_) if listening.hung_up.is_some() => {}
            ListenerMessage::Accepted(stream) => {
                let arguments = (listening.backend.clone(), stream);
                let (actor, _) =
                    Actor::spawn_linked(None, ConnectionActor, arguments, myself.get_cell())
                        .await?;
                listening.connections.insert(actor.get_id(), actor);
            }
            ListenerMessage::HangUp(reply) => {
                (listening.accepting, listening.hung_up) = (None, Some(reply));
                for connection in listening.connections.values() {
                    connection.cast(ConnectionMessage::HangUp).ok();
                }
                listening.answer_if_hung_up();
            }
            ListenerMessage::Describe(reply) => {
                let node =
                    Node::service("Listener", format!("{} connected", listening.connections.len()));
                describe_with(node, listening.connections.values().cloned(), reply);
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ListenerMessage>,
        event: SupervisionEvent,
        listening: &mut Listening,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorTerminated(cell, ..)
        | SupervisionEvent::ActorFailed(cell, _) = event
        {
            listening.connections.remove(&cell.get_id());
            listening.answer_if_hung_up();
        }
        Ok(())
    }
}

async fn accept(socket: Arc<Socket>, listener: ActorRef<ListenerMessage>) {
    loop {
        match socket.accept().await {
            Ok(stream) => drop(listener.cast(ListenerMessage::Accepted(Box::new(stream)))),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
