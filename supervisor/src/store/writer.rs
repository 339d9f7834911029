//! Commits batches of writes, so that a write that fails costs only itself.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use brood_protocol::api::Error;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use tokio::sync::watch;

use super::carry_over::carry_over;
use super::database::{Database, failure};
use super::queue::{RETRY_INTERVAL, Write, WriteFailure};
use super::{Sequence, Sql, search};
use crate::base::panics;
use crate::base::places::Places;
use crate::launcher::presence::Presence;

pub struct Writer {
    places: Places,
    presence: Option<Arc<Presence>>,
    is_locked_out: watch::Sender<bool>,
    database: Option<Database>,
    backlog: HashMap<Sequence, Postponed>,
    retried: Instant,
    has_written_since_indexing: bool,
}

/// The writes of one sequence, from the first that could not be stored.
struct Postponed {
    cause: Error,
    writes: Vec<Write>,
}

/// Why a transaction failed.
enum Fault {
    /// The disk or the file is at fault, and the same change may work later.
    Outage(Error),
    Change(Error),
}

impl Writer {
    pub fn new(
        places: Places,
        presence: Option<Arc<Presence>>,
        is_locked_out: watch::Sender<bool>,
    ) -> Self {
        Self {
            places,
            presence,
            is_locked_out,
            database: None,
            backlog: HashMap::new(),
            retried: Instant::now(),
            has_written_since_indexing: false,
        }
    }

    pub fn open(&mut self) -> Result<(), Error> {
        self.database = Some(Database::open(&self.places)?);
        Ok(())
    }

    pub fn close(&mut self) {
        self.retry_backlog();
        self.index();
        self.database = None;
    }

    /// If this fails, a search reads those runs one by one until it next works.
    pub fn index(&mut self) {
        if mem::take(&mut self.has_written_since_indexing) {
            self.commit_alone(Write::new(None, search::catch_up, drop));
        }
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn commit(&mut self, batch: Vec<Write>) {
        // A write with no sequence, such as a resume's, may depend on what was postponed.
        let may_need_backlog = batch.iter().any(|write| write.sequence.is_none());
        if self.has_backlog() && (may_need_backlog || self.retried.elapsed() >= RETRY_INTERVAL) {
            self.retry_backlog();
        }
        self.has_written_since_indexing |= !batch.is_empty();
        self.commit_together(batch);
    }

    /// If the file was removed or replaced, goes on in the one that is now at its path.
    pub fn follow_replacement(&mut self) -> Result<(), Error> {
        let Some(old) = self.database.as_ref().filter(|it| it.is_replaced()) else { return Ok(()) };
        let mut new = Database::open(&self.places)?;
        if let Some(presence) = &self.presence {
            // First, or another supervisor would take the rows for a dead one's.
            presence.renew()?;
            carry_over(&old.connection, &mut new.connection, presence.id())
                .map_err(|error| failure(&self.places, error))?;
            tracing::warn!("the database was removed; the open sessions are stored in a new one");
        }
        self.database = Some(new);
        Ok(())
    }

    fn retry_backlog(&mut self) {
        for postponed in mem::take(&mut self.backlog).into_values() {
            self.commit_together(postponed.writes);
        }
        self.retried = Instant::now();
    }

    fn commit_together(&mut self, batch: Vec<Write>) {
        let mut ready = Vec::with_capacity(batch.len());
        for write in batch {
            ready.extend(self.unless_postponed(write));
        }
        if ready.len() > 1 && self.transact(&mut ready).is_ok() {
            for mut write in ready {
                write.change.settle(Ok(()));
            }
            return;
        }
        for write in ready {
            if let Some(write) = self.unless_postponed(write) {
                self.commit_alone(write);
            }
        }
    }

    fn commit_alone(&mut self, mut write: Write) {
        match (self.transact(std::slice::from_mut(&mut write)), write.sequence.clone()) {
            (Ok(()), _) => write.change.settle(Ok(())),
            (Err(Fault::Outage(cause)), Some(sequence)) => {
                write.change.settle(Err(WriteFailure::Postponed(cause.clone())));
                self.backlog.insert(sequence, Postponed { cause, writes: vec![write] });
            }
            (Err(Fault::Outage(error) | Fault::Change(error)), _) => {
                write.change.settle(Err(WriteFailure::Dropped(error)));
            }
        }
    }

    /// Gives a write back, or keeps it behind an earlier one of its sequence that was postponed.
    fn unless_postponed(&mut self, mut write: Write) -> Option<Write> {
        let Some(postponed) = write.sequence.as_ref().and_then(|it| self.backlog.get_mut(it))
        else {
            return Some(write);
        };
        write.change.settle(Err(WriteFailure::Postponed(postponed.cause.clone())));
        postponed.writes.push(write);
        None
    }

    fn transact(&mut self, writes: &mut [Write]) -> Result<(), Fault> {
        self.follow_replacement().map_err(Fault::Outage)?;
        let closed = || Fault::Change(failure(&self.places, "this supervisor has closed it"));
        let db = &self.database.as_ref().ok_or_else(closed)?.connection;
        let committed = panics::catch_now(|| {
            let transaction = self.begin(db)?;
            for write in writes {
                panics::inject("write");
                write.change.apply(&transaction)?;
            }
            transaction.commit()
        });
        committed.map_err(Fault::Change)?.map_err(|error| match error.sqlite_error_code() {
            Some(
                ErrorCode::DiskFull
                | ErrorCode::SystemIoFailure
                | ErrorCode::CannotOpen
                | ErrorCode::ReadOnly
                | ErrorCode::OutOfMemory
                | ErrorCode::FileLockingProtocolFailed,
            ) => Fault::Outage(failure(&self.places, error)),
            _ => Fault::Change(failure(&self.places, error)),
        })
    }

    /// Waits for the write lock, for as long as it takes: its holder may only be suspended.
    fn begin<'a>(&self, db: &'a Connection) -> Sql<Transaction<'a>> {
        loop {
            let begun = Transaction::new_unchecked(db, TransactionBehavior::Immediate);
            let is_busy = begun
                .as_ref()
                .is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy));
            let has_changed =
                self.is_locked_out.send_if_modified(|it| mem::replace(it, is_busy) != is_busy);
            if !is_busy {
                return begun;
            }
            if has_changed {
                let file = self.places.database();
                tracing::warn!("waiting for another process to unlock {}", file.display());
            }
        }
    }
}
