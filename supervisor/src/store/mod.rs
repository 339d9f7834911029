//! The database: one SQLite file for each user, shared by all their supervisors.
//!
//! Each table's SQL is in the file of its name, as plain functions of a connection.

mod actor;
pub mod entries;
pub mod events;
pub mod favorites;
pub mod grants;
pub mod pruning;
mod recovery;
pub mod runs;
mod schema;
pub mod sessions;
pub mod trust;

use std::sync::Arc;

use actor::Write;
pub use actor::{StoreActor, StoreMessage};
use brood_protocol::api::{Error, ErrorCode};
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::places::Places;
use crate::service::Service;

/// A page of rows stops growing at this many bytes.
const PAGE_BYTES: usize = 4 << 20;

pub type Sql<T = ()> = rusqlite::Result<T>;

#[derive(Clone)]
pub struct Store {
    pub service: Service<StoreMessage>,
    places: Arc<Places>,
    /// Opened on first use. In WAL mode it never waits for a writer.
    reader: Arc<Mutex<Option<Connection>>>,
    /// Keeps reads in order, and on one thread at a time.
    read_queue: Arc<tokio::sync::Mutex<()>>,
}

impl Store {
    pub fn new(places: Places) -> Self {
        Self {
            service: Service::new("Store"),
            places: Arc::new(places),
            reader: Arc::default(),
            read_queue: Arc::default(),
        }
    }

    /// Queues a change. Changes are committed in order, and `done` is told exactly once.
    pub fn write(
        &self,
        change: impl FnOnce(&Connection) -> Sql + Send + 'static,
        done: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) {
        self.service.cast(StoreMessage::Write(Write::new(change, done))).ok();
    }

    /// Says that someone waits for what has been queued.
    pub fn hurry(&self) {
        self.service.cast(StoreMessage::Hurry).ok();
    }

    /// Makes a change, and gives its value once it is committed.
    pub async fn commit<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> Sql<T> + Send + 'static,
    ) -> Result<T, Error> {
        let ((give, given), (done, committed)) = (oneshot::channel(), oneshot::channel());
        self.write(
            move |db| change(db).map(|value| drop(give.send(value))),
            move |outcome| drop(done.send(outcome)),
        );
        self.hurry();
        committed.await.map_err(|error| self.failure(error))??;
        given.await.map_err(|error| self.failure(error))
    }

    /// Returns once a read would see all that was queued before.
    pub async fn settle(&self) {
        if self.service.call(StoreMessage::IsBusy).await == Ok(true) {
            self.commit(|_| Ok(())).await.ok();
        }
    }

    /// Reads what has been committed.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Sql<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (store, _turn) = (self.clone(), self.read_queue.lock().await);
        let read = tokio::task::spawn_blocking(move || store.read_now(query));
        read.await.map_err(|error| self.failure(error))?
    }

    /// Reads on this thread, for a query so small that changing threads would cost more.
    fn read_now<T>(&self, query: impl FnOnce(&Connection) -> Sql<T>) -> Result<T, Error> {
        let mut reader = self.reader.lock();
        let db = reader.take().map_or_else(|| schema::open(&self.places), Ok)?;
        query(reader.insert(db)).map_err(|error| self.failure(error))
    }

    /// Ends the runs of supervisors that have died, as interrupted.
    pub async fn recover(&self) -> Result<(), Error> {
        let places = Arc::clone(&self.places);
        let dead = self.read(move |db| recovery::dead_owners(db, &places)).await?;
        if dead.is_empty() {
            return Ok(());
        }
        self.commit(move |db| dead.iter().try_for_each(|owner| recovery::interrupt(db, owner)))
            .await
    }

    /// Commits what is queued and closes the database, which makes it durable.
    pub async fn close(&self) {
        self.settle().await;
        self.reader.lock().take();
        self.service.call(StoreMessage::Close).await.ok();
    }

    fn failure(&self, error: impl ToString) -> Error {
        failure(&self.places, error)
    }
}

fn failure(places: &Places, error: impl ToString) -> Error {
    let (file, error) = (places.database(), error.to_string());
    ErrorCode::StorageFailed.with(format!("cannot use the database {}: {error}", file.display()))
}

/// A column that holds JSON.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign) -> Sql {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .into_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// Rows in order, and whether there are more after them.
pub struct Page<T> {
    /// Each with its key, which is the cursor for the rows that follow it.
    pub rows: Vec<(u64, T)>,
    pub more: bool,
}

impl<T: DeserializeOwned> Page<T> {
    /// Takes a page from rows of a key and JSON.
    fn of(mut found: rusqlite::Rows<'_>, limit: usize) -> Sql<Self> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = found.next()? {
            if rows.len() >= limit || bytes >= PAGE_BYTES {
                return Ok(Self { rows, more: true });
            }
            bytes += row.get_ref(1)?.as_bytes()?.len();
            rows.push((row.get::<_, i64>(0)?.cast_unsigned(), row.get::<_, Json<T>>(1)?.0));
        }
        Ok(Self { rows, more: false })
    }

    pub fn next_cursor(&self) -> Option<u64> {
        self.rows.last().filter(|_| self.more).map(|&(key, _)| key)
    }

    pub fn into_values(self) -> Vec<T> {
        self.rows.into_iter().map(|(_, value)| value).collect()
    }
}

/// A number as SQLite holds it.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
