//! The actor that lists the pending requests.

use std::sync::Arc;

use brood_protocol::api::{ApprovalId, Node};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::request::Pending;
use crate::service::{Describe, describe};

pub struct ApprovalsActor;

pub enum ApprovalsMessage {
    /// The port is never answered. Its closing tells the asker that the list was lost.
    Hold(Arc<Pending>, RpcReplyPort<()>),
    Release(ApprovalId),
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
    type State = Vec<(Arc<Pending>, RpcReplyPort<()>)>;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<ApprovalsMessage>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(Vec::new())
    }

    async fn handle(
        &self,
        _: ActorRef<ApprovalsMessage>,
        message: ApprovalsMessage,
        queue: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let open = || queue.iter().map(|(pending, _)| pending).filter(|pending| pending.is_open());
        match message {
            ApprovalsMessage::Hold(pending, held) => queue.push((pending, held)),
            ApprovalsMessage::Release(id) => queue.retain(|(pending, _)| pending.id != id),
            ApprovalsMessage::List(reply) => drop(reply.send(open().cloned().collect())),
            ApprovalsMessage::Describe(reply) => {
                let mut node = Node::service("Approvals", format!("{} pending", open().count()));
                let waiter = |it: &Arc<Pending>| {
                    Node::service(it.id.as_str(), format!("{} for {}", it.request.tool, it.run.id))
                };
                node.children.extend(open().map(waiter));
                describe(node, reply);
            }
        }
        Ok(())
    }
}
