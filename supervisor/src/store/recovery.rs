//! Ends what a dead supervisor left unfinished.

use std::collections::{HashMap, HashSet};

use brood_protocol::api::{Event, EventKind, Run, RunState, StopReason, SupervisorId};
use rusqlite::{Connection, TransactionBehavior};

use super::{Sql, events, runs, sessions};
use crate::launcher::Mark;
use crate::places::Places;
use crate::{now, presence};

/// Subscribers may have seen deltas numbered past the last stored event. Numbering goes on from far
/// enough ahead that none of them misses an event by asking for those `after` one.
const UNSTORED_SEQS: u64 = 1_000_000_000;

pub fn recover(db: &mut Connection, places: &Places) -> Sql {
    for owner in dead_owners(db, places)? {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        interrupt(&transaction, &owner)?;
        transaction.commit()?;
    }
    Ok(())
}

/// By the time this returns, their processes are gone too.
pub fn dead_owners(db: &Connection, places: &Places) -> Sql<Vec<SupervisorId>> {
    let sql = "SELECT owner FROM sessions WHERE owner IS NOT NULL
               UNION SELECT owner FROM runs WHERE owner IS NOT NULL";
    let mut query = db.prepare_cached(sql)?;
    let owners = query.query_map([], |row| row.get::<_, String>(0).map(SupervisorId::from))?;
    let mut owners = owners.collect::<Sql<Vec<_>>>()?;
    owners.retain(|owner| !presence::is_alive(places, owner));
    owners.iter().for_each(|owner| Mark::of(owner).stop_all());
    Ok(owners)
}

pub fn interrupt(db: &Connection, owner: &SupervisorId) -> Sql {
    let held: HashSet<_> = sessions::owned_by(db, owner)?.into_iter().collect();
    let mut last_seqs = HashMap::new();
    for run in runs::owned_by(db, owner)? {
        // It was only held, as for a resume that had not begun.
        if run.state == RunState::Ended {
            runs::release(db, &run.run_id)?;
            continue;
        }
        // A keeper that was killed could not remove it.
        std::fs::remove_dir_all(runs::scratch(db, &run.run_id)?).ok();
        let run = interrupted(db, run)?;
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
    for session in held {
        sessions::close(db, &session, events::last_seq(db, &session)?)?;
    }
    Ok(())
}

fn interrupted(db: &Connection, mut run: Run) -> Sql<Run> {
    // A run's row is not rewritten for each request that a descendant makes.
    run.usage.tree = run.usage.own;
    for child in runs::children(db, &run.run_id)? {
        run.usage.tree += child.usage.tree;
    }
    let reason = StopReason::SupervisorStopped;
    (run.state, run.ended_at) = (RunState::Ended, Some(now()));
    (run.status, run.stop_reason) = (Some(reason.status()), Some(reason));
    Ok(run)
}
