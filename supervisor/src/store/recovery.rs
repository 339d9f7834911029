//! The rows that a dead supervisor left unfinished.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use brood_protocol::api::{Event, EventKind, Run, RunState, StopReason, SupervisorId, Timestamp};
use rusqlite::Connection;

use super::{Sql, approval_marks, events, runs, sessions};
use crate::base::now;

/// Subscribers may have seen deltas numbered past the last stored event. Numbering goes on from far
/// enough ahead that none of them misses an event by asking for those `after` one.
const UNSTORED_SEQS: u64 = 1_000_000_000;

/// The supervisors that hold a session or a run, dead or alive.
pub fn owners(db: &Connection) -> Sql<Vec<SupervisorId>> {
    let sql = "SELECT owner FROM sessions WHERE owner IS NOT NULL
               UNION SELECT owner FROM runs WHERE owner IS NOT NULL";
    let mut query = db.prepare_cached(sql)?;
    query.query_map([], |row| row.get::<_, String>(0).map(SupervisorId::from))?.collect()
}

pub fn scratch_directories(db: &Connection, owner: &SupervisorId) -> Sql<Vec<PathBuf>> {
    let sql = "SELECT charter ->> '$.snapshot.confinement.scratch'
               FROM runs JOIN charters ON run_number = number WHERE owner = ? AND json_valid(charter)";
    let mut query = db.prepare(sql)?;
    let directories = query.query_map([owner.as_str()], |row| row.get::<_, String>(0))?;
    Ok(directories.flatten().map(PathBuf::from).collect())
}

/// Ends a dead supervisor's runs as interrupted, and closes its sessions.
pub fn interrupt(db: &Connection, owner: &SupervisorId) -> Sql {
    let held: HashSet<_> = sessions::owned_by(db, owner)?.into_iter().collect();
    // It may have died long before this is noticed.
    let mut last_seen = 0;
    for session in &held {
        last_seen = last_seen.max(events::last_time(db, session)?.unwrap_or(0));
    }
    let mut last_seqs: HashMap<_, u64> = HashMap::new();
    for run in runs::owned_by(db, owner)? {
        // It was only held, as for a resume that had not begun.
        if run.state == RunState::Ended {
            continue;
        }
        let run = interrupted(db, run, last_seen)?;
        runs::end(db, &run)?;
        // Only a session that the dead supervisor held is safe to add events to.
        if !held.contains(&run.session_id) {
            continue;
        }
        let seq = match last_seqs.get(&run.session_id) {
            Some(last) => last + 1,
            None => events::last_seq(db, &run.session_id)? + UNSTORED_SEQS,
        };
        last_seqs.insert(run.session_id.clone(), seq);
        let event = Event {
            seq,
            at: now(),
            session_id: run.session_id.clone(),
            run_id: Some(run.run_id.clone()),
            parent_run_id: run.parent_run_id.clone(),
            kind: EventKind::RunEnded { result: Box::new(run) },
        };
        let json = serde_json::to_string(&event).expect("an event serializes");
        events::insert(db, &event.session_id, seq, &json)?;
    }
    // Also those whose rows cannot be read, or every later command would try again.
    db.execute("UPDATE runs SET owner = NULL WHERE owner = ?", [owner.as_str()])?;
    for session in held {
        sessions::close(db, &session, events::last_seq(db, &session)?)?;
    }
    Ok(())
}

fn interrupted(db: &Connection, mut run: Run, last_seen: Timestamp) -> Sql<Run> {
    // A run's row is not rewritten for each request that a descendant makes.
    run.usage.tree = runs::usage_below(db, &run.run_id)?;
    run.usage.tree += run.usage.own;
    run.phases.iter_mut().for_each(|phase| phase.running = 0);
    // A workflow's agent has its reason as soon as it has its answer.
    let reason = run.stop_reason.unwrap_or(StopReason::SupervisorStopped);
    let ended_at = last_seen.max(run.resumed_at.unwrap_or(run.created_at));
    (run.state, run.ended_at) = (RunState::Ended, Some(ended_at));
    approval_marks::apply(db, &mut run)?;
    (run.status, run.stop_reason) = (Some(reason.status()), Some(reason));
    Ok(run)
}
