//! Stores a planned run, and holds its conversation until its worker takes it.

use std::sync::Arc;

use brood_protocol::api::{Entry, EntryKind, EventKind, RunState};

use super::RunHandle;
use super::plan::Plan;
use crate::approvals::Request;
use crate::store;

pub struct Opening {
    entries: Vec<Entry>,
    /// What a resume adds, which is no part of the conversation unless the resume is allowed.
    unapproved: Vec<EntryKind>,
}

impl Opening {
    /// Stores the run, and gives its conversation and its request.
    pub fn store(plan: Plan) -> (Self, Option<Request>) {
        let Plan { run, request, past, additions, notices } = plan;
        run.record.lock().state =
            if request.is_some() { RunState::AwaitingApproval } else { RunState::Queued };
        let record = run.record();
        let created =
            EventKind::RunCreated { run: Box::new(record.clone()), resumed: past.is_some() };
        let opening = match past {
            Some((lease, entries)) => {
                lease.keep();
                run.recorder.event_with(created, move |db| store::runs::reopen(db, &record));
                Self { entries, unapproved: additions }
            }
            None => {
                let charter = Arc::clone(&run.charter);
                let owner = run.session.supervisor.id.clone();
                run.recorder.event_with(created, move |db| {
                    store::runs::insert(db, &record, &charter, &owner)
                });
                let entries = additions.into_iter().map(|kind| run.recorder.append(kind)).collect();
                Self { entries, unapproved: Vec::new() }
            }
        };
        for text in notices {
            run.recorder.event(EventKind::Notice { text });
        }
        (opening, request)
    }

    pub fn approve(&mut self, run: &RunHandle) {
        if !self.unapproved.is_empty() {
            let id = run.id.clone();
            let attachments = run.charter.snapshot.confinement.attachments.clone();
            run.recorder.write(move |db| store::runs::attach(db, &id, &attachments));
            self.entries.extend(self.unapproved.drain(..).map(|kind| run.recorder.append(kind)));
        }
    }

    pub fn take(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }
}
