//! Removes old runs. Nothing else ever does.
//!
//! It goes in short transactions, since every supervisor's writes wait behind each one.

use std::collections::BTreeSet;

use brood_protocol::api::{Error, Pruned, Run, RunId, RunPrune, SessionId, Timestamp};
use rusqlite::Connection;

use super::formats::RunRow;
use super::{Sql, Store, readable, runs};

const TREES_PER_COMMIT: usize = 200;
const PAGES_PER_COMMIT: usize = 4096;

impl Store {
    /// A tree goes whole or not at all, and stays while any of it is live or has a worktree on disk.
    /// Also gives the removed runs that had a runner, whose files are then to go too.
    pub async fn prune(&self, order: RunPrune) -> Result<(Pruned, Vec<RunId>), Error> {
        let ended_before = order.ended_before;
        let tops = match order.run_id {
            Some(id) => vec![id],
            None => self.read(move |db| old_tops(db, ended_before)).await?,
        };
        let mut pruned = Pruned::default();
        let (mut sessions, mut with_runner) = (BTreeSet::new(), Vec::new());
        for tops in tops.chunks(TREES_PER_COMMIT).map(<[_]>::to_vec) {
            let removal = self.commit(move |db| remove_trees(db, &tops, ended_before)).await?;
            pruned.removed += removal.pruned.removed;
            pruned.kept.extend(removal.pruned.kept);
            sessions.extend(removal.sessions);
            with_runner.extend(removal.with_runner);
        }
        for sessions in Vec::from_iter(sessions).chunks(TREES_PER_COMMIT).map(<[_]>::to_vec) {
            self.commit(move |db| sessions.iter().try_for_each(|id| tidy_session(db, id))).await?;
        }
        while pruned.removed > 0 && self.commit(compact_search).await? {}
        while self.commit(give_space_back).await? == PAGES_PER_COMMIT {}
        Ok((pruned, with_runner))
    }
}

#[derive(Default)]
struct Removal {
    pruned: Pruned,
    /// Those that the removed runs were ever in.
    sessions: Vec<SessionId>,
    with_runner: Vec<RunId>,
}

fn old_tops(db: &Connection, ended_before: Option<Timestamp>) -> Sql<Vec<RunId>> {
    let mut query =
        db.prepare("SELECT record FROM runs WHERE parent_id IS NULL AND owner IS NULL")?;
    let tops: Vec<Run> = readable::<RunRow>(query.query([])?)?;
    Ok(tops.into_iter().filter(|it| !is_recent(it, ended_before)).map(|it| it.run_id).collect())
}

fn is_recent(run: &Run, ended_before: Option<Timestamp>) -> bool {
    ended_before.zip(run.ended_at).is_some_and(|(before, ended)| ended >= before)
}

fn remove_trees(db: &Connection, tops: &[RunId], ended_before: Option<Timestamp>) -> Sql<Removal> {
    let mut removal = Removal::default();
    for top in tops {
        let tree = tree(db, top)?;
        if tree.iter().any(|run| is_recent(run, ended_before)) {
            continue;
        }
        if tree.iter().any(|run| is_in_use(db, run)) {
            removal.pruned.kept.push(top.clone());
            continue;
        }
        for run in tree {
            removal.sessions.extend(remove(db, &run.run_id)?);
            removal.sessions.push(run.session_id);
            removal.with_runner.extend(run.runner.map(|_| run.run_id));
            removal.pruned.removed += 1;
        }
    }
    Ok(removal)
}

fn tree(db: &Connection, top: &RunId) -> Sql<Vec<Run>> {
    let mut tree = Vec::from_iter(runs::get(db, top)?);
    let mut visited = 0;
    while let Some(run) = tree.get(visited) {
        tree.extend(runs::children(db, &run.run_id)?);
        visited += 1;
    }
    Ok(tree)
}

fn is_in_use(db: &Connection, run: &Run) -> bool {
    let has_checkout = run.worktree.iter().flat_map(|it| &it.path).any(|path| path.exists());
    let is_owned = db
        .prepare_cached("SELECT 1 FROM runs WHERE id = ? AND owner IS NOT NULL")
        .and_then(|mut query| query.exists([run.run_id.as_str()]));
    has_checkout || is_owned.unwrap_or(true)
}

/// Gives the sessions that the run was in before its last.
fn remove(db: &Connection, run: &RunId) -> Sql<Vec<SessionId>> {
    let sql =
        "DELETE FROM earlier_sessions WHERE run_number = (SELECT number FROM runs WHERE id = ?)
               RETURNING session_id";
    let earlier = db
        .prepare_cached(sql)?
        .query_map([run.as_str()], |row| row.get::<_, String>(0).map(SessionId::from))?
        .collect();
    for sql in [
        "DELETE FROM charters WHERE run_number = (SELECT number FROM runs WHERE id = ?)",
        "DELETE FROM entries WHERE run_id = ?",
        "DELETE FROM runs WHERE id = ?",
    ] {
        db.prepare_cached(sql)?.execute([run.as_str()])?;
    }
    earlier
}

/// A session's `last_seq` goes with it, so one that has any event left stays.
fn tidy_session(db: &Connection, session: &SessionId) -> Sql {
    for sql in [
        "DELETE FROM events WHERE session_id = ?1
             AND iif(json_valid(event), event ->> 'runId', '') NOT IN (SELECT id FROM runs)",
        "DELETE FROM sessions WHERE id = ?1 AND owner IS NULL AND last_seq > 0
             AND NOT EXISTS (SELECT 1 FROM events WHERE session_id = ?1)",
    ] {
        db.prepare_cached(sql)?.execute([session.as_str()])?;
    }
    Ok(())
}

/// The index only marks a run as removed, until its parts are merged. Gives false once they all are.
fn compact_search(db: &Connection) -> Sql<bool> {
    let before = db.total_changes();
    let sql = "INSERT INTO run_search (run_search, rank) VALUES ('merge', ?)";
    db.execute(sql, [-(PAGES_PER_COMMIT as i64)])?;
    Ok(db.total_changes() - before > 1)
}

/// Gives the number of pages that it freed.
fn give_space_back(db: &Connection) -> Sql<usize> {
    let mut vacuum = db.prepare(&format!("PRAGMA incremental_vacuum({PAGES_PER_COMMIT})"))?;
    vacuum.query_map([], |_| Ok(()))?.try_fold(0, |pages, freed| freed.map(|()| pages + 1))
}
