//! The actor that supervises a session's top-level runs.

use std::sync::Arc;

use brood_protocol::api::{Actor as Described, Node, StopReason};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use crate::broker::Tenant;
use crate::runs::{Adoption, Children};
use crate::service::{Describe, later};
use crate::store;
use crate::supervisor::Supervisor;

pub struct SessionActor;

pub enum SessionMessage {
    Adopt(Adoption),
    Close(StopReason),
    Describe(RpcReplyPort<Node>),
}

impl Describe for SessionMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct Open {
    session: Arc<Session>,
    runs: Children,
    _owner_watch: Option<AbortOnDropHandle<()>>,
}

impl Actor for SessionActor {
    type Msg = SessionMessage;
    type State = Open;
    type Arguments = Arc<Session>;

    async fn pre_start(
        &self,
        myself: ActorRef<SessionMessage>,
        session: Arc<Session>,
    ) -> Result<Open, ActorProcessingErr> {
        session.actor.get_or_init(|| myself.clone());
        session.supervisor.sessions.insert(session.id.clone(), Arc::clone(&session));
        let owner = Arc::clone(&session.owner.lock());
        let owner_gone = async move {
            owner.cancelled().await;
            SessionMessage::Close(StopReason::OwnerGone)
        };
        let _owner_watch = (!session.terms().detached).then(|| later(myself, owner_gone));
        Ok(Open { session, runs: Children::default(), _owner_watch })
    }

    async fn handle(
        &self,
        myself: ActorRef<SessionMessage>,
        message: SessionMessage,
        open: &mut Open,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            SessionMessage::Adopt(adoption) => open.runs.adopt(adoption, myself.get_cell()).await,
            SessionMessage::Close(reason) => open.runs.stop(reason),
            SessionMessage::Describe(reply) => {
                let Session { id, project, .. } = &*open.session;
                let (session_id, cwd) = (id.clone(), project.cwd.clone());
                let actor =
                    Described::Session { session_id, cwd, detached: open.session.terms().detached };
                open.runs.describe(actor, reply);
            }
        }
        open.stop_if_done(&myself);
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<SessionMessage>,
        event: SupervisionEvent,
        open: &mut Open,
    ) -> Result<(), ActorProcessingErr> {
        open.runs.observe(&event);
        open.stop_if_done(&myself);
        Ok(())
    }
}

impl Open {
    fn stop_if_done(&self, myself: &ActorRef<SessionMessage>) {
        if self.runs.have_stopped() {
            myself.stop(None);
        }
    }
}

impl Drop for Open {
    /// Here and not in `post_stop`, which a panic skips.
    fn drop(&mut self) {
        let (session, runs) = (Arc::clone(&self.session), self.runs.ended());
        tokio::spawn(async move {
            let _closed = session.closed.clone().drop_guard();
            let Supervisor { broker, store, sessions, .. } = &*session.supervisor;
            runs.await;
            broker.release(Tenant::Session(session.id.clone())).await;
            let (id, last_seq) = (session.id.clone(), session.journal.close());
            let close = move |db: &_| store::sessions::close(db, &id, last_seq);
            store.write(&session.id.as_str().into(), close, drop);
            store.settle().await;
            sessions.remove(&session.id);
        });
    }
}
