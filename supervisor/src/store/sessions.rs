//! The `sessions` table.

use brood_protocol::api::{SessionId, SupervisorId};
use rusqlite::{Connection, OptionalExtension, params};

use super::formats::SessionOptionsRow;
use super::{Json, Sql, json, signed};
use crate::policy::SessionOptions;

pub struct Stored {
    pub options: SessionOptions,
    pub last_seq: u64,
    pub is_open: bool,
}

pub fn get(db: &Connection, id: &SessionId) -> Sql<Option<Stored>> {
    let sql = "SELECT terms, last_seq, owner IS NOT NULL FROM sessions WHERE id = ?";
    let stored = |row: &rusqlite::Row<'_>| {
        let (Json::<SessionOptionsRow>(options), last_seq) =
            (row.get(0)?, row.get::<_, i64>(1)?.cast_unsigned());
        Ok(Stored { options, last_seq, is_open: row.get(2)? })
    };
    db.prepare_cached(sql)?.query_one([id.as_str()], stored).optional()
}

pub fn open(
    db: &Connection,
    id: &SessionId,
    options: &SessionOptions,
    owner: &SupervisorId,
) -> Sql {
    let sql = "INSERT INTO sessions (id, owner, terms) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET owner = ?2, terms = ?3";
    db.prepare_cached(sql)?
        .execute(params![id.as_str(), owner.as_str(), json::<SessionOptionsRow>(options)])
        .map(drop)
}

pub fn close(db: &Connection, id: &SessionId, last_seq: u64) -> Sql {
    let mut update =
        db.prepare_cached("UPDATE sessions SET owner = NULL, last_seq = ? WHERE id = ?")?;
    update.execute(params![signed(last_seq), id.as_str()]).map(drop)
}

/// Gives up a session that was opened and never used.
pub fn release(db: &Connection, id: &SessionId, owner: &SupervisorId) -> Sql {
    let sql = "UPDATE sessions SET owner = NULL WHERE id = ? AND owner = ?";
    db.prepare_cached(sql)?.execute([id.as_str(), owner.as_str()]).map(drop)
}

pub(super) fn owned_by(db: &Connection, owner: &SupervisorId) -> Sql<Vec<SessionId>> {
    let mut query = db.prepare("SELECT id FROM sessions WHERE owner = ?")?;
    query.query_map([owner.as_str()], |row| row.get::<_, String>(0).map(SessionId::from))?.collect()
}
