//! What a live run's actor, worker, relatives and clients share.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use brood_protocol::api::{
    Ancestor, CommandOutput, Error, ErrorCode, EventKind, NoticeCode, PendingOutput, Run, RunId,
    StopReason, Usage, WaitReason,
};
use brood_protocol::keeper::SandboxSpec;
use brood_protocol::link::FileSecret;
use parking_lot::Mutex;
use ractor::ActorRef;
use serde_json::Value;
use tokio::sync::watch;

use super::drivers::WarmUps;
use super::life::actor::RunMessage;
use super::life::budget::Budget;
use super::life::deadline::Deadline;
use super::life::lifecycle::Input;
use super::life::outcome::Outcome;
use super::life::slot::RunSlot;
use super::life::waits::{WaitGuard, Waits};
use super::pod::PodFiles;
use super::record::RunRecord;
use super::record::inbox::Inbox;
use super::record::recorder::{Recorder, Tip};
use super::session::Session;
use super::tools::CutReads;
use super::tools::changes::Commands;
use super::tools::network::HostDecisions;
use super::worktree::Loan;
use super::{Parent, Services};
use crate::base::secrets;
use crate::library::LibraryView;
use crate::models::Model;
use crate::policy::RunSpec;

pub struct RunHandle {
    pub id: RunId,
    pub record: Arc<RunRecord>,
    pub recorder: Arc<Recorder>,
    /// Whether it has ever had more processes than its child host.
    pub(super) has_run_commands: AtomicBool,
    /// The bytes that its commands held when they were last measured.
    pub command_memory: AtomicU64,
    /// Whether it or a descendant has made a call that can have effects.
    pub(super) has_acted: AtomicBool,
    /// Whether a request of its own failed for a spent quota.
    pub(super) is_over_quota: AtomicBool,
    /// For a workflow: the prompts that its agents have in their provider's cache.
    pub(super) warm_ups: WarmUps,
    pub(super) session: Arc<Session>,
    pub(super) parent: Option<Arc<RunHandle>>,
    pub(super) spec: Arc<RunSpec>,
    /// The config and roles as they were when it started. Its session's library has the present ones.
    pub(super) view_at_start: Arc<LibraryView>,
    pub(super) inbox: Inbox,
    pub(super) budget: Arc<Budget>,
    pub(super) slot: RunSlot,
    pub(super) waits: Waits,
    pub(super) cut_reads: CutReads,
    /// The paths that its calls have named since its last turn.
    pub(super) named_paths: Mutex<Vec<String>>,
    /// What its child host has found in its files.
    pub(super) file_secrets: Mutex<Vec<FileSecret>>,
    pub(super) commands: Commands,
    pub(super) host_decisions: HostDecisions,
    /// Set once its own worktree is ready.
    pub(super) loan: OnceLock<Box<Loan>>,
    /// Set while it has a Pod.
    pub(super) pod: Mutex<Option<Arc<PodFiles>>>,
    /// When its time is up, while its clock runs.
    pub(super) deadline: Mutex<Option<Deadline>>,
    pub(super) model: watch::Sender<Arc<Model>>,
    pub(super) actor: OnceLock<ActorRef<RunMessage>>,
}

impl RunHandle {
    pub(super) fn new(
        parent: Parent<'_>,
        record: Run,
        spec: RunSpec,
        view: Arc<LibraryView>,
        model: Model,
        tip: Tip,
    ) -> Arc<Self> {
        let session = Arc::clone(parent.session());
        let record = Run { project: Some(session.project().root.clone()), ..record };
        let above = parent.run().map(|it| &*it.recorder);
        let recorder = Arc::new(Recorder::new(&record, Arc::clone(&session.journal), tip, above));
        let id = record.run_id.clone();
        let record = Arc::new(RunRecord::new(record, Arc::clone(&recorder)));
        Arc::new(Self {
            id,
            inbox: Inbox::new(Arc::clone(&record)),
            record,
            recorder,
            has_run_commands: AtomicBool::new(false),
            command_memory: AtomicU64::new(0),
            has_acted: AtomicBool::new(false),
            is_over_quota: AtomicBool::new(false),
            warm_ups: WarmUps::default(),
            session,
            parent: parent.run().cloned(),
            spec: Arc::new(spec),
            budget: parent.budget(&view),
            view_at_start: view,
            slot: RunSlot::default(),
            waits: Waits::default(),
            cut_reads: CutReads::default(),
            named_paths: Mutex::default(),
            file_secrets: Mutex::default(),
            commands: Commands::default(),
            host_decisions: HostDecisions::default(),
            loan: OnceLock::new(),
            pod: Mutex::default(),
            deadline: Mutex::default(),
            model: watch::Sender::new(Arc::new(model)),
            actor: OnceLock::new(),
        })
    }

    /// Stops the run and its descendants, without waiting.
    pub fn stop(&self, outcome: impl Into<Outcome>) {
        self.tell(Input::Stop(outcome.into()));
    }

    /// The same for someone who waits until it has stopped, so its last steps may be cut short.
    pub fn cancel(&self, reason: StopReason) {
        self.tell(Input::Cancel(reason));
    }

    /// Queues a message for its next turn, and returns when that is stored.
    pub async fn steer(&self, message: &str) -> Result<(), Error> {
        if self.spec.workflow.is_some() {
            let problem =
                format!("{} is a workflow, and has no model; steer one of its agents", self.id);
            return Err(ErrorCode::InvalidParams.with(problem));
        }
        self.inbox.steer(message)?;
        self.recorder.commit().await
    }

    /// What it has produced that is not stored yet.
    pub fn pending_output(&self) -> PendingOutput {
        let mut pending = self.recorder.pending.lock().clone();
        for CommandOutput { text, .. } in &mut pending.commands {
            *text = secrets::mask_unfinished(text, &self.file_secrets.lock()).into_owned();
        }
        pending
    }

    pub(super) fn services(&self) -> &Arc<Services> {
        &self.session.services
    }

    pub(super) fn model(&self) -> Arc<Model> {
        Arc::clone(&self.model.borrow())
    }

    /// Changes its model from the next turn on.
    pub(super) fn set_model(&self, model: Arc<Model>) {
        let choice = model.choice.clone();
        self.model.send_replace(model);
        self.record.set_choice(choice);
    }

    /// The one way to wait. It lasts until the guard is dropped.
    pub(super) fn wait(self: &Arc<Self>, reason: WaitReason) -> WaitGuard {
        WaitGuard::begin(Arc::clone(self), reason)
    }

    /// Tells a person something.
    pub(super) fn notice(&self, code: NoticeCode, text: String) {
        self.recorder.event(EventKind::Notice { code: Some(code), text });
    }

    /// Charges a request to this run, its ancestors and their budget.
    pub(super) fn charge(&self, model: String, usage: Usage) {
        self.budget.charge(&usage);
        for ancestor in self.lineage().skip(1) {
            ancestor.record.charge_descendant(usage);
        }
        self.record.charge(model, usage);
    }

    /// Adds paths to `changedFiles`, for this run and the ancestors that share its workspace.
    pub(super) fn note_changed_files(&self, paths: &[impl AsRef<Path>]) {
        let workspace = &self.spec.snapshot.confinement.workspace;
        for run in
            self.lineage().take_while(|it| it.spec.snapshot.confinement.workspace == *workspace)
        {
            run.record.add_changed_files(paths);
        }
    }

    /// What it uses of the user's checkout, if it works in its own or an ancestor's worktree.
    pub(super) fn loan(&self) -> Option<&Loan> {
        self.lineage().find_map(|run| run.loan.get()).map(Box::as_ref)
    }

    /// Opens that loan to a sandbox of this run.
    pub(super) fn lend_to(&self, sandbox: &mut SandboxSpec) {
        if let Some(loan) = self.loan() {
            loan.extend_confinement(&mut sandbox.confinement);
            loan.retarget(&mut sandbox.environment);
        }
    }

    pub(super) fn max_turns(&self) -> u32 {
        let configured = self.view_at_start.config.limits.max_turns;
        self.spec.max_turns.map_or(configured, |own| own.min(configured))
    }

    /// Takes its final answer, after which it reads no more mail.
    pub(super) fn accept(&self, answer: String, output: Option<Value>) {
        self.inbox.close();
        self.record.set_answer(answer, output);
        if self.workflow_above().is_some() {
            self.record.keep_answer();
        }
    }

    /// The workflow whose agent this is.
    pub(super) fn workflow_above(&self) -> Option<&Self> {
        self.parent.as_deref().filter(|parent| parent.spec.workflow.is_some())
    }

    /// This run, its parent, and so on to the top.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |run| run.parent.as_deref())
    }

    pub(super) fn as_ancestor(&self) -> Ancestor {
        self.record.read(|Run { role, description, runner, cluster, .. }| Ancestor {
            run_id: self.id.clone(),
            role: role.clone(),
            description: description.clone(),
            runner: runner.clone(),
            cluster: cluster.clone(),
        })
    }

    pub(super) fn actor(&self) -> &ActorRef<RunMessage> {
        self.actor.get().expect("a run is shared only once its actor has started")
    }

    /// An actor that has stopped needs to be told nothing.
    pub(super) fn tell(&self, input: Input) {
        self.actor().cast(RunMessage::Input(input)).ok();
    }
}
