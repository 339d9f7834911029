//! Writes one run's events, transcript and record.
//!
//! After one write fails, no later one is made, so that what is stored has no gap in it.

use std::sync::Arc;

use brood_protocol::api::{Entry, EntryId, EntryKind, Error, ErrorCode, EventKind, Run, RunId};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{SetOnce, oneshot};

use super::outcome::Outcome;
use crate::now;
use crate::sessions::{Journal, Origin};
use crate::store::{self, Sql};
use crate::telemetry::RunTrace;

pub struct Recorder {
    run: RunId,
    origin: Origin,
    journal: Arc<Journal>,
    pub trace: RunTrace,
    tip: Mutex<Tip>,
    failure: Arc<SetOnce<Error>>,
}

/// Where a transcript grows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tip {
    /// The highest id, in any branch.
    pub last: EntryId,
    /// The end of the active branch.
    pub leaf: Option<EntryId>,
}

impl Recorder {
    pub fn new(run: &Run, journal: Arc<Journal>, tip: Tip, parent: Option<&Self>) -> Self {
        let origin = Origin { run: Some(run.run_id.clone()), parent: run.parent_run_id.clone() };
        Self {
            run: run.run_id.clone(),
            origin,
            journal,
            trace: RunTrace::begin(run, parent.map(|parent| &parent.trace)),
            tip: Mutex::new(tip),
            failure: Arc::default(),
        }
    }

    /// Publishes an event without storing it.
    pub fn stream(&self, event: EventKind) {
        self.journal.stream(&self.origin, event);
    }

    pub fn event(&self, event: EventKind) {
        self.event_with(event, |_| Ok(()));
    }

    /// Stores an event together with the change that it tells of.
    pub fn event_with(
        &self,
        event: EventKind,
        change: impl FnOnce(&Connection) -> Sql + Send + 'static,
    ) {
        self.record(event, &self.failure, change, drop);
    }

    /// Adds an entry to the active branch.
    pub fn append(&self, kind: EntryKind) -> Entry {
        let mut tip = self.tip.lock();
        let entry = Entry { id: tip.last + 1, parent_id: tip.leaf, at: now(), kind };
        *tip = Tip { last: entry.id, leaf: Some(entry.id) };
        let (run, id) = (self.run.clone(), entry.id);
        let json = serde_json::to_string(&entry).expect("an entry serializes");
        self.write(move |db| store::entries::insert(db, &run, id, &json));
        entry
    }

    pub fn write(&self, change: impl FnOnce(&Connection) -> Sql + Send + 'static) {
        let (before, after) = (Arc::clone(&self.failure), Arc::clone(&self.failure));
        self.journal.store.write(
            move |db| if before.initialized() { Ok(()) } else { change(db) },
            move |outcome| drop(first_failure(&after, outcome)),
        );
    }

    /// Returns when all that was written so far is committed.
    pub async fn commit(&self) -> Result<(), Error> {
        first_failure(&self.failure, self.journal.store.commit(|_| Ok(())).await)
    }

    /// Returns when a write has failed.
    pub async fn failed(&self) -> Error {
        self.failure.wait().await.clone()
    }

    /// Stores and publishes a result. If it cannot be stored whole, the run has failed.
    pub async fn end(&self, mut result: Run) -> Run {
        if let Err(error) = self.store_result(&result, &self.failure).await {
            Outcome::from(error).conclude(&mut result);
            if self.store_result(&result, &Arc::default()).await.is_err() {
                self.stream(EventKind::RunEnded { result: Box::new(result.clone()) });
            }
        }
        result
    }

    async fn store_result(&self, result: &Run, failure: &Arc<SetOnce<Error>>) -> Result<(), Error> {
        let (event, row) =
            (EventKind::RunEnded { result: Box::new(result.clone()) }, result.clone());
        let (done, stored) = oneshot::channel();
        self.record(
            event,
            failure,
            move |db| store::runs::end(db, &row),
            |outcome| drop(done.send(outcome)),
        );
        self.journal.store.hurry();
        stored.await.map_err(|error| ErrorCode::StorageFailed.with(error))?
    }

    fn record(
        &self,
        event: EventKind,
        failure: &Arc<SetOnce<Error>>,
        change: impl FnOnce(&Connection) -> Sql + Send + 'static,
        done: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) {
        self.trace.observe(&event);
        let (before, after) = (Arc::clone(failure), Arc::clone(failure));
        let change = move |db: &Connection| {
            if before.initialized() { Ok(false) } else { change(db).map(|()| true) }
        };
        self.journal.record(&self.origin, event, change, move |outcome| {
            let outcome = first_failure(&after, outcome);
            let is_stored = outcome.is_ok();
            done(outcome);
            is_stored
        });
    }
}

/// Notes the outcome of a write, and gives the first failure so far.
fn first_failure(failure: &SetOnce<Error>, outcome: Result<(), Error>) -> Result<(), Error> {
    if let Err(error) = outcome {
        failure.set(error).ok();
    }
    failure.get().cloned().map_or(Ok(()), Err)
}
