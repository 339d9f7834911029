//! The one writer. A write waits a moment for others to share its commit, unless someone hurries it.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Node};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use rusqlite::{Connection, TransactionBehavior};
use tokio_util::task::AbortOnDropHandle;

use super::{Sql, Store, failure, recovery, schema};
use crate::places::Places;
use crate::service::{Describe, describe, later};

/// How long a write that nobody waits for may wait for company.
const LINGER: Duration = Duration::from_millis(3);

type Change = Box<dyn FnOnce(&Connection) -> Sql + Send>;
type Done = Box<dyn FnOnce(Result<(), Error>) + Send>;

pub struct Write {
    change: Option<Change>,
    done: Option<Done>,
}

impl Write {
    pub fn new(
        change: impl FnOnce(&Connection) -> Sql + Send + 'static,
        done: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Self {
        Self { change: Some(Box::new(change)), done: Some(Box::new(done)) }
    }

    fn settle(&mut self, outcome: impl FnOnce() -> Result<(), Error>) {
        if let Some(done) = self.done.take() {
            done(outcome());
        }
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        self.settle(|| {
            Err(ErrorCode::StorageFailed.with("the store stopped before it could write"))
        });
    }
}

pub struct StoreActor;

pub enum StoreMessage {
    Write(Write),
    /// Commit what is queued as soon as the database is free.
    Hurry,
    Committed(Box<Connection>, Vec<Write>, Result<(), Error>),
    /// A change panicked, and took the connection with it.
    Panicked,
    IsBusy(RpcReplyPort<bool>),
    Close(RpcReplyPort<()>),
    Describe(RpcReplyPort<Node>),
}

impl Describe for StoreMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct Writer {
    places: Arc<Places>,
    /// Away on a blocking thread during a commit.
    db: Option<Box<Connection>>,
    queued: Vec<Write>,
    is_hurried: bool,
    linger: Option<AbortOnDropHandle<()>>,
}

impl Writer {
    fn flush(&mut self, myself: ActorRef<StoreMessage>) {
        let Some(mut db) = self.db.take_if(|_| self.is_hurried) else { return };
        (self.is_hurried, self.linger) = (false, None);
        let (mut batch, places) = (mem::take(&mut self.queued), Arc::clone(&self.places));
        let commit = tokio::task::spawn_blocking(move || {
            let outcome = commit(&mut db, &mut batch).map_err(|error| failure(&places, error));
            StoreMessage::Committed(db, batch, outcome)
        });
        tokio::spawn(
            async move { myself.cast(commit.await.unwrap_or(StoreMessage::Panicked)).ok() },
        );
    }
}

fn commit(db: &mut Connection, batch: &mut [Write]) -> Sql {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut changes = batch.iter_mut().filter_map(|write| write.change.take());
    changes.try_for_each(|change| change(&transaction))?;
    transaction.commit()
}

impl Actor for StoreActor {
    type Msg = StoreMessage;
    type State = Writer;
    type Arguments = Store;

    async fn pre_start(
        &self,
        _: ActorRef<StoreMessage>,
        Store { places, .. }: Store,
    ) -> Result<Writer, ActorProcessingErr> {
        let mut db = schema::open(&places)?;
        // Old runs can still be read from a full disk, so this must not stop the start.
        if let Err(error) = recovery::recover(&mut db, &places) {
            tracing::warn!("{}", failure(&places, error));
        }
        Ok(Writer {
            places,
            db: Some(Box::new(db)),
            queued: Vec::new(),
            is_hurried: false,
            linger: None,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<StoreMessage>,
        message: StoreMessage,
        writer: &mut Writer,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            StoreMessage::Write(write) => {
                writer.queued.push(write);
                let lingered = async {
                    tokio::time::sleep(LINGER).await;
                    StoreMessage::Hurry
                };
                writer.linger.get_or_insert_with(|| later(myself, lingered));
            }
            StoreMessage::Hurry => {
                writer.is_hurried = !writer.queued.is_empty();
                writer.flush(myself);
            }
            StoreMessage::Committed(db, batch, outcome) => {
                batch.into_iter().for_each(|mut write| write.settle(|| outcome.clone()));
                writer.db = Some(db);
                writer.flush(myself);
            }
            StoreMessage::Panicked => return Err("a write panicked".into()),
            StoreMessage::IsBusy(reply) => {
                drop(reply.send(writer.db.is_none() || !writer.queued.is_empty()))
            }
            StoreMessage::Close(reply) => {
                writer.db = None;
                reply.send(()).ok();
            }
            StoreMessage::Describe(reply) => {
                let detail = writer.places.database().display().to_string();
                describe(Node::service("Store", detail), reply);
            }
        }
        Ok(())
    }
}
