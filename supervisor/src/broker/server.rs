//! The actor of one instance of a server. It decides when the server starts and stops.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Actor as Described, LiveServer, Node, RunId};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::time::{Instant, sleep};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::grant::Grant;
use super::incarnation::ServerIncarnation;
use super::{Machine, ServerOwner};
use crate::base::backoff::Backoff;
use crate::base::service::{Describe, describe, later};
use crate::policy::mcp_access::ServerIdentity;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

/// A server that ran this long is forgiven its earlier failures.
const STEADY: Duration = Duration::from_secs(60);

pub struct ServerActor;

pub enum ServerMessage {
    Connect(Box<Grant>, RpcReplyPort<Arc<ServerIncarnation>>),
    /// A run has ended, which may have held it.
    Leave(RunId),
    Idle,
    /// Stops the server once no call is in flight. The next call starts it again.
    Retire,
    /// Stops the server at once, and this actor when the server is gone.
    Stop(RpcReplyPort<()>),
    Describe(RpcReplyPort<Node>),
}

impl Describe for ServerMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct ServerActorState {
    owner: ServerOwner,
    identity: ServerIdentity,
    machine: Arc<Machine>,
    holders: BTreeSet<RunId>,
    /// The last is the present one. Those before it are finishing their calls.
    incarnations: Vec<Arc<ServerIncarnation>>,
    tasks: TaskTracker,
    failures: u32,
    idle_timer: Option<AbortOnDropHandle<()>>,
}

impl Actor for ServerActor {
    type Msg = ServerMessage;
    type State = ServerActorState;
    type Arguments = ((ServerOwner, ServerIdentity), Arc<Machine>);

    async fn pre_start(
        &self,
        _: ActorRef<ServerMessage>,
        ((owner, identity), machine): Self::Arguments,
    ) -> Result<ServerActorState, ActorProcessingErr> {
        let (holders, incarnations, tasks) = Default::default();
        Ok(ServerActorState {
            owner,
            identity,
            machine,
            holders,
            incarnations,
            tasks,
            failures: 0,
            idle_timer: None,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<ServerMessage>,
        message: ServerMessage,
        state: &mut ServerActorState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ServerMessage::Connect(grant, reply) => {
                state.holders.extend(grant.details().run.clone());
                state.idle_timer = None;
                reply.send(state.incarnation_for(*grant)).ok();
            }
            ServerMessage::Leave(run) => {
                let is_last = state.holders.remove(&run) && state.holders.is_empty();
                if let Some(incarnation) = state.incarnations.last().filter(|_| is_last) {
                    let idling = sleep(incarnation.server.timeouts.idle);
                    let idled = futures_util::FutureExt::map(idling, |()| ServerMessage::Idle);
                    state.idle_timer = Some(later(myself, idled));
                }
            }
            ServerMessage::Idle if !state.holders.is_empty() => {}
            ServerMessage::Idle | ServerMessage::Retire => {
                state.incarnations.iter().for_each(|incarnation| incarnation.retire())
            }
            ServerMessage::Stop(reply) => {
                state.incarnations.iter().for_each(|incarnation| incarnation.stop());
                let tasks = state.tasks.clone();
                tasks.close();
                tokio::spawn(async move {
                    tasks.wait().await;
                    reply.send(()).ok();
                    myself.stop(None);
                });
            }
            ServerMessage::Describe(reply) => describe(state.describe(), reply),
        }
        Ok(())
    }
}

impl ServerActorState {
    fn incarnation_for(&mut self, grant: Grant) -> Arc<ServerIncarnation> {
        let (present, mut not_before) = (self.incarnations.last().cloned(), Instant::now());
        let unedited = present.as_ref().filter(|incarnation| incarnation.fits(&grant));
        match unedited.map(|incarnation| (incarnation, incarnation.failed_at())) {
            Some((incarnation, None)) if !incarnation.is_retired() => {
                return Arc::clone(incarnation);
            }
            Some((incarnation, Some(failed))) => {
                let earlier = if failed - incarnation.began > STEADY { 0 } else { self.failures };
                not_before = failed + BACKOFF.delay(earlier + 1);
                // One that could not even start is not worth holding up a run for.
                if incarnation.connection().is_none() && Instant::now() < not_before {
                    return Arc::clone(incarnation);
                }
                self.failures = earlier + 1;
            }
            Some((_, None)) | None => self.failures = 0,
        }
        if let Some(incarnation) = &present {
            incarnation.retire();
        }
        self.incarnations.retain(|incarnation| !incarnation.is_gone());
        let incarnation = ServerIncarnation::new(&grant, Arc::clone(&self.machine));
        self.tasks.spawn(Arc::clone(&incarnation).live(grant, present, not_before));
        self.incarnations.push(Arc::clone(&incarnation));
        incarnation
    }

    fn describe(&self) -> Node {
        let incarnation = self.incarnations.last();
        let actor = Described::McpServer(LiveServer {
            scope: self.identity.scope,
            name: self.identity.name.clone(),
            state: incarnation.map_or_else(|| "stopped".into(), |incarnation| incarnation.state()),
            pid: incarnation.and_then(|incarnation| incarnation.pid()),
            session_id: match &self.owner {
                ServerOwner::Session(session) => Some(session.clone()),
                ServerOwner::Run(_) | ServerOwner::Person(_) => None,
            },
            holders: self.holders.iter().cloned().collect(),
        });
        Node { actor, children: Vec::new() }
    }
}

impl Drop for ServerActorState {
    fn drop(&mut self) {
        self.incarnations.iter().for_each(|incarnation| incarnation.stop());
    }
}
