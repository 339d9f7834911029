//! The actor that drives one run's lifecycle and supervises its children.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brood_protocol::api::{
    Actor as Described, ErrorCode, LiveRun, Node, NoticeCode, Run, RunState, StopReason, Wait,
    WaitReason,
};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::children::{Adoption, Children};
use super::lifecycle::{Effect, Input, Lifecycle};
use super::outcome::Outcome;
use super::worker::Worker;
use super::{approval, finish, slot};
use crate::approvals::{Answer, ApprovalRequest};
use crate::base::service::{Describe, later};
use crate::runs::RunHandle;
use crate::runs::drivers::{self, Driver};
use crate::runs::plan::{InitialTranscript, Plan};
use crate::runs::pod::MAX_LOSSES;

pub struct RunActor;

pub enum RunMessage {
    Input(Input),
    /// A person has answered the request for its start.
    Answered(Answer),
    /// Its process exists, with this pid.
    Spawned(u32),
    /// Its process is ready. The reply comes once that is announced, so that events stay in order.
    Ready(RpcReplyPort<()>),
    /// Its processes are gone. The driver comes back for a restart, unless the worker panicked.
    Released(Option<Box<dyn Driver>>),
    Adopt(Adoption),
    Describe(RpcReplyPort<Node>),
}

impl Describe for RunMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct RunActorState {
    run: Arc<RunHandle>,
    lifecycle: Lifecycle,
    children: Children,
    began: Instant,
    pid: Option<u32>,
    /// The opening transcript, held until the first launch.
    transcript: Option<InitialTranscript>,
    /// The start's approval request, held until a person is asked.
    request: Option<ApprovalRequest>,
    /// Between a crash and the restart. Otherwise the worker has it.
    driver: Option<Box<dyn Driver>>,
    worker: Option<Worker>,
    /// Its wait for approval or a slot, or its tidying. Dropping this ends it.
    task: Option<AbortOnDropHandle<()>>,
    /// Cancels the tidying or storing that is under way.
    give_up: CancellationToken,
    timer: Option<(Instant, AbortOnDropHandle<()>)>,
}

impl Actor for RunActor {
    type Msg = RunMessage;
    type State = RunActorState;
    type Arguments = Plan;

    async fn pre_start(
        &self,
        myself: ActorRef<RunMessage>,
        mut plan: Plan,
    ) -> Result<RunActorState, ActorProcessingErr> {
        let run = Arc::clone(&plan.run);
        run.actor.get_or_init(|| myself);
        run.services().live.runs.insert(run.id.clone(), Arc::clone(&run));
        if let Some(parent) = &run.parent {
            parent.inbox.expect(&run);
        }
        let configured = run.view_at_start.config.limits.timeout;
        let timeout = configured.min(run.spec.timeout.unwrap_or(Duration::MAX));
        let request = plan.request.take();
        let restarts = run.spec.restart.max(run.spec.pod_cluster().map_or(0, |_| MAX_LOSSES));
        let (lifecycle, first) = Lifecycle::new(timeout, restarts, request.is_some());
        let mut transcript = InitialTranscript::store(plan, lifecycle.state());
        if request.is_none() {
            transcript.approve(&run);
        }
        let mut state = RunActorState {
            run,
            lifecycle,
            children: Children::default(),
            began: Instant::now(),
            pid: None,
            transcript: Some(transcript),
            request,
            driver: None,
            worker: None,
            task: None,
            give_up: CancellationToken::new(),
            timer: None,
        };
        state.carry_out(first);
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<RunMessage>,
        message: RunMessage,
        state: &mut RunActorState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RunMessage::Input(input) => state.step(input),
            RunMessage::Answered(answer) => state.take_answer(answer),
            RunMessage::Spawned(pid) => state.pid = Some(pid),
            RunMessage::Ready(reply) => {
                state.step(Input::Ready);
                // A run that was stopped meanwhile gets no answer.
                if state.lifecycle.state() == RunState::Running {
                    reply.send(()).ok();
                }
            }
            RunMessage::Released(driver) => {
                state.driver = driver;
                state.step(Input::Released);
            }
            RunMessage::Adopt(adoption) => state.children.adopt(adoption, myself.get_cell()).await,
            RunMessage::Describe(reply) => state.children.describe(state.describe(), reply),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<RunMessage>,
        event: SupervisionEvent,
        state: &mut RunActorState,
    ) -> Result<(), ActorProcessingErr> {
        state.children.observe(&event);
        if state.children.have_stopped() {
            state.step(Input::ChildrenGone);
        }
        Ok(())
    }
}

impl RunActorState {
    fn take_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Allowed(_, pick) => {
                if self.lifecycle.state() == RunState::AwaitingApproval
                    && let Some(transcript) = &mut self.transcript
                {
                    transcript.approve(&self.run);
                    if let Some(model) = pick {
                        self.run.set_model(model);
                    }
                }
                self.step(Input::Approved);
            }
            // `Said` only answers a question. If one arrives for a start, treat it as a denial.
            Answer::Denied(why) | Answer::Said(why) => {
                let error = Some(ErrorCode::Denied.with(why));
                self.step(Input::Stop(Outcome { reason: StopReason::Denied, error }));
            }
        }
    }

    fn step(&mut self, input: Input) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            let before = self.lifecycle.state();
            let effects = self.lifecycle.step(input, Instant::now());
            let state = self.lifecycle.state();
            // The end is announced with the result.
            if state != before && state != RunState::Ended {
                self.pid = self.pid.filter(|_| state != RunState::Starting);
                self.run.record.set_state(state, self.pid);
            }
            for effect in effects {
                inputs.extend(self.carry_out(effect));
            }
        }
        *self.run.deadline.lock() = self.lifecycle.deadline();
        self.set_timer();
    }

    /// Gives the input that follows at once, if any does.
    fn carry_out(&mut self, effect: Effect) -> Option<Input> {
        let run = Arc::clone(&self.run);
        match effect {
            Effect::Ask => {
                let request = self.request.take()?;
                let reason = WaitReason::Approval { tool: None };
                self.begin(async move {
                    RunMessage::Answered(approval::ask(&run, request, reason).await)
                });
            }
            Effect::Queue => self.begin(async move {
                slot::admit(&run).await;
                RunMessage::Input(Input::Admitted)
            }),
            Effect::Launch { may_restart } => {
                let is_first = self.transcript.is_some();
                let first = self.transcript.take().map(|it| drivers::for_run(&run, it.entries));
                let Some(driver) = first.or(self.driver.take()) else {
                    return Some(Input::Released);
                };
                self.worker = Some(Worker::start(run, driver, is_first, may_restart));
            }
            Effect::AnnounceRestart { cause, delay } => {
                run.notice(NoticeCode::Restart, format!("{cause}; it restarts in {delay:?}"));
            }
            Effect::StopWork => {
                self.task = None;
                self.worker.as_ref()?.stop();
            }
            Effect::StopChildren(reason) => {
                self.children.stop(reason);
                return self.children.have_stopped().then_some(Input::ChildrenGone);
            }
            Effect::Tidy => {
                self.driver = None;
                let give_up = self.give_up.clone();
                self.begin(async move {
                    finish::tidy(&run, &give_up).await;
                    RunMessage::Input(Input::Tidied)
                });
            }
            Effect::Store(outcome) => {
                self.give_up = CancellationToken::new();
                // Not the actor's own task, since a full disk makes it outlast the actor.
                tokio::spawn(finish::store(run, outcome, self.give_up.clone()));
            }
            Effect::CutShort => self.give_up.cancel(),
            Effect::Exit => run.actor().stop(None),
        }
        None
    }

    fn begin(&mut self, task: impl Future<Output = RunMessage> + Send + 'static) {
        self.task = Some(later(self.run.actor().clone(), task));
    }

    fn set_timer(&mut self) {
        let due = self.lifecycle.next_tick();
        if due != self.timer.as_ref().map(|(due, _)| *due)
            || due.is_some_and(|it| it <= Instant::now())
        {
            self.timer = due.map(|due| {
                let tick = async move {
                    tokio::time::sleep_until(due.into()).await;
                    RunMessage::Input(Input::Tick)
                };
                (due, later(self.run.actor().clone(), tick))
            });
        }
    }

    fn describe(&self) -> Described {
        let mut waits =
            self.lifecycle.wait().map_or_else(|| self.run.waits.list(), |it| vec![it.into()]);
        if waits.is_empty() {
            waits.push(WaitReason::Process.into());
        }
        self.run.record.read(
            |Run { run_id, role, description, runner, cluster, choice, usage, phases, .. }| {
                Described::Run(Box::new(LiveRun {
                    run_id: run_id.clone(),
                    role: role.clone(),
                    description: description.clone(),
                    runner: runner.clone(),
                    cluster: cluster.clone(),
                    state: self.lifecycle.state(),
                    pid: self.pid,
                    choice: choice.clone(),
                    usage: *usage,
                    memory_bytes: None,
                    age_ms: self.began.elapsed().as_millis() as u64,
                    phases: phases.clone(),
                    waiting_for: Wait::in_words(&waits),
                    waits,
                }))
            },
        )
    }
}

impl Drop for RunActorState {
    /// A panic here or above skips the lifecycle, and the run must still end.
    fn drop(&mut self) {
        if !self.lifecycle.is_storing_or_ended() {
            let (worker, children) = (self.worker.take(), self.children.ended());
            tokio::spawn(finish::without_actor(Arc::clone(&self.run), worker, children));
        }
    }
}
