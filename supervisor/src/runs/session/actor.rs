//! The actor that supervises a session's top-level runs.

use std::sync::Arc;

use brood_protocol::api::{Actor as Described, Node, StopReason};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use crate::base::service::{Describe, later};
use crate::broker::ServerOwner;
use crate::runs::Services;
use crate::runs::life::children::{Adoption, Children};
use crate::store;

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

pub struct SessionActorState {
    session: Arc<Session>,
    runs: Children,
    _owner_watch: Option<AbortOnDropHandle<()>>,
}

impl Actor for SessionActor {
    type Msg = SessionMessage;
    type State = SessionActorState;
    type Arguments = Arc<Session>;

    async fn pre_start(
        &self,
        myself: ActorRef<SessionMessage>,
        session: Arc<Session>,
    ) -> Result<SessionActorState, ActorProcessingErr> {
        session.actor.get_or_init(|| myself.clone());
        session.services.live.sessions.insert(session.id.clone(), Arc::clone(&session));
        let owner = Arc::clone(&session.owner.lock());
        let owner_gone = async move {
            owner.cancelled().await;
            SessionMessage::Close(StopReason::OwnerGone)
        };
        let _owner_watch = (!session.options().detached).then(|| later(myself, owner_gone));
        Ok(SessionActorState { session, runs: Children::default(), _owner_watch })
    }

    async fn handle(
        &self,
        myself: ActorRef<SessionMessage>,
        message: SessionMessage,
        state: &mut SessionActorState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            SessionMessage::Adopt(adoption) => state.runs.adopt(adoption, myself.get_cell()).await,
            SessionMessage::Close(reason) => state.runs.stop(reason),
            SessionMessage::Describe(reply) => {
                let (session_id, cwd) =
                    (state.session.id.clone(), state.session.project().cwd.clone());
                let actor = Described::Session {
                    session_id,
                    cwd,
                    detached: state.session.options().detached,
                };
                state.runs.describe(actor, reply);
            }
        }
        state.stop_if_done(&myself);
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<SessionMessage>,
        event: SupervisionEvent,
        state: &mut SessionActorState,
    ) -> Result<(), ActorProcessingErr> {
        state.runs.observe(&event);
        state.stop_if_done(&myself);
        Ok(())
    }
}

impl SessionActorState {
    fn stop_if_done(&self, myself: &ActorRef<SessionMessage>) {
        if self.runs.have_stopped() {
            myself.stop(None);
        }
    }
}

impl Drop for SessionActorState {
    /// Here and not in `post_stop`, which a panic skips.
    fn drop(&mut self) {
        let (session, runs) = (Arc::clone(&self.session), self.runs.ended());
        tokio::spawn(async move {
            let _closed = session.closed.clone().drop_guard();
            let Services { broker, store, live, .. } = &*session.services;
            runs.await;
            broker.release(ServerOwner::Session(session.id.clone())).await;
            let (id, last_seq) = (session.id.clone(), session.journal.close());
            let close = move |db: &_| store::sessions::close(db, &id, last_seq);
            store.write(&session.id.as_str().into(), close, drop);
            store.settle().await;
            live.sessions.remove(&session.id);
        });
    }
}
