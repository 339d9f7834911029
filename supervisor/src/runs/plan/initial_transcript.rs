//! Stores a planned run, and holds its conversation until its driver takes it.

use std::sync::Arc;

use brood_protocol::api::{Entry, EntryKind, EventKind, RunState};

use super::Plan;
use crate::runs::RunHandle;
use crate::store;

pub struct InitialTranscript {
    pub entries: Vec<Entry>,
    /// What a resume adds, which is no part of the conversation unless the resume is allowed.
    unapproved: Vec<EntryKind>,
}

impl InitialTranscript {
    /// Stores the run in its first `state`.
    pub fn store(Plan { run, past, additions, notices, .. }: Plan, state: RunState) -> Self {
        let record = run.record.begin(state);
        let created =
            EventKind::RunCreated { run: Box::new(record.clone()), resumed: past.is_some() };
        let transcript = match past {
            Some((lease, entries)) => {
                lease.keep();
                run.recorder.event_with(created, move |db| store::runs::reopen(db, &record));
                Self { entries, unapproved: additions }
            }
            None => {
                let spec = Arc::clone(&run.spec);
                let owner = run.services().supervisor_id.clone();
                run.recorder
                    .event_with(created, move |db| store::runs::insert(db, &record, &spec, &owner));
                let entries = additions.into_iter().map(|kind| run.recorder.append(kind)).collect();
                Self { entries, unapproved: Vec::new() }
            }
        };
        for (code, text) in notices {
            run.notice(code, text);
        }
        transcript
    }

    pub fn approve(&mut self, run: &RunHandle) {
        if !self.unapproved.is_empty() {
            let id = run.id.clone();
            let attachments = run.spec.snapshot.confinement.attachments.clone();
            run.recorder.write(move |db| store::runs::attach(db, &id, &attachments));
            self.entries.extend(self.unapproved.drain(..).map(|kind| run.recorder.append(kind)));
        }
    }
}
