//! The `runs` and `charters` tables.

use std::path::PathBuf;

use brood_protocol::api::{Entry, EntryId, Run, RunId, SupervisorId, Usage};
use rusqlite::{Connection, OptionalExtension, params};

use super::formats::{RunRow, SpecRow};
use super::{Json, Sql, json, readable};
use crate::policy::RunSpec;

pub fn insert(db: &Connection, run: &Run, spec: &RunSpec, owner: &SupervisorId) -> Sql {
    let (id, session) = (run.run_id.as_str(), run.session_id.as_str());
    let parent = run.parent_run_id.as_ref().map(RunId::as_str);
    let sql = "INSERT INTO runs (id, session_id, parent_id, owner, record) VALUES (?, ?, ?, ?, ?)";
    let number = db.prepare_cached(sql)?.insert(params![
        id,
        session,
        parent,
        owner.as_str(),
        json::<RunRow>(run)
    ])?;
    db.prepare_cached("INSERT INTO charters VALUES (?, ?)")?
        .execute(params![number, json::<SpecRow>(spec)])?;
    Ok(())
}

pub fn save(db: &Connection, run: &Run) -> Sql {
    let mut update = db.prepare_cached("UPDATE runs SET record = ? WHERE id = ?")?;
    update.execute(params![json::<RunRow>(run), run.run_id.as_str()]).map(drop)
}

/// Stores a result, and gives the run up.
pub fn end(db: &Connection, run: &Run) -> Sql {
    let mut update = db.prepare_cached("UPDATE runs SET record = ?, owner = NULL WHERE id = ?")?;
    update.execute(params![json::<RunRow>(run), run.run_id.as_str()])?;
    if run.resumed_at.is_some() {
        recount_ancestors(db, run.parent_run_id.clone())?;
    }
    Ok(())
}

/// Brings what a resumed run spent into the totals of its ended ancestors. A live one does that
/// itself, as it ends.
fn recount_ancestors(db: &Connection, mut next: Option<RunId>) -> Sql {
    let mut ended = db.prepare_cached("SELECT record FROM runs WHERE id = ? AND owner IS NULL")?;
    while let Some(id) = next
        && let Some(mut ancestor) = readable::<RunRow>(ended.query([id.as_str()])?)?.pop()
    {
        ancestor.usage.tree = usage_below(db, &id)?;
        ancestor.usage.tree += ancestor.usage.own;
        save(db, &ancestor)?;
        next = ancestor.parent_run_id;
    }
    Ok(())
}

/// What all the descendants of a run have spent.
pub fn usage_below(db: &Connection, id: &RunId) -> Sql<Usage> {
    let mut total = Usage::default();
    for child in children(db, id)? {
        total += child.usage.tree;
    }
    Ok(total)
}

/// Stores a run that is resumed, perhaps in another session, or by a workflow that reuses its own.
pub fn reopen(db: &Connection, run: &Run) -> Sql {
    let sql =
        "INSERT OR IGNORE INTO earlier_sessions SELECT session_id, number FROM runs WHERE id = ?";
    db.prepare_cached(sql)?.execute([run.run_id.as_str()])?;
    let (session, parent) =
        (run.session_id.as_str(), run.parent_run_id.as_ref().map(RunId::as_str));
    db.prepare_cached("UPDATE runs SET record = ?, session_id = ?, parent_id = ? WHERE id = ?")?
        .execute(params![json::<RunRow>(run), session, parent, run.run_id.as_str()])
        .map(drop)
}

/// The one thing that a resume can add to a charter.
pub fn attach(db: &Connection, id: &RunId, attachments: &[PathBuf]) -> Sql {
    let sql = "UPDATE charters SET charter = json_set(charter, '$.snapshot.confinement.attachments', json(?))
               WHERE run_number = (SELECT number FROM runs WHERE id = ?)";
    db.prepare_cached(sql)?
        .execute(params![json::<Vec<PathBuf>>(&attachments.to_vec()), id.as_str()])
        .map(drop)
}

/// Gives false if the run has an owner already.
pub fn take(db: &Connection, id: &RunId, owner: &SupervisorId) -> Sql<bool> {
    let mut update =
        db.prepare_cached("UPDATE runs SET owner = ? WHERE id = ? AND owner IS NULL")?;
    Ok(update.execute([owner.as_str(), id.as_str()])? > 0)
}

pub fn release(db: &Connection, id: &RunId, owner: &SupervisorId) -> Sql {
    let mut update =
        db.prepare_cached("UPDATE runs SET owner = NULL WHERE id = ? AND owner = ?")?;
    update.execute([id.as_str(), owner.as_str()]).map(drop)
}

/// All that a resume needs.
pub struct Stored {
    pub record: Run,
    pub spec: RunSpec,
    /// Those that can be read.
    pub entries: Vec<Entry>,
    pub last_entry: EntryId,
    pub children: Vec<Run>,
}

pub fn load(db: &Connection, id: &RunId) -> Sql<Stored> {
    let sql = "SELECT record, charter FROM runs JOIN charters ON run_number = number WHERE id = ?";
    let (Json::<RunRow>(record), Json::<SpecRow>(spec)) =
        db.prepare_cached(sql)?.query_one([id.as_str()], |row| row.try_into())?;
    Ok(Stored {
        record,
        spec,
        entries: super::entries::all(db, id)?,
        last_entry: super::entries::last_id(db, id)?,
        children: children(db, id)?,
    })
}

pub fn spec(db: &Connection, id: &RunId) -> Sql<RunSpec> {
    let sql = "SELECT charter FROM runs JOIN charters ON run_number = number WHERE id = ?";
    db.prepare_cached(sql)?.query_one([id.as_str()], |row| row.get(0).map(|Json::<SpecRow>(it)| it))
}

pub fn get(db: &Connection, id: &RunId) -> Sql<Option<Run>> {
    let mut query = db.prepare_cached("SELECT record FROM runs WHERE id = ?")?;
    query.query_one([id.as_str()], |row| row.get(0).map(|Json::<RunRow>(run)| run)).optional()
}

/// The unfinished runs of a supervisor, children before their parents.
pub fn owned_by(db: &Connection, owner: &SupervisorId) -> Sql<Vec<Run>> {
    let mut query = db.prepare("SELECT record FROM runs WHERE owner = ? ORDER BY number DESC")?;
    readable::<RunRow>(query.query([owner.as_str()])?)
}

pub fn children(db: &Connection, parent: &RunId) -> Sql<Vec<Run>> {
    let mut query = db.prepare_cached("SELECT record FROM runs WHERE parent_id = ?")?;
    readable::<RunRow>(query.query([parent.as_str()])?)
}
