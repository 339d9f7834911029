//! The actor that knows which instances exist, and supervises an actor for each.

use std::collections::BTreeMap;
use std::sync::Arc;

use brood_protocol::api::Node;
use futures_util::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};

use super::grant::{Grant, GrantDetails};
use super::incarnation::ServerIncarnation;
use super::server::{ServerActor, ServerMessage};
use super::{Machine, ServerOwner};
use crate::base::service::{Describe, ask, describe_with};
use crate::policy::mcp_access::ServerIdentity;

pub struct BrokerActor;

pub enum BrokerMessage {
    Connect(Box<Grant>, RpcReplyPort<Arc<ServerIncarnation>>),
    Retire(ServerOwner, ServerIdentity),
    Release(ServerOwner, RpcReplyPort<()>),
    Describe(RpcReplyPort<Node>),
}

impl Describe for BrokerMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct BrokerActorState {
    machine: Arc<Machine>,
    instances: BTreeMap<Instance, ActorRef<ServerMessage>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Instance {
    owner: ServerOwner,
    identity: ServerIdentity,
    /// Read-only runs have a confined server's process to themselves, which cannot write.
    read_only: bool,
}

impl Actor for BrokerActor {
    type Msg = BrokerMessage;
    type State = BrokerActorState;
    type Arguments = Arc<Machine>;

    async fn pre_start(
        &self,
        _: ActorRef<BrokerMessage>,
        machine: Arc<Machine>,
    ) -> Result<BrokerActorState, ActorProcessingErr> {
        Ok(BrokerActorState { machine, instances: BTreeMap::new() })
    }

    async fn handle(
        &self,
        myself: ActorRef<BrokerMessage>,
        message: BrokerMessage,
        BrokerActorState { machine, instances }: &mut BrokerActorState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            BrokerMessage::Connect(grant, reply) => {
                let GrantDetails { owner, identity, access, .. } = grant.details();
                let read_only = access.as_ref().is_some_and(|it| it.read_only);
                let key = Instance { owner: owner.clone(), identity: identity.clone(), read_only };
                if !instances.contains_key(&key) {
                    let started = Actor::spawn_linked(
                        None,
                        ServerActor,
                        ((owner.clone(), identity.clone()), Arc::clone(machine)),
                        myself.get_cell(),
                    );
                    instances.insert(key.clone(), started.await?.0);
                }
                instances[&key].cast(ServerMessage::Connect(grant, reply)).ok();
            }
            BrokerMessage::Retire(owner, identity) => {
                let is_meant = |key: &Instance| key.owner == owner && key.identity == identity;
                for (_, server) in instances.iter().filter(|(key, _)| is_meant(key)) {
                    server.cast(ServerMessage::Retire).ok();
                }
            }
            BrokerMessage::Release(owner, reply) => {
                let own: Vec<_> = instances.extract_if(.., |key, _| key.owner == owner).collect();
                if let ServerOwner::Run(run) = owner {
                    let shared = instances
                        .iter()
                        .filter(|(key, _)| matches!(key.owner, ServerOwner::Session(_)));
                    shared.for_each(|(_, server)| {
                        drop(server.cast(ServerMessage::Leave(run.clone())))
                    });
                }
                tokio::spawn(async move {
                    join_all(own.iter().map(|(_, server)| ask(server, ServerMessage::Stop))).await;
                    reply.send(()).ok();
                });
            }
            BrokerMessage::Describe(reply) => {
                let node =
                    Node::service("CapabilityBroker", format!("servers: {}", instances.len()));
                describe_with(node, instances.values().cloned(), reply);
            }
        }
        Ok(())
    }

    /// An actor that failed took its server with it, and the next call makes another.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<BrokerMessage>,
        event: SupervisionEvent,
        BrokerActorState { instances, .. }: &mut BrokerActorState,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(failed, _) = event {
            instances.retain(|_, server| server.get_id() != failed.get_id());
        }
        Ok(())
    }
}
