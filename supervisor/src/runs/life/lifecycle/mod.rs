//! A run's life as a plain state machine: an input and the time go in, and effects come out.
//!
//! ```text
//!                                   ┌─ restarting ◀─┐
//!                                   ▼               │
//! awaiting approval ─▶ queued ─▶ starting ─▶ running
//!
//! any of those ─▶ stopping ─▶ tidying ─▶ storing ─▶ ended
//! ```
//!
//! The first reason to stop is the one that the run ends with.

mod clock;
#[cfg(test)]
mod tests;

use std::mem;
use std::time::{Duration, Instant};

use brood_protocol::api::{Error, ErrorCode, RunState, RunStatus, StopReason, WaitReason};

use self::clock::Clock;
use super::deadline::Deadline;
use super::outcome::Outcome;
use crate::base::backoff::Backoff;

const READY_TIMEOUT: Duration = Duration::from_secs(30);
const RESTARTS: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));

/// How long looking over a worktree may take.
const TIDYING_TIMEOUT: Duration = Duration::from_secs(300);

/// How long after a cancel a run's last steps are cut short.
const CANCEL_GRACE: Duration = Duration::from_millis(1500);

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Approved,
    /// It has a running slot.
    Admitted,
    /// Its process is confined and has declared its tools.
    Ready,
    /// Its process failed in a way that a new one may not.
    Crashed(Error),
    Stop(Outcome),
    /// A stop that someone waits for.
    Cancel(StopReason),
    /// Its own processes are gone.
    Released,
    ChildrenGone,
    Tidied,
    /// Its result has been given to those who wait for it.
    Reported,
    ClockStopped,
    ClockStarted,
    /// Its [`Lifecycle::next_tick`] may have passed.
    Tick,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Ask,
    Queue,
    Launch {
        may_restart: bool,
    },
    AnnounceRestart {
        cause: Error,
        delay: Duration,
    },
    StopWork,
    StopChildren(StopReason),
    /// Release its servers, and look over its worktree.
    Tidy,
    Store(Outcome),
    /// Have the tidying or the storing give up on what is slow.
    CutShort,
    Exit,
}

#[derive(Debug)]
enum Phase {
    AwaitingApproval,
    Queued,
    /// `since` is the run's time at the launch.
    Starting {
        since: Duration,
    },
    Running,
    /// `at` is set once the crashed process is gone.
    Restarting {
        at: Option<Instant>,
    },
    Stopping {
        outcome: Outcome,
        has_processes: bool,
        has_children: bool,
    },
    /// `until` is unset once it has been cut short.
    Tidying {
        outcome: Outcome,
        until: Option<Instant>,
    },
    Storing {
        is_cut_short: bool,
    },
    Ended,
}

#[derive(Debug)]
pub struct Lifecycle {
    phase: Phase,
    timeout: Duration,
    clock: Clock,
    max_restarts: u8,
    restarts: u8,
    cancelled_at: Option<Instant>,
}

impl Lifecycle {
    pub fn new(timeout: Duration, max_restarts: u8, needs_approval: bool) -> (Self, Effect) {
        let (phase, first) = if needs_approval {
            (Phase::AwaitingApproval, Effect::Ask)
        } else {
            (Phase::Queued, Effect::Queue)
        };
        let clock = Clock::default();
        (Self { phase, timeout, clock, max_restarts, restarts: 0, cancelled_at: None }, first)
    }

    pub fn state(&self) -> RunState {
        match self.phase {
            Phase::AwaitingApproval => RunState::AwaitingApproval,
            Phase::Queued => RunState::Queued,
            Phase::Starting { .. } | Phase::Restarting { .. } => RunState::Starting,
            Phase::Running => RunState::Running,
            Phase::Stopping { .. } | Phase::Tidying { .. } | Phase::Storing { .. } => {
                RunState::Stopping
            }
            Phase::Ended => RunState::Ended,
        }
    }

    /// What it waits for, where its phase says so. Otherwise its work does.
    pub fn wait(&self) -> Option<WaitReason> {
        match self.phase {
            Phase::AwaitingApproval => Some(WaitReason::Approval { tool: None }),
            Phase::Queued => Some(WaitReason::Slot),
            Phase::Starting { .. } | Phase::Running | Phase::Tidying { .. } => None,
            Phase::Restarting { .. } => Some(WaitReason::Restart),
            Phase::Stopping { .. } => Some(WaitReason::Exit),
            Phase::Storing { .. } | Phase::Ended => Some(WaitReason::Storage),
        }
    }

    pub fn is_storing_or_ended(&self) -> bool {
        matches!(self.phase, Phase::Storing { .. } | Phase::Ended)
    }

    /// When its time is up, while its clock runs.
    pub fn deadline(&self) -> Option<Deadline> {
        Some(Deadline { at: self.clock.reaches(self.timeout)?, timeout: self.timeout })
    }

    /// When it next needs an [`Input::Tick`].
    pub fn next_tick(&self) -> Option<Instant> {
        let time_up = self.clock.reaches(self.timeout);
        let grace_over = self.cancelled_at.map(|at| at + CANCEL_GRACE);
        let earliest = |one: Option<Instant>, other| one.into_iter().chain(other).min();
        match self.phase {
            Phase::Starting { since } => {
                earliest(time_up, self.clock.reaches(since + READY_TIMEOUT))
            }
            Phase::Running => time_up,
            Phase::Restarting { at } => earliest(time_up, at),
            Phase::Tidying { until, .. } => until.and(earliest(until, grace_over)),
            Phase::Storing { is_cut_short } => grace_over.filter(|_| !is_cut_short),
            Phase::AwaitingApproval | Phase::Queued | Phase::Stopping { .. } | Phase::Ended => None,
        }
    }

    pub fn step(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        use Input::{
            Admitted, Approved, Cancel, ChildrenGone, ClockStarted, ClockStopped, Crashed, Ready,
            Released, Reported, Stop, Tick, Tidied,
        };
        use Phase::{
            AwaitingApproval, Ended, Queued, Restarting, Running, Starting, Stopping, Storing,
            Tidying,
        };

        let is_due = self.next_tick().is_some_and(|tick| now >= tick);
        let is_time_up = self.clock.reaches(self.timeout).is_some_and(|end| now >= end);
        let may_restart = self.restarts < self.max_restarts;
        match (&mut self.phase, input) {
            (_, Cancel(reason)) => {
                self.cancelled_at.get_or_insert(now);
                self.step(Stop(reason.into()), now)
            }
            (_, ClockStopped) => {
                self.clock.stop(now);
                vec![]
            }
            (_, ClockStarted) => {
                self.clock.go_on(now);
                vec![]
            }

            (AwaitingApproval, Approved) => self.enter(Queued, Effect::Queue),
            (Queued, Admitted) => {
                self.clock.begin(now);
                self.launch(now)
            }
            (Starting { .. }, Ready) => {
                self.phase = Running;
                vec![]
            }

            (Starting { .. } | Running, Crashed(cause)) if may_restart => {
                self.restarts += 1;
                let delay = RESTARTS.delay(self.restarts.into());
                self.enter(Restarting { at: None }, Effect::AnnounceRestart { cause, delay })
            }
            (Restarting { at: at @ None }, Released) => {
                *at = Some(now + RESTARTS.delay(self.restarts.into()));
                vec![]
            }

            (Starting { .. } | Running | Restarting { .. }, Tick) if is_time_up => {
                let timeout = humantime::format_duration(self.timeout);
                self.step(Stop(Outcome::limit(StopReason::Timeout, "timeout", timeout)), now)
            }
            (Restarting { .. }, Tick) if is_due => self.launch(now),
            (Starting { .. }, Tick) if is_due => {
                let message = format!("its process was not ready after {READY_TIMEOUT:?}");
                self.stop(ErrorCode::ChildFailed.with(message).into(), true)
            }

            (AwaitingApproval | Queued | Restarting { at: Some(_) }, Stop(outcome)) => {
                self.stop(outcome, false)
            }
            (Starting { .. } | Running | Restarting { at: None }, Stop(outcome)) => {
                self.stop(outcome, true)
            }
            (Starting { .. } | Running, Crashed(cause)) => self.stop(cause.into(), true),
            (Starting { .. } | Running, Released) => {
                self.stop(ErrorCode::Internal.with("its worker failed").into(), false)
            }

            (Stopping { has_processes, .. }, Released) => {
                *has_processes = false;
                self.tidy_if_clear(now)
            }
            (Stopping { has_children, .. }, ChildrenGone) => {
                *has_children = false;
                self.tidy_if_clear(now)
            }
            (Tidying { until, .. }, Tick) if is_due => {
                *until = None;
                vec![Effect::CutShort]
            }
            (Tidying { outcome, .. }, Tidied) => {
                let store = Effect::Store(outcome.clone());
                self.enter(Storing { is_cut_short: false }, store)
            }
            (Storing { is_cut_short }, Tick) if is_due => {
                *is_cut_short = true;
                vec![Effect::CutShort]
            }
            (Storing { .. }, Reported) => self.enter(Ended, Effect::Exit),

            // An input that was on its way when the phase changed.
            (Stopping { .. } | Tidying { .. } | Storing { .. } | Ended, Stop(_))
            | (_, Approved | Admitted | Ready | Crashed(_) | Released | ChildrenGone)
            | (_, Tidied | Reported | Tick) => vec![],
        }
    }

    fn enter(&mut self, phase: Phase, effect: Effect) -> Vec<Effect> {
        self.phase = phase;
        vec![effect]
    }

    fn launch(&mut self, now: Instant) -> Vec<Effect> {
        let launch = Effect::Launch { may_restart: self.restarts < self.max_restarts };
        self.enter(Phase::Starting { since: self.clock.elapsed(now) }, launch)
    }

    /// Its own work stops first, so that a child's end cannot wake it.
    fn stop(&mut self, outcome: Outcome, has_processes: bool) -> Vec<Effect> {
        let inherited = match outcome.reason.status() {
            RunStatus::Interrupted => outcome.reason,
            RunStatus::Completed | RunStatus::Failed | RunStatus::Cancelled => {
                StopReason::ParentStopped
            }
        };
        self.phase = Phase::Stopping { outcome, has_processes, has_children: true };
        vec![Effect::StopWork, Effect::StopChildren(inherited)]
    }

    fn tidy_if_clear(&mut self, now: Instant) -> Vec<Effect> {
        match mem::replace(&mut self.phase, Phase::Ended) {
            Phase::Stopping { outcome, has_processes: false, has_children: false } => {
                let until = Some(now + TIDYING_TIMEOUT);
                self.enter(Phase::Tidying { outcome, until }, Effect::Tidy)
            }
            unfinished => {
                self.phase = unfinished;
                vec![]
            }
        }
    }
}
