//! The runs that one actor supervises, whether that is a session's or a run's.

use std::collections::BTreeMap;
use std::sync::Arc;

use brood_protocol::api::{Actor as Described, Error, ErrorCode, Node, StopReason};
use ractor::{Actor, ActorCell, ActorId, RpcReplyPort, SupervisionEvent};

use super::actor::RunActor;
use crate::base::service::{describe_with, start_failure};
use crate::runs::RunHandle;
use crate::runs::plan::Plan;

/// Asks an actor to start a run below itself.
pub struct Adoption {
    pub plan: Box<Plan>,
    pub reply: RpcReplyPort<Result<(), Error>>,
}

#[derive(Default)]
pub struct Children {
    live: BTreeMap<ActorId, Arc<RunHandle>>,
    is_stopping: bool,
}

impl Children {
    pub async fn adopt(&mut self, Adoption { plan, reply }: Adoption, parent: ActorCell) {
        if self.is_stopping {
            reply.send(Err(Self::refusal())).ok();
            return;
        }
        let run = Arc::clone(&plan.run);
        let adopted = match Actor::spawn_linked(None, RunActor, *plan, parent).await {
            Ok((actor, _)) => {
                self.live.insert(actor.get_id(), run);
                Ok(())
            }
            Err(failure) => Err(start_failure(failure)),
        };
        reply.send(adopted).ok();
    }

    pub fn refusal() -> Error {
        ErrorCode::Stopping.with("its parent is stopping, so no run can start")
    }

    /// Stops them all, and refuses new ones.
    pub fn stop(&mut self, reason: StopReason) {
        self.is_stopping = true;
        for run in self.live.values() {
            run.cancel(reason);
        }
    }

    pub fn observe(&mut self, event: &SupervisionEvent) {
        if let SupervisionEvent::ActorTerminated(cell, ..)
        | SupervisionEvent::ActorFailed(cell, _) = event
        {
            self.live.remove(&cell.get_id());
        }
    }

    /// Whether they were told to stop, and have.
    pub fn have_stopped(&self) -> bool {
        self.is_stopping && self.live.is_empty()
    }

    /// Waits for those that are live now.
    pub fn ended(&self) -> impl Future<Output = ()> + use<> {
        let runs: Vec<_> = self.live.values().cloned().collect();
        async move {
            for run in runs {
                run.record.ended().await;
            }
        }
    }

    pub fn describe(&self, actor: Described, reply: RpcReplyPort<Node>) {
        let children = self.live.values().map(|run| run.actor().clone());
        describe_with(Node { actor, children: Vec::new() }, children, reply);
    }
}
