//! The `approval_marks` table.

use std::collections::BTreeSet;
use std::mem;

use brood_protocol::api::{Run, RunId};
use rusqlite::{Connection, params};

use super::Sql;

pub fn set(db: &Connection, run: &RunId, call: &str, is_waiting: bool) -> Sql {
    let mut replace = db.prepare_cached("REPLACE INTO approval_marks VALUES (?, ?, ?)")?;
    replace.execute(params![run.as_str(), call, is_waiting]).map(drop)
}

/// Brings the list in a live run's stored record up to date.
pub fn apply(db: &Connection, run: &mut Run) -> Sql {
    let mut waiting = BTreeSet::from_iter(mem::take(&mut run.calls_awaiting_approval));
    let sql = "SELECT call_id, is_waiting FROM approval_marks WHERE run_id = ?";
    let mut query = db.prepare_cached(sql)?;
    for mark in query.query_map([run.run_id.as_str()], |row| row.try_into())? {
        match mark? {
            (call, true) => waiting.insert(call),
            (call, false) => waiting.remove(&call),
        };
    }
    run.calls_awaiting_approval.extend(waiting);
    Ok(())
}
