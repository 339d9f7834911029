//! The `events` table.

use brood_protocol::api::{SessionId, Timestamp};
use rusqlite::{Connection, params};
use serde_json::value::RawValue;

use super::{Page, Sql, signed};

const PAGE_ROWS: usize = 512;

pub fn insert(db: &Connection, session: &SessionId, seq: u64, event: &str) -> Sql {
    let mut insert = db.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?;
    insert.execute(params![session.as_str(), signed(seq), event]).map(drop)
}

/// Events with `after < seq <= through`.
pub fn between(
    db: &Connection,
    session: &SessionId,
    after: u64,
    through: u64,
) -> Sql<Page<Box<RawValue>>> {
    let sql =
        "SELECT seq, event FROM events WHERE session_id = ? AND seq > ? AND seq <= ? ORDER BY seq";
    let bounds = params![session.as_str(), signed(after), signed(through)];
    Page::of::<Box<RawValue>>(db.prepare_cached(sql)?.query(bounds)?, PAGE_ROWS)
}

pub(super) fn last_seq(db: &Connection, session: &SessionId) -> Sql<u64> {
    let mut query =
        db.prepare_cached("SELECT coalesce(max(seq), 0) FROM events WHERE session_id = ?")?;
    query.query_one([session.as_str()], |row| row.get(0).map(i64::cast_unsigned))
}

pub(super) fn last_time(db: &Connection, session: &SessionId) -> Sql<Option<Timestamp>> {
    let sql = "SELECT max(event ->> 'at') FROM (SELECT event FROM events
               WHERE session_id = ? AND json_valid(event) ORDER BY seq DESC LIMIT 1)";
    let at = db.query_one(sql, [session.as_str()], |row| row.get::<_, Option<i64>>(0))?;
    Ok(at.map(i64::cast_unsigned))
}
