//! Removes old runs. Nothing else ever does.

use std::collections::BTreeSet;

use brood_protocol::api::{Pruned, Run, RunId, RunPrune};
use rusqlite::Connection;

use super::{Json, Sql, runs};

/// A tree goes whole or not at all, and stays while any of it is live or has a worktree on disk.
pub fn prune(db: &Connection, order: &RunPrune) -> Sql<Pruned> {
    let (mut pruned, mut sessions) = (Pruned::default(), BTreeSet::new());
    for top in candidates(db, order)? {
        let tree = tree(db, top)?;
        let is_recent =
            |run: &Run| order.ended_before.is_some_and(|before| run.ended_at >= Some(before));
        if tree.iter().any(is_recent) {
            continue;
        }
        let has_checkout =
            |run: &Run| run.worktree.iter().flat_map(|it| &it.path).any(|path| path.exists());
        let mut is_owned =
            db.prepare_cached("SELECT 1 FROM runs WHERE id = ? AND owner IS NOT NULL")?;
        if tree
            .iter()
            .any(|run| has_checkout(run) || is_owned.exists([run.run_id.as_str()]).unwrap_or(true))
        {
            pruned.kept.push(tree[0].run_id.clone());
            continue;
        }
        for run in tree {
            remove(db, &run.run_id)?;
            sessions.insert(run.session_id);
            pruned.removed += 1;
        }
    }
    let sql = "DELETE FROM earlier_sessions WHERE run_number NOT IN (SELECT number FROM runs) RETURNING session_id";
    for earlier in db.prepare(sql)?.query_map([], |row| row.get::<_, String>(0))? {
        sessions.insert(earlier?.into());
    }
    for session in sessions {
        let sql = "DELETE FROM events WHERE session_id = ? AND event ->> 'runId' NOT IN (SELECT id FROM runs)";
        db.prepare_cached(sql)?.execute([session.as_str()])?;
    }
    // Its `last_seq` goes with a session, so one that has any run or event left stays.
    db.execute_batch(
        "DELETE FROM sessions WHERE owner IS NULL AND last_seq > 0
             AND NOT EXISTS (SELECT 1 FROM events WHERE session_id = sessions.id);
         DELETE FROM grants WHERE session_id != '' AND session_id NOT IN (SELECT id FROM sessions);",
    )?;
    let mut vacuum = db.prepare("PRAGMA incremental_vacuum")?;
    vacuum.query_map([], |_| Ok(()))?.collect::<Sql>().map(|()| pruned)
}

fn candidates(db: &Connection, order: &RunPrune) -> Sql<Vec<Run>> {
    match &order.run_id {
        Some(id) => runs::get(db, id).map(Vec::from_iter),
        None => {
            let mut query =
                db.prepare("SELECT record FROM runs WHERE parent_id IS NULL AND owner IS NULL")?;
            query.query_map([], |row| row.get(0).map(|Json(run)| run))?.collect()
        }
    }
}

fn tree(db: &Connection, top: Run) -> Sql<Vec<Run>> {
    let (mut tree, mut visited) = (vec![top], 0);
    while let Some(run) = tree.get(visited) {
        tree.extend(runs::children(db, &run.run_id)?);
        visited += 1;
    }
    Ok(tree)
}

fn remove(db: &Connection, run: &RunId) -> Sql {
    let statements = [
        "DELETE FROM charters WHERE run_number = (SELECT number FROM runs WHERE id = ?)",
        "DELETE FROM entries WHERE run_id = ?",
        "DELETE FROM runs WHERE id = ?",
    ];
    statements
        .into_iter()
        .try_for_each(|sql| db.prepare_cached(sql)?.execute([run.as_str()]).map(drop))
}
