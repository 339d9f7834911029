//! The actor that supervises the services and the sessions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use brood_protocol::api::{Actor as Described, Error, ErrorCode, Node};
use futures_util::future::join_all;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};

use super::restart::Supervised;
use crate::service::{describe_with, start_failure};
use crate::sessions::{Session, SessionActor, SessionMessage};
use crate::supervisor::Supervisor;

pub struct RootActor;

pub enum RootMessage {
    Adopt(Arc<Session>, RpcReplyPort<Result<(), Error>>),
    /// The supervisor is stopping.
    RefuseSessions(RpcReplyPort<()>),
    /// The service at this index has waited out its backoff.
    Restart(usize),
    Describe(RpcReplyPort<Node>),
}

pub struct Startup {
    pub supervisor: Arc<Supervisor>,
    pub services: Vec<Supervised>,
}

pub struct Root {
    supervisor: Arc<Supervisor>,
    services: Vec<Supervised>,
    sessions: BTreeMap<ActorId, ActorRef<SessionMessage>>,
    stopping: bool,
}

impl Root {
    fn service_failed(&mut self, myself: &ActorRef<RootMessage>, index: usize, cause: &str) {
        let service = &mut self.services[index];
        let name = service.name;
        if let Some(delay) = service.backoff.fail(Instant::now()) {
            tracing::warn!("{name} failed and will restart: {cause}");
            myself.send_after(delay, move || RootMessage::Restart(index));
        } else {
            tracing::error!("{name} keeps failing: {cause}");
            service.give_up();
            self.supervisor.broken.cancel();
        }
    }

    fn describe(&self, reply: RpcReplyPort<Node>) {
        let actor = Described::Supervisor {
            supervisor_id: self.supervisor.id.clone(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            socket: self.supervisor.socket.clone(),
            age_ms: self.supervisor.started.elapsed().as_millis() as u64,
        };
        let services = join_all(self.services.iter().map(Supervised::describe));
        let sessions: Vec<_> = self.sessions.values().cloned().collect();
        tokio::spawn(async move {
            describe_with(Node { actor, children: services.await }, sessions, reply)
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
        Startup { supervisor, mut services }: Startup,
    ) -> Result<Root, ActorProcessingErr> {
        supervisor.root.install(myself.clone());
        for service in &mut services {
            service.start(myself.get_cell()).await?;
        }
        Ok(Root { supervisor, services, sessions: BTreeMap::new(), stopping: false })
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
                if let Err(error) = root.services[index].start(myself.get_cell()).await {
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
        let index = root.services.iter().position(|service| service.actor == Some(ended));
        if let Some((index, cause)) = index.zip(cause) {
            root.service_failed(&myself, index, &cause);
        }
        Ok(())
    }
}
