//! The actor that has the writer commit what is queued, on a blocking thread.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::Node;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::{Shared, Store};
use crate::base::panics;
use crate::base::service::{Describe, describe, later};

/// How long ended runs gather before they are indexed for search.
const INDEXING_DELAY: Duration = Duration::from_secs(1);

pub struct StoreActor;

pub enum StoreMessage {
    Failed(String),
    Describe(RpcReplyPort<Node>),
}

impl Describe for StoreMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct StoreActorState {
    store: Store,
    _committing: AbortOnDropHandle<()>,
}

impl Actor for StoreActor {
    type Msg = StoreMessage;
    type State = StoreActorState;
    type Arguments = Store;

    async fn pre_start(
        &self,
        myself: ActorRef<StoreMessage>,
        store: Store,
    ) -> Result<StoreActorState, ActorProcessingErr> {
        let _committing = later(myself, keep_committing(Arc::clone(&store.shared)));
        Ok(StoreActorState { store, _committing })
    }

    async fn handle(
        &self,
        _: ActorRef<StoreMessage>,
        message: StoreMessage,
        state: &mut StoreActorState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            StoreMessage::Failed(cause) => return Err(cause.into()),
            StoreMessage::Describe(reply) => {
                let Shared { places, queue, is_locked_out, .. } = &*state.store.shared;
                let trouble = if *is_locked_out.borrow() {
                    ", locked by another process"
                } else if queue.has_backlog() {
                    ", with writes that wait for the disk"
                } else {
                    ""
                };
                let detail = format!("{}{trouble}", places.database().display());
                describe(Node::service("Store", detail), reply);
            }
        }
        Ok(())
    }
}

async fn keep_committing(shared: Arc<Shared>) -> StoreMessage {
    let mut index_at = None;
    loop {
        match index_at {
            Some(at) => drop(timeout_at(at, shared.queue.due()).await),
            None => {
                shared.queue.due().await;
                index_at = Some(Instant::now() + INDEXING_DELAY);
            }
        }
        let is_time_to_index = index_at.take_if(|at| *at <= Instant::now()).is_some();
        let shared = Arc::clone(&shared);
        let commit = move || {
            shared.flush();
            if is_time_to_index {
                shared.writer.lock().index();
            }
        };
        if let Err(panic) = panics::blocking(commit).await {
            return StoreMessage::Failed(panic.message);
        }
    }
}
