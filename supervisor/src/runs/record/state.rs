//! The one owner of a run's record.

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::{
    AgentFailure, EntryKind, EventKind, ModelChoice, Phase, Run, RunState, StopReason, Usage,
    Worktree,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::SetOnce;

use super::recorder::Recorder;
use crate::base::now;
use crate::store;

const MAX_CHANGED_FILES: usize = 10_000;

/// While more calls than this await approval, only their marks are stored, and a listing lags.
const MAX_AWAITING_TO_REWRITE: usize = 16;

/// A method that does not store its change says so. The next one that stores takes it along.
pub struct RunRecord {
    run: Mutex<Run>,
    result: SetOnce<Run>,
    recorder: Arc<Recorder>,
}

impl RunRecord {
    pub fn new(mut run: Run, recorder: Arc<Recorder>) -> Self {
        run.calls_awaiting_approval.sort();
        Self { run: Mutex::new(run), result: SetOnce::new(), recorder }
    }

    /// The run as it is now.
    pub fn get(&self) -> Run {
        self.read(Run::clone)
    }

    pub fn read<T>(&self, look: impl FnOnce(&Run) -> T) -> T {
        match self.result.get() {
            Some(result) => look(result),
            None => look(&self.run.lock()),
        }
    }

    pub fn result(&self) -> Option<&Run> {
        self.result.get()
    }

    /// Its result, once that is stored and every process of its tree is gone.
    pub async fn ended(&self) -> &Run {
        self.result.wait().await
    }

    /// Only the first result counts. The recorder stores it.
    pub fn end(&self, result: Run) {
        self.result.set(result).ok();
    }

    /// The state that it is first stored with.
    pub fn begin(&self, state: RunState) -> Run {
        self.run.lock().state = state;
        self.get()
    }

    pub fn set_state(&self, state: RunState, pid: Option<u32>) {
        self.run.lock().state = state;
        self.announce(EventKind::RunState { state, pid });
    }

    pub fn set_choice(&self, choice: ModelChoice) {
        self.run.lock().choice = choice.clone();
        self.recorder.append(EntryKind::Model(choice.clone()));
        self.announce(EventKind::ModelChanged(choice));
    }

    /// What it said last. Not stored.
    pub fn set_text(&self, text: String) {
        self.run.lock().text = text;
    }

    /// Not stored.
    pub fn set_answer(&self, text: String, output: Option<Value>) {
        let mut run = self.run.lock();
        run.text = text;
        run.output = output;
    }

    /// Stores its answer as final, so that it has completed even if its end is never seen.
    pub fn keep_answer(&self) {
        self.run.lock().stop_reason = Some(StopReason::EndTurn);
        self.save();
    }

    /// Changes how far a workflow has come. Not stored.
    pub fn update_phases<T>(&self, change: impl FnOnce(&mut Vec<Phase>) -> T) -> T {
        change(&mut self.run.lock().phases)
    }

    /// Not stored.
    pub fn set_failures(&self, failures: Vec<AgentFailure>) {
        self.run.lock().failures = Some(failures);
    }

    /// Counts one of its own requests.
    pub fn charge(&self, model: String, usage: Usage) {
        {
            let spent = &mut self.run.lock().usage;
            spent.own += usage;
            spent.tree += usage;
        }
        let (run, at) = (self.get(), now());
        self.recorder.event_with(EventKind::Usage { model: model.clone(), usage }, move |db| {
            store::spend::add(db, &run, &model, &usage, at)?;
            store::runs::save(db, &run)
        });
    }

    /// Counts a descendant's request. Not stored, since that would rewrite every ancestor each time.
    pub fn charge_descendant(&self, usage: Usage) {
        self.run.lock().usage.tree += usage;
    }

    /// Raises its total, if its descendants' rows show more than it has counted. Not stored.
    pub fn recount(&self, mut below: Usage) {
        let spent = &mut self.run.lock().usage;
        below += spent.own;
        if below.budgeted_tokens() > spent.tree.budgeted_tokens() {
            spent.tree = below;
        }
    }

    /// Not stored.
    pub fn add_changed_files(&self, paths: &[impl AsRef<Path>]) {
        let files = &mut self.run.lock().changed_files;
        files.extend(paths.iter().map(|path| path.as_ref().to_string_lossy().into_owned()));
        files.sort();
        files.dedup();
        files.truncate(MAX_CHANGED_FILES);
    }

    pub fn set_worktree(&self, worktree: Worktree) {
        self.run.lock().worktree = Some(worktree);
        self.save();
    }

    /// Not stored.
    pub fn add_protected_changes(&self, paths: &[PathBuf]) {
        let changes = &mut self.run.lock().protected_changes;
        changes.extend_from_slice(paths);
        changes.sort();
        changes.dedup();
    }

    /// Whether a request for this call is open or was withdrawn. Only a person's answer lets such a
    /// call run.
    pub fn awaits_approval(&self, call: &str) -> bool {
        self.run.lock().calls_awaiting_approval.binary_search_by(|it| it.as_str().cmp(call)).is_ok()
    }

    pub fn set_awaiting_approval(&self, call: &str, is_waiting: bool) {
        let count = {
            let calls = &mut self.run.lock().calls_awaiting_approval;
            match (calls.binary_search_by(|it| it.as_str().cmp(call)), is_waiting) {
                (Err(place), true) => calls.insert(place, call.into()),
                (Ok(place), false) => drop(calls.remove(place)),
                (Ok(_), true) | (Err(_), false) => return,
            }
            calls.len()
        };
        self.store_mark(call.into(), is_waiting);
        if count <= MAX_AWAITING_TO_REWRITE {
            self.save();
        }
    }

    pub fn clear_awaiting_approval(&self) {
        let calls = mem::take(&mut self.run.lock().calls_awaiting_approval);
        for call in calls {
            self.store_mark(call, false);
        }
    }

    fn store_mark(&self, call: String, is_waiting: bool) {
        let run = self.run.lock().run_id.clone();
        self.recorder.write(move |db| store::approval_marks::set(db, &run, &call, is_waiting));
    }

    /// A steer waits in the record, so that a result names those that the run never read.
    pub fn queue_steer(&self, message: String) {
        self.run.lock().undelivered_steers.push(message.clone());
        self.announce(EventKind::SteerQueued { message });
    }

    pub fn queued_steers(&self) -> usize {
        self.run.lock().undelivered_steers.len()
    }

    pub fn deliver_steers(&self) -> Vec<String> {
        let steers = mem::take(&mut self.run.lock().undelivered_steers);
        for message in &steers {
            self.announce(EventKind::SteerDelivered { message: message.clone() });
        }
        steers
    }

    fn save(&self) {
        let run = self.get();
        self.recorder.write(move |db| store::runs::save(db, &run));
    }

    /// Stores an event together with the run as it is now.
    fn announce(&self, event: EventKind) {
        let run = self.get();
        self.recorder.event_with(event, move |db| store::runs::save(db, &run));
    }
}
