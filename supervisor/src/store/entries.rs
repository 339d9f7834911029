//! The `entries` table: transcripts.

use brood_protocol::api::{Entry, EntryId, RunId};
use rusqlite::{Connection, params};

use super::formats::EntryRow;
use super::{Page, Sql, json, readable};

/// An entry that is ready to be stored, so that its queued write holds no second copy of it.
pub struct Encoded {
    id: EntryId,
    json: String,
}

impl From<&Entry> for Encoded {
    fn from(entry: &Entry) -> Self {
        Self { id: entry.id, json: json::<EntryRow>(entry) }
    }
}

pub fn insert(db: &Connection, run: &RunId, entry: &Encoded) -> Sql {
    let mut insert = db.prepare_cached("INSERT INTO entries VALUES (?, ?, ?)")?;
    insert.execute(params![run.as_str(), entry.id, entry.json]).map(drop)
}

pub fn after(db: &Connection, run: &RunId, after: EntryId, limit: usize) -> Sql<Page<Entry>> {
    let sql = "SELECT id, entry FROM entries WHERE run_id = ? AND id > ? ORDER BY id";
    Page::of::<EntryRow>(db.prepare_cached(sql)?.query(params![run.as_str(), after])?, limit)
}

pub fn all(db: &Connection, run: &RunId) -> Sql<Vec<Entry>> {
    let mut query = db.prepare_cached("SELECT entry FROM entries WHERE run_id = ? ORDER BY id")?;
    readable::<EntryRow>(query.query([run.as_str()])?)
}

pub fn last_id(db: &Connection, run: &RunId) -> Sql<EntryId> {
    let mut query =
        db.prepare_cached("SELECT coalesce(max(id), 0) FROM entries WHERE run_id = ?")?;
    query.query_one([run.as_str()], |row| row.get(0))
}
