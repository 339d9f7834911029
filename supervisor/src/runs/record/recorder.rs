//! Writes one run's events, transcript and record.
//!
//! What is stored never has a gap. Writes that a full disk postpones stay in order, and after one
//! that is dropped, only the result is written.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use brood_protocol::Content;
use brood_protocol::api::{
    CommandOutput, Entry, EntryId, EntryKind, Error, ErrorCode, EventKind, FileDiff, PendingOutput,
    Run, RunId,
};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{SetOnce, oneshot};
use tokio_util::sync::CancellationToken;

use crate::base::now;
use crate::base::telemetry::RunTrace;
use crate::runs::life::outcome::Outcome;
use crate::runs::session::{EventOrigin, Journal};
use crate::store::{self, Sequence, Sql, WriteFailure};

pub struct Recorder {
    run: RunId,
    sequence: Sequence,
    origin: EventOrigin,
    journal: Arc<Journal>,
    pub trace: RunTrace,
    /// For a client that joins midway. The commands' text is not masked yet.
    pub(in crate::runs) pending: Mutex<PendingOutput>,
    /// By the id of the call.
    overwrites: Mutex<HashMap<String, FileDiff>>,
    tip: Mutex<Tip>,
    failures: Arc<Failures>,
}

/// Where a transcript grows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tip {
    /// The highest id, in any branch.
    pub last: EntryId,
    /// The end of the active branch.
    pub leaf: Option<EntryId>,
}

#[derive(Default)]
struct Failures {
    first: SetOnce<Error>,
    has_gap: AtomicBool,
}

impl Failures {
    /// Notes the outcome of a write, and gives the first failure so far.
    fn note<T>(&self, outcome: Result<T, WriteFailure>) -> Result<(), Error> {
        if let Err(failure) = outcome {
            self.has_gap.fetch_or(matches!(failure, WriteFailure::Dropped(_)), Ordering::Relaxed);
            self.first.set(failure.into()).ok();
        }
        self.first.get().cloned().map_or(Ok(()), Err)
    }

    /// `change`, which is left out once there is a gap. It says whether it was made.
    fn unless_gap<C: Fn(&Connection) -> Sql>(
        self: &Arc<Self>,
        change: C,
    ) -> impl Fn(&Connection) -> Sql<bool> + use<C> {
        let failures = Arc::clone(self);
        move |db| {
            if failures.has_gap.load(Ordering::Relaxed) {
                return Ok(false);
            }
            change(db).map(|()| true)
        }
    }
}

impl Recorder {
    pub fn new(run: &Run, journal: Arc<Journal>, tip: Tip, parent: Option<&Self>) -> Self {
        let origin =
            EventOrigin { run: Some(run.run_id.clone()), parent: run.parent_run_id.clone() };
        Self {
            run: run.run_id.clone(),
            sequence: run.run_id.as_str().into(),
            origin,
            journal,
            trace: RunTrace::begin(run, parent.map(|parent| &parent.trace)),
            pending: Mutex::default(),
            overwrites: Mutex::default(),
            tip: Mutex::new(tip),
            failures: Arc::default(),
        }
    }

    /// Publishes an event without storing it.
    pub fn stream(&self, event: EventKind) {
        let mut pending = self.pending.lock();
        match &event {
            EventKind::TextDelta { text } => pending.text += text,
            EventKind::ThinkingDelta { text } => pending.reasoning += text,
            _ => {}
        }
        pending.seq = self.journal.stream(&self.origin, event);
    }

    /// Keeps all that the command of an open call has printed so far.
    pub fn note_printed(&self, call_id: &str, text: String) {
        let commands = &mut self.pending.lock().commands;
        commands.retain(|it| it.call_id != call_id);
        commands.push(CommandOutput { call_id: call_id.into(), text });
    }

    /// Keeps what a `write` changes, for the entry that will have its result.
    pub fn note_overwrite(&self, call_id: &str, diff: FileDiff) {
        self.overwrites.lock().insert(call_id.into(), diff);
    }

    fn forget_reply(&self) {
        let mut pending = self.pending.lock();
        (pending.text, pending.reasoning) = Default::default();
    }

    pub fn event(&self, event: EventKind) {
        self.event_with(event, |_| Ok(()));
    }

    /// Stores an event together with the change that it tells of.
    pub fn event_with(
        &self,
        event: EventKind,
        change: impl Fn(&Connection) -> Sql + Send + 'static,
    ) {
        self.trace.observe(&event);
        match &event {
            EventKind::ModelRetry { .. } => self.forget_reply(),
            EventKind::ToolEnded { call_id, .. } => {
                self.pending.lock().commands.retain(|it| it.call_id != *call_id);
            }
            _ => {}
        }
        let failures = Arc::clone(&self.failures);
        let change = self.failures.unless_gap(change);
        let is_stored = move |outcome| failures.note(outcome).is_ok();
        self.journal.record(Some(&self.sequence), &self.origin, event, change, is_stored);
    }

    pub fn tip(&self) -> Tip {
        *self.tip.lock()
    }

    /// Adds an entry to the active branch.
    pub fn append(&self, kind: EntryKind) -> Entry {
        self.push(kind, None, false)
    }

    /// The same, for an entry that may give the model a child's result.
    pub fn append_report(&self, kind: EntryKind, child_run_id: Option<RunId>) -> Entry {
        self.push(kind, child_run_id, false)
    }

    /// The same, for something that brood itself tells the model.
    pub fn append_advice(&self, text: &str) -> Entry {
        self.push(EntryKind::User { content: vec![Content::Text(text.into())] }, None, true)
    }

    fn push(&self, kind: EntryKind, child_run_id: Option<RunId>, from_brood: bool) -> Entry {
        if matches!(kind, EntryKind::Assistant(_)) {
            self.forget_reply();
        }
        let overwrite = match &kind {
            EntryKind::ToolResult { call_id, output, .. } => {
                self.overwrites.lock().remove(call_id).filter(|_| !output.is_error)
            }
            _ => None,
        };
        let mut tip = self.tip.lock();
        let mut entry = Entry {
            id: tip.last + 1,
            parent_id: tip.leaf,
            at: now(),
            child_run_id,
            from_brood,
            overwrite: overwrite.map(Arc::new),
            kind,
        };
        *tip = Tip { last: entry.id, leaf: Some(entry.id) };
        let run = self.run.clone();
        let encoded = (&entry).into();
        self.write(move |db| store::entries::insert(db, &run, &encoded));
        // No model is sent it, so it need not stay in memory.
        entry.overwrite = None;
        entry
    }

    pub fn write(&self, change: impl Fn(&Connection) -> Sql + Send + 'static) {
        let failures = Arc::clone(&self.failures);
        let done = move |outcome| drop(failures.note(outcome));
        self.journal.store.write(&self.sequence, self.failures.unless_gap(change), done);
    }

    /// Returns when all that was written so far is committed.
    pub async fn commit(&self) -> Result<(), Error> {
        let (done, committed) = oneshot::channel();
        self.journal.store.write(&self.sequence, |_| Ok(()), |outcome| drop(done.send(outcome)));
        self.journal.store.hurry();
        self.failures.note(committed.await.map_err(|error| ErrorCode::StorageFailed.with(error))?)
    }

    /// Returns when a write has failed.
    pub async fn failed(&self) -> Error {
        self.failures.first.wait().await.clone()
    }

    /// Stores and publishes a result. If the run cannot be stored whole now, it has failed.
    ///
    /// `tell` gets the final result after one attempt, and this returns once that is stored.
    pub async fn end(&self, mut result: Run, tell: impl FnOnce(Run)) {
        let Err(error) = self.attempt_end(&result).await else { return tell(result) };
        Outcome::from(error).conclude(&mut result);

        let (done, attempted) = oneshot::channel();
        let stored = CancellationToken::new();
        let (row, until_stored) = (result.clone(), stored.clone().drop_guard());
        let change = move |db: &Connection| {
            // The store drops this closure when it has no more use for it.
            let _held = &until_stored;
            store::runs::end(db, &row).map(|()| true)
        };
        // Subscribers wait for this event, so they get it even before there is room to store it.
        let is_published = move |_| {
            done.send(()).ok();
            true
        };
        self.journal.record(
            Some(&self.sequence),
            &self.origin,
            ended(&result),
            change,
            is_published,
        );
        self.journal.store.hurry();
        attempted.await.ok();
        tell(result);
        stored.cancelled().await;
    }

    async fn attempt_end(&self, result: &Run) -> Result<(), Error> {
        let event = ended(result);
        self.trace.observe(&event);
        let (row, failures) = (result.clone(), Arc::clone(&self.failures));
        let change = move |db: &Connection| {
            if failures.first.initialized() {
                return Ok(false);
            }
            store::runs::end(db, &row).map(|()| true)
        };
        let (done, stored) = oneshot::channel();
        let failures = Arc::clone(&self.failures);
        self.journal.record(None, &self.origin, event, change, move |outcome| {
            let outcome = failures.note(outcome);
            let is_stored = outcome.is_ok();
            done.send(outcome).ok();
            is_stored
        });
        self.journal.store.hurry();
        stored.await.map_err(|error| ErrorCode::StorageFailed.with(error))?
    }
}

fn ended(result: &Run) -> EventKind {
    EventKind::RunEnded { result: Box::new(result.clone()) }
}
