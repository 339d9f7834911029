//! Writes that wait for the writer. Each waits a moment for others to share its commit, unless
//! someone hurries it.

use std::mem;
use std::time::Duration;

use brood_protocol::api::Error;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Sequence, Sql};

/// How long a write that nobody waits for may wait for company.
const LINGER: Duration = Duration::from_millis(3);

/// How often postponed writes are tried again.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Why a write is not stored.
#[derive(Debug, Clone)]
pub enum WriteFailure {
    /// The disk is full or failing. The write is kept, and is stored when that is over.
    Postponed(Error),
    Dropped(Error),
}

impl From<WriteFailure> for Error {
    fn from(failure: WriteFailure) -> Self {
        match failure {
            WriteFailure::Postponed(error) | WriteFailure::Dropped(error) => error,
        }
    }
}

pub struct Write {
    /// A write with no sequence is never postponed.
    pub sequence: Option<Sequence>,
    pub change: Box<dyn Change>,
}

impl Write {
    pub fn new<T: Send + 'static>(
        sequence: Option<Sequence>,
        apply: impl Fn(&Connection) -> Sql<T> + Send + 'static,
        done: impl FnOnce(Result<T, WriteFailure>) + Send + 'static,
    ) -> Self {
        Self { sequence, change: Box::new(Callbacks { apply, value: None, done: Some(done) }) }
    }
}

pub trait Change: Send {
    /// It is applied again if its transaction is rolled back.
    fn apply(&mut self, db: &Connection) -> Sql;

    /// Tells whoever queued it. Only the first call does anything.
    fn settle(&mut self, outcome: Result<(), WriteFailure>);
}

struct Callbacks<A, T, D> {
    apply: A,
    value: Option<T>,
    done: Option<D>,
}

impl<A, T, D> Change for Callbacks<A, T, D>
where
    A: Fn(&Connection) -> Sql<T> + Send,
    T: Send,
    D: FnOnce(Result<T, WriteFailure>) + Send,
{
    fn apply(&mut self, db: &Connection) -> Sql {
        self.value = Some((self.apply)(db)?);
        Ok(())
    }

    fn settle(&mut self, outcome: Result<(), WriteFailure>) {
        if let Some(done) = self.done.take() {
            done(outcome.map(|()| self.value.take().expect("a stored change was applied")));
        }
    }
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    writes: Vec<Write>,
    is_hurried: bool,
    is_committing: bool,
    has_backlog: bool,
}

impl Queue {
    pub fn push(&self, write: Write) {
        let writes = &mut self.state.lock().writes;
        writes.push(write);
        if writes.len() == 1 {
            self.changed.notify_one();
        }
    }

    pub fn hurry(&self) {
        let mut state = self.state.lock();
        if !state.writes.is_empty() {
            state.is_hurried = true;
            self.changed.notify_one();
        }
    }

    /// Whether anything that was queued is not yet stored.
    pub fn is_busy(&self) -> bool {
        let state = self.state.lock();
        !state.writes.is_empty() || state.is_committing || state.has_backlog
    }

    pub fn has_backlog(&self) -> bool {
        self.state.lock().has_backlog
    }

    /// Returns when it is time for a commit.
    pub async fn due(&self) {
        let queued = self.wait_until(|state| !state.writes.is_empty());
        if !self.has_backlog() {
            queued.await;
        } else if timeout(RETRY_INTERVAL, queued).await.is_err() {
            return;
        }
        timeout(LINGER, self.wait_until(|state| state.is_hurried)).await.ok();
    }

    /// Begins a commit, which [`Queue::finish`] ends.
    pub fn take(&self) -> Vec<Write> {
        let mut state = self.state.lock();
        state.is_hurried = false;
        state.is_committing = true;
        mem::take(&mut state.writes)
    }

    pub fn finish(&self, has_backlog: bool) {
        let mut state = self.state.lock();
        state.is_committing = false;
        state.has_backlog = has_backlog;
    }

    async fn wait_until(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state.lock()) {
            self.changed.notified().await;
        }
    }
}
