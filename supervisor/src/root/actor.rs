//! The actor that supervises the services and the sessions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use brood_protocol::api::{Actor as Described, Error, ErrorCode, Node};
use futures_util::future::join_all;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio_util::sync::CancellationToken;

use super::restart::Supervised;
use crate::api;
use crate::base::service::{Service, describe_with, start_failure};
use crate::runs::Services;
use crate::runs::session::{Session, SessionActor, SessionMessage, SessionParent};

pub struct RootActor;

pub enum RootMessage {
    Adopt(Arc<Session>, RpcReplyPort<Result<(), Error>>),
    /// The supervisor is stopping.
    RefuseSessions(RpcReplyPort<()>),
    /// The service at this index has waited out its backoff.
    Restart(usize),
    Describe(RpcReplyPort<Node>),
}

#[async_trait]
impl SessionParent for Service<RootMessage> {
    async fn adopt(&self, session: Arc<Session>) -> Result<(), Error> {
        self.call(|reply| RootMessage::Adopt(session, reply)).await?
    }
}

#[async_trait]
impl api::Root for Service<RootMessage> {
    async fn describe(&self) -> Result<Node, Error> {
        self.call(RootMessage::Describe).await
    }
}

pub struct Startup {
    pub address: Service<RootMessage>,
    pub supervised: Vec<Supervised>,
    pub services: Arc<Services>,
    pub socket: Option<PathBuf>,
    /// Cancelled when a service has failed too often to be started again.
    pub broken: CancellationToken,
}

pub struct Root {
    own: Startup,
    started: Instant,
    sessions: BTreeMap<ActorId, ActorRef<SessionMessage>>,
    stopping: bool,
}

impl Root {
    fn service_failed(&mut self, myself: &ActorRef<RootMessage>, index: usize, cause: &str) {
        let service = &mut self.own.supervised[index];
        let name = service.name;
        if let Some(delay) = service.failures.note(Instant::now()) {
            tracing::warn!("{name} failed and will restart: {cause}");
            myself.send_after(delay, move || RootMessage::Restart(index));
        } else {
            tracing::error!("{name} keeps failing: {cause}");
            service.give_up();
            self.own.broken.cancel();
        }
    }

    fn describe(&self, reply: RpcReplyPort<Node>) {
        let actor = Described::Supervisor {
            supervisor_id: self.own.services.supervisor_id.clone(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            socket: self.own.socket.clone(),
            age_ms: self.started.elapsed().as_millis() as u64,
        };
        let services = join_all(self.own.supervised.iter().map(Supervised::describe));
        let sessions: Vec<_> = self.sessions.values().cloned().collect();
        let approvals = self.own.services.approvals.node();
        tokio::spawn(async move {
            let mut children = services.await;
            children.push(approvals);
            describe_with(Node { actor, children }, sessions, reply)
        });
    }
}

impl Actor for RootActor {
    type Msg = RootMessage;
    type State = Root;
    type Arguments = Startup;

    async fn pre_start(
        &self,
        myself: ActorRef<RootMessage>,
        mut own: Startup,
    ) -> Result<Root, ActorProcessingErr> {
        own.address.install(myself.clone());
        for service in &mut own.supervised {
            service.start(myself.get_cell()).await?;
        }
        Ok(Root { own, started: Instant::now(), sessions: BTreeMap::new(), stopping: false })
    }

    async fn handle(
        &self,
        myself: ActorRef<RootMessage>,
        message: RootMessage,
        root: &mut Root,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RootMessage::Adopt(_, reply) if root.stopping => {
                reply.send(Err(ErrorCode::Stopping.with("this supervisor is stopping"))).ok();
            }
            RootMessage::Adopt(session, reply) => {
                let started =
                    Actor::spawn_linked(None, SessionActor, session, myself.get_cell()).await;
                let adopted =
                    started.map(|(actor, _)| drop(root.sessions.insert(actor.get_id(), actor)));
                reply.send(adopted.map_err(start_failure)).ok();
            }
            RootMessage::RefuseSessions(reply) => {
                root.stopping = true;
                reply.send(()).ok();
            }
            RootMessage::Restart(index) => {
                if let Err(error) = root.own.supervised[index].start(myself.get_cell()).await {
                    root.service_failed(&myself, index, &error.message);
                }
            }
            RootMessage::Describe(reply) => root.describe(reply),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<RootMessage>,
        event: SupervisionEvent,
        root: &mut Root,
    ) -> Result<(), ActorProcessingErr> {
        let (ended, cause) = match &event {
            // An actor stops with a reason only if one of its tasks panicked.
            SupervisionEvent::ActorTerminated(cell, _, reason) => (cell.get_id(), reason.clone()),
            SupervisionEvent::ActorFailed(cell, cause) => (cell.get_id(), Some(cause.to_string())),
            _ => return Ok(()),
        };
        root.sessions.remove(&ended);
        let index = root.own.supervised.iter().position(|service| service.actor == Some(ended));
        if let Some((index, cause)) = index.zip(cause) {
            root.service_failed(&myself, index, &cause);
        }
        Ok(())
    }
}
