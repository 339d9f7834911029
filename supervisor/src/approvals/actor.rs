//! The actor that lists the pending requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use brood_protocol::api::{ApprovalId, Node};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::request::Pending;
use crate::service::{Describe, describe};

pub struct ApprovalsActor;

pub struct Held {
    pending: Arc<Pending>,
    since: Instant,
    _asker: RpcReplyPort<()>,
}

pub enum ApprovalsMessage {
    /// The port is never answered. Its closing tells the asker that the list was lost.
    Hold(Arc<Pending>, RpcReplyPort<()>),
    Release(ApprovalId),
    Find(ApprovalId, RpcReplyPort<Option<Arc<Pending>>>),
    List(RpcReplyPort<Vec<Arc<Pending>>>),
    Describe(RpcReplyPort<Node>),
}

impl Describe for ApprovalsMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

impl Actor for ApprovalsActor {
    type Msg = ApprovalsMessage;
    type State = HashMap<ApprovalId, Held>;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<ApprovalsMessage>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(HashMap::new())
    }

    async fn handle(
        &self,
        _: ActorRef<ApprovalsMessage>,
        message: ApprovalsMessage,
        queue: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let open = || {
            let mut open: Vec<_> = queue.values().filter(|it| it.pending.is_open()).collect();
            open.sort_unstable_by_key(|it| it.since);
            open.into_iter().map(|it| &it.pending)
        };
        match message {
            ApprovalsMessage::Hold(pending, _asker) => {
                queue.insert(pending.id.clone(), Held { pending, since: Instant::now(), _asker });
            }
            ApprovalsMessage::Release(id) => drop(queue.remove(&id)),
            ApprovalsMessage::Find(id, reply) => {
                let pending = queue.get(&id).map(|it| &it.pending).filter(|it| it.is_open());
                reply.send(pending.cloned()).ok();
            }
            ApprovalsMessage::List(reply) => drop(reply.send(open().cloned().collect())),
            ApprovalsMessage::Describe(reply) => {
                let open = open();
                let mut node = Node::service("Approvals", format!("{} pending", open.len()));
                let waiter = |it: &Arc<Pending>| {
                    Node::service(it.id.as_str(), format!("{} for {}", it.request.tool, it.run.id))
                };
                node.children.extend(open.map(waiter));
                describe(node, reply);
            }
        }
        Ok(())
    }
}
