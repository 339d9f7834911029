//! The `runs` and `charters` tables.

use brood_protocol::api::{Run, RunId, RunList, RunState, SupervisorId};
use rusqlite::{Connection, OptionalExtension, params};

use super::{Json, Page, Sql, signed};
use crate::runs::Charter;

pub fn insert(db: &Connection, run: &Run, charter: &Charter, owner: &SupervisorId) -> Sql {
    let (id, session) = (run.run_id.as_str(), run.session_id.as_str());
    let parent = run.parent_run_id.as_ref().map(RunId::as_str);
    let sql = "INSERT INTO runs (id, session_id, parent_id, owner, record) VALUES (?, ?, ?, ?, ?)";
    let number =
        db.prepare_cached(sql)?.insert(params![id, session, parent, owner.as_str(), Json(run)])?;
    db.prepare_cached("INSERT INTO charters VALUES (?, ?)")?
        .execute(params![number, Json(charter)])?;
    Ok(())
}

/// Stores a run as it is now. One that has ended gives up its owner.
pub fn update(db: &Connection, run: &Run) -> Sql {
    let sql = match run.state {
        RunState::Ended => "UPDATE runs SET record = ?, owner = NULL WHERE id = ?",
        _ => "UPDATE runs SET record = ? WHERE id = ?",
    };
    db.prepare_cached(sql)?.execute(params![Json(run), run.run_id.as_str()]).map(drop)
}

pub fn get(db: &Connection, id: &RunId) -> Sql<Option<Run>> {
    let mut query = db.prepare_cached("SELECT record FROM runs WHERE id = ?")?;
    query.query_one([id.as_str()], |row| row.get(0).map(|Json(run)| run)).optional()
}

/// Newest first.
pub fn list(db: &Connection, filter: &RunList, limit: usize) -> Sql<Page<Run>> {
    let session = filter.session_id.as_ref().map(|id| id.as_str());
    let parent = filter.parent_run_id.as_ref().map(RunId::as_str);
    // One statement for each filter, so that each uses its index.
    let condition = match (session, parent) {
        (_, Some(_)) => "parent_id = ?3 AND (?2 IS NULL OR session_id = ?2)",
        (Some(_), None) => "session_id = ?2 AND ?3 IS NULL",
        (None, None) => "?2 IS NULL AND ?3 IS NULL",
    };
    let sql = format!(
        "SELECT number, record FROM runs WHERE number < ?1 AND {condition} ORDER BY number DESC"
    );
    let before = filter.cursor.map_or(i64::MAX, signed);
    Page::of(db.prepare_cached(&sql)?.query(params![before, session, parent])?, limit)
}

/// The unfinished runs of a supervisor, children before their parents.
pub(super) fn owned_by(db: &Connection, owner: &SupervisorId) -> Sql<Vec<Run>> {
    let mut query = db.prepare("SELECT record FROM runs WHERE owner = ? ORDER BY number DESC")?;
    query.query_map([owner.as_str()], |row| row.get(0).map(|Json(run)| run))?.collect()
}

pub(super) fn children(db: &Connection, parent: &RunId) -> Sql<Vec<Run>> {
    let mut query = db.prepare_cached("SELECT record FROM runs WHERE parent_id = ?")?;
    query.query_map([parent.as_str()], |row| row.get(0).map(|Json(run)| run))?.collect()
}
