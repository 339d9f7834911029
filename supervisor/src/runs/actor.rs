//! The actor that drives one run's lifecycle and supervises its children.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brood_protocol::api::{
    Actor as Described, ErrorCode, EventKind, LiveRun, Node, Run, RunState, StopReason,
};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio_util::task::AbortOnDropHandle;

use super::deadline::Deadline;
use super::finish::finish;
use super::lifecycle::{Effect, Input, Lifecycle};
use super::opening::Opening;
use super::outcome::Outcome;
use super::plan::Plan;
use super::seat::Seat;
use super::worker::Worker;
use super::{Adoption, Children, RunHandle};
use crate::admission::{Claim, Pool, Slot};
use crate::approvals::{Answer, Request};
use crate::places::Project;
use crate::service::{Describe, later};

pub struct RunActor;

pub enum RunMessage {
    Input(Input),
    Answered(Answer),
    Admitted(Slot),
    /// Its child's process exists.
    Spawned(u32),
    /// Its child is ready. The reply lets the conversation begin.
    Ready(RpcReplyPort<()>),
    Adopt(Adoption),
    Describe(RpcReplyPort<Node>),
}

impl Describe for RunMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct Live {
    run: Arc<RunHandle>,
    lifecycle: Lifecycle,
    children: Children,
    began: Instant,
    pid: Option<u32>,
    opening: Opening,
    request: Option<Request>,
    /// Its place in a queue, which it leaves when this is dropped.
    queued: Option<AbortOnDropHandle<()>>,
    slot: Option<Slot>,
    worker: Option<Worker>,
    go_ahead: Option<RpcReplyPort<()>>,
    timer: Option<(Instant, AbortOnDropHandle<()>)>,
}

impl Actor for RunActor {
    type Msg = RunMessage;
    type State = Live;
    type Arguments = Plan;

    async fn pre_start(
        &self,
        myself: ActorRef<RunMessage>,
        plan: Plan,
    ) -> Result<Live, ActorProcessingErr> {
        let run = Arc::clone(&plan.run);
        run.actor.get_or_init(|| myself);
        run.session.supervisor.runs.insert(run.id.clone(), Arc::clone(&run));
        let timeout =
            run.view.config.limits.timeout.min(run.charter.timeout.unwrap_or(Duration::MAX));
        if let Some(parent) = &run.parent {
            parent.inbox.expect(&run);
        }
        let (opening, request) = Opening::store(plan);
        let (lifecycle, first) = Lifecycle::new(timeout, request.is_some());
        let mut live = Live {
            opening,
            request,
            run,
            lifecycle,
            children: Children::default(),
            began: Instant::now(),
            pid: None,
            queued: None,
            slot: None,
            worker: None,
            go_ahead: None,
            timer: None,
        };
        if live.request.is_none() {
            live.opening.approve(&live.run);
        }
        live.carry_out(first);
        Ok(live)
    }

    async fn handle(
        &self,
        myself: ActorRef<RunMessage>,
        message: RunMessage,
        live: &mut Live,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RunMessage::Input(input) => live.step(input),
            RunMessage::Answered(Answer::Allowed(pick)) => {
                if live.lifecycle.state() == RunState::AwaitingApproval {
                    live.opening.approve(&live.run);
                    if let Some(model) = pick {
                        live.run.set_model(model);
                    }
                }
                live.step(Input::Approved);
            }
            // Only a question is answered in words, and words are no leave.
            RunMessage::Answered(Answer::Denied(why) | Answer::Said(why)) => {
                let error = Some(ErrorCode::Denied.with(why));
                live.step(Input::Stop(Outcome { reason: StopReason::Denied, error }));
            }
            RunMessage::Admitted(slot) => {
                live.slot = Some(slot);
                live.step(Input::Admitted);
                live.slot = None;
            }
            RunMessage::Spawned(pid) => {
                live.pid = Some(pid);
                live.begin_if_ready();
            }
            RunMessage::Ready(reply) => {
                live.go_ahead = Some(reply);
                live.begin_if_ready();
            }
            RunMessage::Adopt(adoption) => live.children.adopt(adoption, myself.get_cell()).await,
            RunMessage::Describe(reply) => live.children.describe(live.describe(), reply),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<RunMessage>,
        event: SupervisionEvent,
        live: &mut Live,
    ) -> Result<(), ActorProcessingErr> {
        live.children.observe(&event);
        if live.children.have_stopped() {
            live.step(Input::ChildrenGone);
        }
        Ok(())
    }
}

impl Live {
    fn step(&mut self, input: Input) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            let before = self.lifecycle.state();
            let effects = self.lifecycle.step(input, Instant::now());
            let state = self.lifecycle.state();
            // The end is announced with the result.
            if state != before && state != RunState::Ended {
                self.run.record.lock().state = state;
                self.run.announce(EventKind::RunState { state, pid: self.pid });
            }
            inputs.extend(effects.into_iter().filter_map(|effect| self.carry_out(effect)));
        }
        self.set_timer();
    }

    /// The child and its keeper speak on different sockets, so either may be heard first.
    fn begin_if_ready(&mut self) {
        if self.pid.is_some() && self.go_ahead.is_some() {
            self.step(Input::Ready);
        }
    }

    /// Gives the input that follows at once, if any does.
    fn carry_out(&mut self, effect: Effect) -> Option<Input> {
        match effect {
            Effect::Ask => {
                let run = Arc::clone(&self.run);
                let request = self.request.take()?;
                let answered = async move {
                    RunMessage::Answered(run.session.supervisor.approvals.ask(&run, request).await)
                };
                self.queued = Some(later(self.run.actor().clone(), answered));
            }
            Effect::Queue => {
                let admission = self.run.session.supervisor.admission.clone();
                let claim = self.claim();
                let admitted = async move { RunMessage::Admitted(admission.admit(claim).await) };
                self.queued = Some(later(self.run.actor().clone(), admitted));
            }
            Effect::Launch => {
                let seat = Seat::new(self.slot.take()?, self.claim(), Arc::clone(&self.run));
                self.worker = Some(Worker::start(Arc::clone(&self.run), self.opening.take(), seat));
            }
            Effect::Begin => drop(self.go_ahead.take()?.send(())),
            Effect::StopWork => {
                self.queued = None;
                self.worker.as_ref()?.stop();
            }
            Effect::StopChildren(reason) => {
                self.children.stop(reason);
                return self.children.have_stopped().then_some(Input::ChildrenGone);
            }
            Effect::End(outcome) => self.end(outcome),
        }
        None
    }

    fn claim(&self) -> Claim {
        let max_running = self.run.view.config.limits.max_running;
        let is_shared = max_running == self.run.view.shared_max_running;
        let pool =
            if is_shared { Pool::Shared } else { Pool::Session(self.run.session.id.clone()) };
        let Project { root, .. } = &self.run.session.project;
        let user_limits = self.run.view.user_max_running;
        let across_supervisors = [
            user_limits.project.map(|most| (format!("runs in {}", root.display()), most)),
            user_limits.global.map(|most| ("runs".to_owned(), most)),
        ];
        let across_supervisors = across_supervisors.into_iter().flatten().collect();
        Claim { pool, max_running, across_supervisors, returning: false }
    }

    fn set_timer(&mut self) {
        let deadline = self.lifecycle.deadline();
        let timeout = self.lifecycle.timeout();
        *self.run.deadline.lock() = deadline.map(|at| Deadline { at, timeout });
        if deadline != self.timer.as_ref().map(|(deadline, _)| *deadline) {
            self.timer = deadline.map(|deadline| {
                let tick = async move {
                    tokio::time::sleep_until(deadline.into()).await;
                    RunMessage::Input(Input::Tick)
                };
                (deadline, later(self.run.actor().clone(), tick))
            });
        }
    }

    fn end(&mut self, outcome: Outcome) {
        let children = self.children.ended();
        tokio::spawn(finish(Arc::clone(&self.run), self.worker.take(), children, outcome));
    }

    fn describe(&self) -> Described {
        let state = self.lifecycle.state();
        let waiting_for = match state {
            RunState::AwaitingApproval => "approval".into(),
            RunState::Queued => "a running slot".into(),
            RunState::Starting | RunState::Running => {
                self.run.waits.describe().unwrap_or_else(|| "its process".into())
            }
            RunState::Stopping => "its processes to end".into(),
            RunState::Ended => "its result to be stored".into(),
        };
        let Run { run_id, role, description, choice, usage, .. } = &*self.run.record.lock();
        Described::Run(Box::new(LiveRun {
            run_id: run_id.clone(),
            role: role.clone(),
            description: description.clone(),
            state,
            pid: self.pid,
            choice: choice.clone(),
            usage: *usage,
            memory_bytes: None,
            age_ms: self.began.elapsed().as_millis() as u64,
            waiting_for,
        }))
    }
}

impl Drop for Live {
    /// A panic here or above skips the lifecycle, and the run must still end.
    fn drop(&mut self) {
        if self.lifecycle.state() != RunState::Ended {
            self.end(ErrorCode::Internal.with("its actor failed").into());
        }
    }
}
