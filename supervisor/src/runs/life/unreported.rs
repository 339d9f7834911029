//! Changes to protected files that no keeper could report, because its supervisor had died.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use brood_child_host::common::protected_changes_since;
use brood_protocol::api::{Entry, EntryKind, Run, RunId, RunState, SupervisorId};
use brood_protocol::snapshot::Confinement;
use rusqlite::Connection;

use crate::store::{self, Sql};

/// An interrupted run whose shell could have changed protected files.
pub struct Suspect {
    run: RunId,
    confinement: Confinement,
    first_call: SystemTime,
}

pub struct Finding {
    pub run: RunId,
    changes: Vec<PathBuf>,
}

/// The suspects among the runs of these supervisors. A row that cannot be read is passed over.
pub fn suspects(db: &Connection, owners: &[SupervisorId]) -> Sql<Vec<Suspect>> {
    let mut suspects = Vec::new();
    for owner in owners {
        let runs = store::runs::owned_by(db, owner)?;
        suspects.extend(runs.into_iter().filter_map(|run| Suspect::of(db, run)));
    }
    Ok(suspects)
}

impl Suspect {
    fn of(db: &Connection, run: Run) -> Option<Self> {
        let stored = store::runs::load(db, &run.run_id).ok()?;
        let confinement = stored.spec.snapshot.confinement;
        if run.state == RunState::Ended || confinement.read_only || confinement.unsandboxed {
            return None;
        }
        // A script or an extension can run a command too, so any call counts if there is a shell.
        let has_shell = stored.spec.snapshot.builtin_tools.iter().any(|tool| tool == "bash");
        let started = run.resumed_at.unwrap_or(run.created_at);
        let makes_calls = |entry: &&Entry| matches!(&entry.kind, EntryKind::Assistant(reply) if reply.calls().next().is_some());
        let first = stored.entries.iter().filter(|it| it.at >= started).find(makes_calls)?;
        let first_call = SystemTime::UNIX_EPOCH + Duration::from_millis(first.at);
        has_shell.then_some(Self { run: run.run_id, confinement, first_call })
    }

    /// Reads the disk, so it belongs on a blocking thread, after the run's processes are gone.
    pub fn examine(self) -> Option<Finding> {
        let changes = protected_changes_since(&self.confinement, self.first_call);
        (!changes.is_empty()).then_some(Finding { run: self.run, changes })
    }
}

impl Finding {
    /// Adds the changes to the record of the run, and of each of its ancestors.
    pub fn save(&self, db: &Connection) -> Sql {
        let mut next = Some(self.run.clone());
        while let Some(id) = next
            && let Some(mut run) = store::runs::get(db, &id)?
        {
            run.protected_changes.extend_from_slice(&self.changes);
            run.protected_changes.sort();
            run.protected_changes.dedup();
            store::runs::save(db, &run)?;
            next = run.parent_run_id;
        }
        Ok(())
    }
}
