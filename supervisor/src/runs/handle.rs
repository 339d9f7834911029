//! What a live run's actor, worker, relatives and clients share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use brood_protocol::api::{Ancestor, EntryKind, EventKind, Run, RunId, StopReason, Usage};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::actor::RunMessage;
use super::budget::Budget;
use super::cut_reads::CutReads;
use super::deadline::Deadline;
use super::inbox::Inbox;
use super::lifecycle::Input;
use super::outcome::Outcome;
use super::recorder::{Recorder, Tip};
use super::waits::Waits;
use super::{Charter, Parent};
use crate::library::View;
use crate::models::Model;
use crate::sessions::Session;
use crate::store;

pub struct RunHandle {
    pub id: RunId,
    pub session: Arc<Session>,
    pub parent: Option<Arc<RunHandle>>,
    pub charter: Arc<Charter>,
    /// The config and roles as they were when it started.
    pub view: Arc<View>,
    pub recorder: Recorder,
    pub waits: Waits,
    /// Whether it has ever had more processes than its child host.
    pub has_run_commands: AtomicBool,
    pub(super) inbox: Inbox,
    pub(super) budget: Arc<Budget>,
    pub(super) cut_reads: CutReads,
    /// When its time is up, while its clock runs.
    pub(super) deadline: Mutex<Option<Deadline>>,
    pub(super) model: Mutex<Arc<Model>>,
    pub(super) record: Mutex<Run>,
    pub(super) actor: OnceLock<ActorRef<RunMessage>>,
    pub(super) result: SetOnce<Run>,
    /// Someone waits for it to stop, so its last steps must not take long.
    pub(super) cancelled: CancellationToken,
}

impl RunHandle {
    pub(super) fn new(
        parent: Parent<'_>,
        record: Run,
        charter: Charter,
        view: Arc<View>,
        model: Model,
        tip: Tip,
    ) -> Arc<Self> {
        Arc::new(Self {
            id: record.run_id.clone(),
            session: Arc::clone(parent.session()),
            parent: parent.run().cloned(),
            charter: Arc::new(charter),
            recorder: Recorder::new(
                &record,
                Arc::clone(&parent.session().journal),
                tip,
                parent.run().map(|it| &it.recorder),
            ),
            waits: Waits::default(),
            has_run_commands: AtomicBool::new(false),
            inbox: Inbox::new(),
            budget: parent.budget(&view),
            cut_reads: CutReads::default(),
            deadline: Mutex::default(),
            view,
            model: Mutex::new(Arc::new(model)),
            record: Mutex::new(record),
            actor: OnceLock::new(),
            result: SetOnce::new(),
            cancelled: parent.run().map_or_else(Default::default, |it| it.cancelled.child_token()),
        })
    }

    /// The run as it is now.
    pub fn record(&self) -> Run {
        self.result.get().cloned().unwrap_or_else(|| self.record.lock().clone())
    }

    pub fn as_ancestor(&self) -> Ancestor {
        let Run { role, description, .. } = &*self.record.lock();
        Ancestor { run_id: self.id.clone(), role: role.clone(), description: description.clone() }
    }

    pub fn model(&self) -> Arc<Model> {
        Arc::clone(&self.model.lock())
    }

    /// Changes its model from the next turn on.
    pub(super) fn set_model(&self, model: Arc<Model>) {
        let choice = model.choice.clone();
        *self.model.lock() = model;
        self.record.lock().choice = choice.clone();
        self.recorder.append(EntryKind::Model(choice.clone()));
        self.announce(EventKind::ModelChanged(choice));
    }

    /// Stops the clocks of this run and its ancestors, while a person is waited for.
    pub fn pause(&self) -> Pause<'_> {
        self.lineage().for_each(|run| run.tell(RunMessage::Input(Input::Paused)));
        Pause(self)
    }

    /// Whether a request for this call was withdrawn. Only a person's answer lets such a call run.
    pub(super) fn awaits_approval(&self, call: &str) -> bool {
        self.record.lock().calls_awaiting_approval.iter().any(|it| it == call)
    }

    pub fn mark_awaiting_approval(&self, call: &str, is_waiting: bool) {
        let mut record = self.record.lock();
        if record.calls_awaiting_approval.iter().any(|it| it == call) != is_waiting {
            record.calls_awaiting_approval.retain(|it| it != call);
            record.calls_awaiting_approval.extend(is_waiting.then(|| call.to_owned()));
            drop(record);
            self.save();
        }
    }

    /// Stores the run as it is now.
    pub(super) fn save(&self) {
        let record = self.record();
        self.recorder.write(move |db| store::runs::save(db, &record));
    }

    /// This run, its parent, and so on to the top.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |run| run.parent.as_deref())
    }

    /// Stops the run and its descendants, without waiting.
    pub fn stop(&self, outcome: impl Into<Outcome>) {
        self.tell(RunMessage::Input(Input::Stop(outcome.into())));
    }

    /// Stops it for someone who waits until it has.
    pub fn cancel(&self, reason: StopReason) {
        self.cancelled.cancel();
        self.stop(reason);
    }

    /// Its result, once that is stored and every process of its tree is gone.
    pub async fn ended(&self) -> &Run {
        self.result.wait().await
    }

    /// Charges a request to this run, its ancestors and their budget.
    pub(super) fn charge(&self, model: String, usage: Usage) {
        self.budget.charge(&usage);
        self.record.lock().usage.own += usage;
        self.lineage().for_each(|run| run.record.lock().usage.tree += usage);
        self.announce(EventKind::Usage { model, usage });
    }

    /// Stores an event together with the run as it is now.
    pub(super) fn announce(&self, event: EventKind) {
        let record = self.record();
        self.recorder.event_with(event, move |db| store::runs::save(db, &record));
    }

    pub(super) fn actor(&self) -> &ActorRef<RunMessage> {
        self.actor.get().expect("a run is shared only once its actor has started")
    }

    /// An actor that has stopped needs to be told nothing.
    pub(super) fn tell(&self, message: RunMessage) {
        self.actor().cast(message).ok();
    }
}

/// The clocks go on when this is dropped.
pub struct Pause<'a>(&'a RunHandle);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.lineage().for_each(|run| run.tell(RunMessage::Input(Input::Unpaused)));
    }
}
