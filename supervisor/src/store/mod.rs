//! The database: one SQLite file for each user, shared by all their supervisors.
//!
//! The SQL is grouped by subject, as plain functions of a connection.

mod actor;
pub mod approval_marks;
mod carry_over;
mod database;
pub mod entries;
pub mod events;
pub mod favorites;
pub mod formats;
pub mod listing;
pub mod pruning;
mod queue;
pub mod recovery;
mod rows;
pub mod runs;
mod search;
pub mod sessions;
pub mod spend;
pub mod standing_approvals;
pub mod trust;
mod writer;

use std::sync::Arc;

use brood_protocol::api::Error;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

pub use self::actor::{StoreActor, StoreMessage};
use self::database::{Reader, failure};
pub use self::queue::WriteFailure;
use self::queue::{Queue, Write};
pub use self::rows::Page;
use self::rows::{Json, json, readable, signed};
use self::writer::Writer;
use crate::base::panics;
use crate::base::places::Places;
use crate::base::service::Service;
use crate::launcher::presence::Presence;

pub type Sql<T = ()> = rusqlite::Result<T>;

/// Names writes that must be stored in order: those of one run, or of one session.
pub type Sequence = Arc<str>;

#[derive(Clone)]
pub struct Store {
    pub service: Service<StoreMessage>,
    shared: Arc<Shared>,
}

/// It outlives any one actor, so that a restart loses no write.
struct Shared {
    places: Places,
    queue: Queue,
    writer: Mutex<Writer>,
    /// Whether another process has kept the writer waiting for a second or more.
    is_locked_out: watch::Sender<bool>,
    reader: Reader,
    /// Keeps reads in order, and on one thread at a time.
    read_queue: tokio::sync::Mutex<()>,
    /// Trust is read on the runtime's thread, so it must never wait behind a long read.
    trust_reader: Reader,
}

impl Store {
    /// `presence` is that of the supervisor whose runs it stores, if there is one.
    pub fn new(places: Places, presence: Option<Arc<Presence>>) -> Self {
        let is_locked_out = watch::Sender::new(false);
        let shared = Shared {
            writer: Mutex::new(Writer::new(places.clone(), presence, is_locked_out.clone())),
            places,
            queue: Queue::default(),
            is_locked_out,
            reader: Reader::default(),
            read_queue: tokio::sync::Mutex::default(),
            trust_reader: Reader::default(),
        };
        Self { service: Service::new("Store"), shared: Arc::new(shared) }
    }

    /// Creates or upgrades the database, and fails if this brood cannot use it.
    pub async fn open(&self) -> Result<(), Error> {
        let shared = Arc::clone(&self.shared);
        panics::blocking(move || shared.writer.lock().open()).await?
    }

    /// Queues a change that must not be lost. If the disk is full, it is kept and stored later, with
    /// all that follows it in its `sequence`. `done` is told how the first attempt went.
    pub fn write<T: Send + 'static>(
        &self,
        sequence: &Sequence,
        change: impl Fn(&Connection) -> Sql<T> + Send + 'static,
        done: impl FnOnce(Result<T, WriteFailure>) + Send + 'static,
    ) {
        self.shared.queue.push(Write::new(Some(Arc::clone(sequence)), change, done));
    }

    /// Queues a change that is dropped if it cannot be stored now.
    pub fn attempt<T: Send + 'static>(
        &self,
        change: impl Fn(&Connection) -> Sql<T> + Send + 'static,
        done: impl FnOnce(Result<T, WriteFailure>) + Send + 'static,
    ) {
        self.shared.queue.push(Write::new(None, change, done));
    }

    /// Says that someone waits for what has been queued.
    pub fn hurry(&self) {
        self.shared.queue.hurry();
    }

    /// Attempts a change, and gives its value once it is committed.
    pub async fn commit<T: Send + 'static>(
        &self,
        change: impl Fn(&Connection) -> Sql<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (done, committed) = oneshot::channel();
        self.attempt(change, |outcome| drop(done.send(outcome)));
        self.hurry();
        Ok(committed.await.map_err(|error| failure(&self.shared.places, error))??)
    }

    /// Returns once a read would see all that was queued before, or that cannot be had for now.
    pub async fn settle(&self) {
        if self.shared.queue.is_busy() {
            tokio::select! {
                biased;
                _ = self.commit(|_| Ok(())) => {}
                () = self.locked_out() => {}
            }
        }
    }

    /// Returns if another process holds the write lock, and has for a while.
    pub async fn locked_out(&self) {
        self.shared.is_locked_out.subscribe().wait_for(|is_locked_out| *is_locked_out).await.ok();
    }

    /// Reads what has been committed.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Sql<T> + Send + 'static,
    ) -> Result<T, Error> {
        let _turn = self.shared.read_queue.lock().await;
        let shared = Arc::clone(&self.shared);
        panics::blocking(move || {
            // A writer that is busy has just made the same check.
            if let Some(mut writer) = shared.writer.try_lock() {
                writer.follow_replacement().ok();
            }
            shared.reader.read(&shared.places, query)
        })
        .await?
    }

    /// Commits what is queued and closes the database, which makes it durable.
    pub async fn close(&self) {
        let shared = Arc::clone(&self.shared);
        let closing = panics::blocking(move || {
            shared.reader.close();
            shared.trust_reader.close();
            shared.flush();
            shared.writer.lock().close();
        });
        tokio::select! {
            _ = closing => {}
            () = self.locked_out() => {}
        }
    }
}

impl Shared {
    /// Commits what is queued. It blocks for as long as another process holds the write lock.
    fn flush(&self) {
        let mut writer = self.writer.lock();
        writer.commit(self.queue.take());
        self.queue.finish(writer.has_backlog());
    }
}
