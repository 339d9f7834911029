//! The actor of one instance of a server. It decides when the server starts and stops.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Actor as Described, LiveServer, Node, RunId};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::time::{Instant, sleep};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::grant::Grant;
use super::life::Life;
use super::{Identity, Tenant};
use crate::service::{Describe, describe, later};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);

/// A server that ran this long is forgiven its earlier failures.
const STEADY: Duration = Duration::from_secs(60);

pub struct ServerActor;

pub enum ServerMessage {
    Connect(Box<Grant>, RpcReplyPort<Arc<Life>>),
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

pub struct Instance {
    tenant: Tenant,
    identity: Identity,
    holders: BTreeSet<RunId>,
    /// The last is the present one. Those before it are finishing their calls.
    lives: Vec<Arc<Life>>,
    tasks: TaskTracker,
    failures: u32,
    idle_timer: Option<AbortOnDropHandle<()>>,
}

impl Actor for ServerActor {
    type Msg = ServerMessage;
    type State = Instance;
    type Arguments = (Tenant, Identity);

    async fn pre_start(
        &self,
        _: ActorRef<ServerMessage>,
        (tenant, identity): (Tenant, Identity),
    ) -> Result<Instance, ActorProcessingErr> {
        let (holders, lives, tasks) = Default::default();
        Ok(Instance { tenant, identity, holders, lives, tasks, failures: 0, idle_timer: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<ServerMessage>,
        message: ServerMessage,
        instance: &mut Instance,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ServerMessage::Connect(grant, reply) => {
                instance.holders.extend(grant.terms().run.clone());
                instance.idle_timer = None;
                reply.send(instance.life_for(*grant)).ok();
            }
            ServerMessage::Leave(run) => {
                let is_last = instance.holders.remove(&run) && instance.holders.is_empty();
                if let Some(life) = instance.lives.last().filter(|_| is_last) {
                    let idling = sleep(life.server.timeouts.idle);
                    let idled = futures_util::FutureExt::map(idling, |()| ServerMessage::Idle);
                    instance.idle_timer = Some(later(myself, idled));
                }
            }
            ServerMessage::Idle if !instance.holders.is_empty() => {}
            ServerMessage::Idle | ServerMessage::Retire => {
                instance.lives.iter().for_each(|life| life.retire())
            }
            ServerMessage::Stop(reply) => {
                instance.lives.iter().for_each(|life| life.stop());
                let tasks = instance.tasks.clone();
                tasks.close();
                tokio::spawn(async move {
                    tasks.wait().await;
                    reply.send(()).ok();
                    myself.stop(None);
                });
            }
            ServerMessage::Describe(reply) => describe(instance.describe(), reply),
        }
        Ok(())
    }
}

impl Instance {
    fn life_for(&mut self, grant: Grant) -> Arc<Life> {
        let (present, mut not_before) = (self.lives.last().cloned(), Instant::now());
        let unedited = present.as_ref().filter(|life| life.server == grant.terms().server);
        match unedited.map(|life| (life, life.failed_at())) {
            Some((life, None)) if !life.is_retired() => return Arc::clone(life),
            Some((life, Some(failed))) => {
                let earlier = if failed - life.began > STEADY { 0 } else { self.failures };
                not_before = failed + backoff(earlier);
                // One that could not even start is not worth holding up a run for.
                if life.connection().is_none() && Instant::now() < not_before {
                    return Arc::clone(life);
                }
                self.failures = earlier + 1;
            }
            Some((_, None)) | None => self.failures = 0,
        }
        if let Some(life) = &present {
            life.retire();
        }
        self.lives.retain(|life| !life.is_gone());
        let life = Life::new(&grant);
        self.tasks.spawn(Arc::clone(&life).live(grant, present, not_before));
        self.lives.push(Arc::clone(&life));
        life
    }

    fn describe(&self) -> Node {
        let life = self.lives.last();
        let actor = Described::McpServer(LiveServer {
            scope: self.identity.scope,
            name: self.identity.name.clone(),
            state: life.map_or_else(|| "stopped".into(), |life| life.state()),
            pid: life.and_then(|life| life.pid()),
            session_id: match &self.tenant {
                Tenant::Session(session) => Some(session.clone()),
                Tenant::Run(_) | Tenant::Person(_) => None,
            },
            holders: self.holders.iter().cloned().collect(),
        });
        Node { actor, children: Vec::new() }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.lives.iter().for_each(|life| life.stop());
    }
}

fn backoff(earlier_failures: u32) -> Duration {
    FIRST_DELAY.saturating_mul(2u32.saturating_pow(earlier_failures)).min(LONGEST_DELAY)
}
