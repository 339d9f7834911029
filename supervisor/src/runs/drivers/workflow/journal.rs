//! What a workflow has paid for already, and which of it still holds.
//!
//! Each answer that a script gets is an entry of the workflow's transcript, under its step's id.
//! That id is a digest of what was asked, and a count of the times that the same was asked before.

use std::collections::{HashMap, HashSet};

use brood_protocol::ToolOutput;
use brood_protocol::api::{Entry, EntryId, EntryKind, Error, Run, RunId, RunStatus};
use rusqlite::Connection;

use super::agents;
use crate::base::files::digest;
use crate::policy::WorkflowSpec;
use crate::runs::RunHandle;
use crate::store::formats::StepRow;
use crate::store::{self, Sql};

const DIGEST_CHARACTERS: usize = 24;

/// Where a step is on record. Steps are replayed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// 0 for this workflow, 1 for the one that it reuses, and so on.
    pub generation: usize,
    pub entry: EntryId,
}

pub struct Recorded {
    pub place: Place,
    pub row: StepRow,
}

#[derive(Default)]
pub struct Journal {
    /// The steps that succeeded, and that the script has yet to ask for.
    recorded: HashMap<String, Recorded>,
    /// The agents that did not finish, by their step's id.
    unfinished: HashMap<String, Run>,
    /// How often each thing has been asked for.
    counts: HashMap<String, u32>,
    /// The transcript's end before this start or resume.
    boundary: EntryId,
    /// Set once the script has been told of a step that `outdates` this much.
    outdated: Option<EntryId>,
}

/// One workflow's part of the database.
struct Stored {
    steps: Vec<(String, EntryId, Result<StepRow, StepRow>)>,
    /// Agents that finished just as their workflow was stopped, and so have no entry.
    unrecorded: Vec<(String, StepRow)>,
    unfinished: HashMap<String, Run>,
}

impl Journal {
    pub async fn load(run: &RunHandle, workflow: &WorkflowSpec) -> Result<Self, Error> {
        let read = async |id: &RunId| {
            let id = id.clone();
            run.services().store.read(move |db| Stored::read(db, &id)).await
        };
        let mut journal = Self::default();
        let mut has_written = false;
        if run.record.read(|it| it.resumed_at.is_some()) {
            let mut own = read(&run.id).await?;
            for (id, row) in own.unrecorded.drain(..) {
                let entry = write(run, &id, &row, false);
                own.steps.push((id, entry, Ok(row)));
            }
            journal.unfinished = own.unfinished;
            has_written = journal.add(0, own.steps);
        }
        for (generation, id) in (1..).zip(&workflow.reuses) {
            // After a write, what is older may tell of files that are no longer so.
            if has_written {
                break;
            }
            let Stored { mut steps, unrecorded, .. } = read(id).await?;
            let later = steps.last().map_or(0, |(_, entry, _)| entry + 1)..;
            steps
                .extend(unrecorded.into_iter().zip(later).map(|((id, row), at)| (id, at, Ok(row))));
            has_written = journal.add(generation, steps);
        }
        journal.boundary = run.recorder.tip().last;
        Ok(journal)
    }

    /// Adds what is older than all that it has. Says whether any of it outdates what is older still.
    fn add(
        &mut self,
        generation: usize,
        steps: Vec<(String, EntryId, Result<StepRow, StepRow>)>,
    ) -> bool {
        let mut has_written = false;
        for (id, entry, row) in steps.into_iter().rev() {
            has_written |= row.as_ref().unwrap_or_else(|failed| failed).outdates.is_some();
            if let Ok(row) = row {
                let place = Place { generation, entry };
                self.recorded.entry(id).or_insert(Recorded { place, row });
            }
        }
        has_written
    }

    /// The id of the next step of this `kind` that asks for `parts`.
    pub fn next_id(&mut self, kind: &str, parts: &[&str]) -> String {
        let key = format!("{kind}-{}", &digest(parts)[..DIGEST_CHARACTERS]);
        let count = self.counts.entry(key.clone()).or_default();
        *count += 1;
        format!("{key}-{count}")
    }

    /// The step's record, if it `fits` and no write has outdated it. Else the step must run.
    pub fn take(&mut self, id: &str, fits: impl FnOnce(&Recorded) -> bool) -> Option<Recorded> {
        let found = self.recorded.get(id)?;
        let Place { generation, entry } = found.place;
        let holds = self.outdated.is_none_or(|outdated| generation == 0 && entry > outdated);
        if holds && fits(found) { self.recorded.remove(id) } else { None }
    }

    pub fn take_unfinished(&mut self, id: &str) -> Option<Run> {
        self.unfinished.remove(id)
    }

    /// What a step outdates that has run anew and may have written.
    pub fn at_stake(&self) -> Option<EntryId> {
        (!self.recorded.is_empty()).then_some(self.boundary)
    }

    /// The script is told of this step of its own workflow, so all that it asks for now comes after it.
    pub fn note_told(&mut self, row: &StepRow) {
        self.outdated = self.outdated.max(row.outdates);
    }
}

/// Adds a step to the workflow's transcript.
pub fn write(run: &RunHandle, id: &str, row: &StepRow, is_error: bool) -> EntryId {
    let text = serde_json::to_string(row).expect("a step serializes");
    let result = EntryKind::ToolResult {
        call_id: id.into(),
        tool: id.split('-').next().unwrap_or_default().into(),
        output: ToolOutput { is_error, ..ToolOutput::text(text) },
    };
    run.recorder.append_report(result, row.agent.as_ref().map(|it| it.run_id.clone())).id
}

impl Stored {
    /// One that was pruned has nothing.
    fn read(db: &Connection, workflow: &RunId) -> Sql<Self> {
        let step = |entry: Entry| {
            let EntryKind::ToolResult { call_id, output, .. } = entry.kind else { return None };
            let row: StepRow = serde_json::from_str(&output.to_text()).ok()?;
            Some((call_id, entry.id, if output.is_error { Err(row) } else { Ok(row) }))
        };
        let steps: Vec<_> =
            store::entries::all(db, workflow)?.into_iter().filter_map(step).collect();
        let recorded: HashSet<_> = steps
            .iter()
            .filter_map(|(id, _, row)| Some((id, &row.as_ref().ok()?.agent.as_ref()?.run_id)))
            .collect();

        let (mut unrecorded, mut unfinished) = (Vec::new(), HashMap::new());
        let mut agents = store::runs::children(db, workflow)?;
        agents.sort_by_key(|agent| agent.ended_at);
        for agent in agents {
            let Some(id) = agent.parent_call_id.clone() else { continue };
            // An earlier try is over once a later one has been made.
            unfinished.remove(&id);
            if recorded.contains(&(&id, &agent.run_id)) {
                continue;
            }
            if agent.status == Some(RunStatus::Completed) {
                let leaf = store::entries::last_id(db, &agent.run_id)?;
                unrecorded.push((id, agents::row_of(&agent, leaf, None)));
            } else {
                unfinished.insert(id, agent);
            }
        }
        Ok(Self { steps, unrecorded, unfinished })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(outdates: Option<EntryId>) -> StepRow {
        StepRow { outdates, ..StepRow::default() }
    }

    #[test]
    fn the_same_request_has_a_new_id_each_time_and_the_same_ids_on_a_resume() {
        let ids = || {
            let mut journal = Journal::default();
            [["a", "b"], ["ab", ""], ["a", "b"]].map(|parts| journal.next_id("agent", &parts))
        };
        assert_eq!(ids(), ids());
        assert_eq!(HashSet::from(ids()).len(), 3);
    }

    #[test]
    fn a_write_outdates_what_was_recorded_before_its_resume_and_nothing_later() {
        let mut journal = Journal::default();
        let own = [("early", 3), ("stale", 4), ("fresh", 6)];
        journal.add(0, own.map(|(id, entry)| (id.into(), entry, Ok(row(None)))).into());
        journal.add(1, vec![("reused".into(), 9, Ok(row(None)))]);

        assert!(journal.take("early", |_| true).is_some());
        journal.note_told(&row(Some(4)));
        let held = ["stale", "reused", "fresh"].map(|id| journal.take(id, |_| true).is_some());
        assert_eq!(held, [false, false, true]);
    }
}
