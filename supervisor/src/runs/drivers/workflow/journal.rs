//! What a workflow has paid for already, and which of it still holds.
//!
//! Each answer that a script gets is an entry of the workflow's transcript, under its step's id.
//! That id is a digest of what was asked, and a count of the times that the same was asked before.

use std::collections::{HashMap, HashSet};

use brood_protocol::ToolOutput;
use brood_protocol::api::{Entry, EntryKind, Error, Run, RunId, RunStatus};
use rusqlite::Connection;

use super::agents;
use super::staleness::Staleness;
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
    pub position: usize,
}

pub struct Recorded {
    pub place: Place,
    pub row: StepRow,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Entry,
    FailedEntry,
    /// An agent that finished just as its workflow was stopped, and so has no entry.
    Agent {
        has_written: bool,
    },
}

#[derive(Default)]
pub struct Journal {
    /// The steps that succeeded, and that the script has yet to ask for.
    recorded: HashMap<String, Recorded>,
    /// The agents that did not finish, by their step's id.
    unfinished: HashMap<String, Run>,
    /// How often each thing has been asked for.
    counts: HashMap<String, u32>,
}

/// One workflow's steps, oldest first.
type History = Vec<(String, StepRow, Origin)>;

impl Journal {
    pub async fn load(run: &RunHandle, workflow: &WorkflowSpec) -> Result<Self, Error> {
        let mut journal = Self::default();
        let is_new = run.record.read(|it| it.resumed_at.is_none());
        let lineage = [&run.id].into_iter().chain(&workflow.reuses).cloned();
        for (generation, id) in lineage.enumerate().skip(is_new.into()) {
            let (history, unfinished) =
                run.services().store.read(move |db| read(db, &id, generation > 0)).await?;
            if generation == 0 {
                journal.unfinished = unfinished;
            }
            if journal.add(generation, history) {
                break;
            }
        }
        Ok(journal)
    }

    /// Adds what is older than all that it has. Says whether that outdates all that is older still.
    fn add(&mut self, generation: usize, history: History) -> bool {
        let mut outdated: Option<HashSet<String>> = None;
        for (position, (id, mut row, origin)) in history.into_iter().enumerate().rev() {
            let holds = outdated.as_ref().is_none_or(|ids| !ids.contains(&id));
            if let Some(ids) = row.outdates.take() {
                outdated.get_or_insert_default().extend(ids);
            }
            if holds && origin != Origin::FailedEntry {
                let place = Place { generation, position };
                self.recorded.entry(id).or_insert(Recorded { place, row, origin });
            }
        }
        outdated.is_some()
    }

    /// The id of the next step of this `kind` that asks for `parts`.
    pub fn next_id(&mut self, kind: &str, parts: &[&str]) -> String {
        let key = format!("{kind}-{}", &digest(parts)[..DIGEST_CHARACTERS]);
        let count = self.counts.entry(key.clone()).or_default();
        *count += 1;
        format!("{key}-{count}")
    }

    /// The step's record, if it `fits`. Otherwise the step must run.
    pub fn take(&mut self, id: &str, fits: impl FnOnce(&Recorded) -> bool) -> Option<Recorded> {
        if fits(self.recorded.get(id)?) { self.recorded.remove(id) } else { None }
    }

    pub fn take_unfinished(&mut self, id: &str) -> Option<Run> {
        self.unfinished.remove(id)
    }

    /// The script is about to be told of a step that ran anew and may have written. Whatever it has
    /// yet to ask for comes after that, and so is forgotten. Gives what the step then `outdates`.
    pub fn outdate(&mut self) -> Option<Vec<String>> {
        (!self.recorded.is_empty()).then(|| {
            let own = self.recorded.drain().filter(|(_, it)| it.place.generation == 0);
            own.map(|(id, _)| id).collect()
        })
    }
}

/// Adds a step to the workflow's transcript.
pub fn write(run: &RunHandle, id: &str, row: &StepRow, is_error: bool) {
    let text = serde_json::to_string(row).expect("a step serializes");
    let result = EntryKind::ToolResult {
        call_id: id.into(),
        tool: id.split('-').next().unwrap_or_default().into(),
        output: ToolOutput { is_error, ..ToolOutput::text(text) },
    };
    run.recorder.append_report(result, row.agent.as_ref().map(|it| it.run_id.clone()));
}

/// A workflow's steps, and its unfinished agents. One that was pruned has neither.
fn read(
    db: &Connection,
    workflow: &RunId,
    is_reused: bool,
) -> Sql<(History, HashMap<String, Run>)> {
    let step = |entry: Entry| {
        let EntryKind::ToolResult { call_id, output, .. } = entry.kind else { return None };
        let origin = if output.is_error { Origin::FailedEntry } else { Origin::Entry };
        Some((call_id, serde_json::from_str(&output.to_text()).ok()?, origin))
    };
    let mut history: History =
        store::entries::all(db, workflow)?.into_iter().filter_map(step).collect();
    let succeeded = history.iter().filter(|(.., origin)| *origin == Origin::Entry);
    let recorded: HashSet<_> = succeeded
        .filter_map(|(id, row, _)| Some((id.clone(), row.agent.as_ref()?.run_id.clone())))
        .collect();

    let mut unfinished = HashMap::new();
    let mut agents = store::runs::children(db, workflow)?;
    agents.sort_by_key(|agent| agent.ended_at);
    let is_discarded =
        |agent: &Run| agent.worktree.as_ref().is_some_and(|it| it.discarded.is_some());
    let discarded: HashSet<_> =
        agents.iter().filter(|it| is_discarded(it)).map(|it| it.run_id.clone()).collect();
    for agent in agents {
        let Some(id) = agent.parent_call_id.clone() else { continue };
        // An earlier try is over once a later one has been made.
        unfinished.remove(&id);
        if recorded.contains(&(id.clone(), agent.run_id.clone())) {
            continue;
        }
        if agent.status == Some(RunStatus::Completed) {
            let row = agents::row_of(&agent, store::entries::last_id(db, &agent.run_id)?, None);
            let has_written = (agent.usage.own.requests > 1 || !agent.changed_files.is_empty())
                && agents::can_write(&store::runs::spec(db, &agent.run_id)?);
            history.push((id, row, Origin::Agent { has_written }));
        } else {
            unfinished.insert(id, agent);
        }
    }
    let mut staleness = Staleness::of(db, workflow)?;
    for (_, row, origin) in history.iter_mut().filter(|_| is_reused) {
        if let Some(agent) = &row.agent
            && (discarded.contains(&agent.run_id) || staleness.affects(db, &agent.run_id)?)
        {
            *origin = Origin::FailedEntry;
        }
    }
    Ok((history, unfinished))
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn a_write_outdates_for_good_what_had_yet_to_be_asked_for() {
        let step = |id: &str, outdates| {
            (id.into(), StepRow { outdates, ..StepRow::default() }, Origin::Entry)
        };
        let mut history = vec![step("before", None), step("after", None), step("redone", None)];
        let mut resumed = Journal::default();
        assert!(!resumed.add(0, history.clone()));
        resumed.take("before", |_| true).expect("it is on record");
        history.extend([step("write", resumed.outdate()), step("redone", None)]);
        assert!(resumed.take("after", |_| true).is_none());

        let mut later = Journal::default();
        assert!(later.add(1, history));
        let held =
            ["before", "write", "after", "redone"].map(|id| later.take(id, |_| true).is_some());
        assert_eq!(held, [true, true, false, true]);
    }
}
