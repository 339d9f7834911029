//! A run's life as a plain state machine: an input and the time go in, and effects come out.
//!
//! ```text
//! awaiting approval ─▶ queued ─▶ starting ─▶ running
//!         └──────────────┴─────────┴───────────┴─▶ stopping ─▶ ended
//! ```
//!
//! The first reason to stop is the one that the run ends with.

use std::mem;
use std::time::{Duration, Instant};

use brood_protocol::api::{ErrorCode, RunState, RunStatus, StopReason};

use super::outcome::Outcome;

const READY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Approved,
    /// It has a running slot.
    Admitted,
    /// Its child is confined and has declared its tools.
    Ready,
    Stop(Outcome),
    /// Its own processes are gone.
    Released,
    ChildrenGone,
    /// It, or a run below it, begins to wait for a person.
    Paused,
    Unpaused,
    /// Whether it has work of its own to do, which a pause does not excuse.
    Working(bool),
    /// Its [`Lifecycle::deadline`] may have passed.
    Tick,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Ask,
    Queue,
    Launch,
    /// Let the conversation begin.
    Begin,
    StopWork,
    StopChildren(StopReason),
    End(Outcome),
}

#[derive(Debug)]
enum Phase {
    AwaitingApproval,
    Queued,
    Starting,
    Running,
    Stopping { outcome: Outcome, has_processes: bool, has_children: bool },
    Ended,
}

#[derive(Debug)]
pub struct Lifecycle {
    phase: Phase,
    timeout: Duration,
    /// When its process was launched, moved on by each wait for a person.
    launched: Option<Instant>,
    pauses: u32,
    is_working: bool,
    /// Since when its clock has stood still.
    stopped: Option<Instant>,
}

impl Lifecycle {
    pub fn new(timeout: Duration, needs_approval: bool) -> (Self, Effect) {
        let (phase, first) = if needs_approval {
            (Phase::AwaitingApproval, Effect::Ask)
        } else {
            (Phase::Queued, Effect::Queue)
        };
        (
            Self { phase, timeout, launched: None, pauses: 0, is_working: false, stopped: None },
            first,
        )
    }

    pub fn state(&self) -> RunState {
        match self.phase {
            Phase::AwaitingApproval => RunState::AwaitingApproval,
            Phase::Queued => RunState::Queued,
            Phase::Starting => RunState::Starting,
            Phase::Running => RunState::Running,
            Phase::Stopping { .. } => RunState::Stopping,
            Phase::Ended => RunState::Ended,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// When it next needs an [`Input::Tick`].
    pub fn deadline(&self) -> Option<Instant> {
        let allowed = match self.phase {
            Phase::Starting => READY_TIMEOUT.min(self.timeout),
            Phase::Running => self.timeout,
            Phase::AwaitingApproval | Phase::Queued | Phase::Stopping { .. } | Phase::Ended => {
                return None;
            }
        };
        self.launched.filter(|_| self.stopped.is_none())?.checked_add(allowed)
    }

    pub fn step(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        use Input::{
            Admitted, Approved, ChildrenGone, Paused, Ready, Released, Stop, Tick, Unpaused,
            Working,
        };
        use Phase::{AwaitingApproval, Ended, Queued, Running, Starting, Stopping};

        let is_overdue = self.deadline().is_some_and(|deadline| now >= deadline);
        match (&mut self.phase, input) {
            (AwaitingApproval, Approved) => {
                self.phase = Queued;
                vec![Effect::Queue]
            }
            (Queued, Admitted) => {
                (self.phase, self.launched) = (Starting, Some(now));
                vec![Effect::Launch]
            }
            // A running one is ready again after a restart.
            (Starting | Running, Ready) => {
                self.phase = Running;
                vec![Effect::Begin]
            }
            (AwaitingApproval | Queued, Stop(outcome)) => self.stop(outcome, false),
            (Starting | Running, Stop(outcome)) => self.stop(outcome, true),
            (Starting | Running, Released) => {
                self.stop(ErrorCode::Internal.with("its worker failed").into(), false)
            }
            (Starting, Tick) if is_overdue && self.timeout > READY_TIMEOUT => {
                let message = format!("its process was not ready after {READY_TIMEOUT:?}");
                self.stop(ErrorCode::ChildFailed.with(message).into(), true)
            }
            (Starting | Running, Tick) if is_overdue => {
                let timeout = humantime::format_duration(self.timeout);
                self.stop(Outcome::limit(StopReason::Timeout, "timeout", timeout), true)
            }
            (Stopping { has_processes, .. }, Released) => {
                *has_processes = false;
                self.end_if_clear()
            }
            (Stopping { has_children, .. }, ChildrenGone) => {
                *has_children = false;
                self.end_if_clear()
            }
            (AwaitingApproval | Queued | Starting | Running, Paused) => {
                self.set_clock(self.pauses + 1, self.is_working, now)
            }
            (AwaitingApproval | Queued | Starting | Running, Unpaused) => {
                self.set_clock(self.pauses.saturating_sub(1), self.is_working, now)
            }
            (AwaitingApproval | Queued | Starting | Running, Working(is_working)) => {
                self.set_clock(self.pauses, is_working, now)
            }
            // What was on its way when the run stopped. This is where a cancel is checked again.
            (
                Stopping { .. } | Ended,
                Approved | Admitted | Ready | Stop(_) | Paused | Unpaused | Working(_) | Tick,
            )
            | (Ended, Released | ChildrenGone)
            | (AwaitingApproval, Admitted | Ready | Released | ChildrenGone | Tick)
            | (Queued, Approved | Ready | Released | ChildrenGone | Tick)
            | (Starting | Running, Approved | Admitted | ChildrenGone | Tick) => vec![],
        }
    }

    fn set_clock(&mut self, pauses: u32, is_working: bool, now: Instant) -> Vec<Effect> {
        (self.pauses, self.is_working) = (pauses, is_working);
        if pauses > 0 && !is_working {
            self.stopped.get_or_insert(now);
        } else if let Some(since) = self.stopped.take() {
            self.launched = self.launched.map(|launched| launched + (now - since));
        }
        vec![]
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

    fn end_if_clear(&mut self) -> Vec<Effect> {
        match mem::replace(&mut self.phase, Phase::Ended) {
            Phase::Stopping { outcome, has_processes: false, has_children: false } => {
                vec![Effect::End(outcome)]
            }
            unfinished => {
                self.phase = unfinished;
                vec![]
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn inputs() -> impl Strategy<Value = Vec<(Input, u64)>> {
        let input = prop::sample::select(vec![
            Input::Approved,
            Input::Paused,
            Input::Unpaused,
            Input::Working(true),
            Input::Working(false),
            Input::Admitted,
            Input::Ready,
            Input::Stop(StopReason::EndTurn.into()),
            Input::Stop(StopReason::Cancelled.into()),
            Input::Released,
            Input::ChildrenGone,
            Input::Tick,
        ]);
        prop::collection::vec((input, prop::sample::select(vec![0, 1, 40, 4000])), 0..16)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 2000, ..Default::default() })]

        #[test]
        fn ends_once_with_nothing_left_and_starts_nothing_after_a_stop(inputs in inputs(), needs_approval: bool) {
            let (mut lifecycle, mut now) = (Lifecycle::new(HOUR, needs_approval).0, Instant::now());
            let last = [Input::Stop(StopReason::Cancelled.into()), Input::Released, Input::ChildrenGone];
            let (mut stopped, mut has_processes, mut has_children) = (false, false, true);
            let (mut is_approved, mut launches, mut ends, mut cause) = (!needs_approval, 0, 0, None);
            for (input, seconds) in inputs.into_iter().chain(last.map(|input| (input, 0))) {
                now += Duration::from_secs(seconds);
                is_approved |= input == Input::Approved;
                has_processes &= input != Input::Released;
                has_children &= !(stopped && input == Input::ChildrenGone);
                if let (Input::Stop(outcome), false) = (&input, stopped) {
                    cause = Some(outcome.clone());
                }
                for effect in lifecycle.step(input, now) {
                    match effect {
                        Effect::StopWork => prop_assert!(!mem::replace(&mut stopped, true)),
                        Effect::StopChildren(_) => prop_assert!(stopped),
                        Effect::End(outcome) => {
                            prop_assert!(stopped && !has_processes && !has_children);
                            prop_assert!(cause.as_ref().is_none_or(|cause| *cause == outcome));
                            ends += 1;
                        }
                        starting => {
                            has_processes |= starting == Effect::Launch;
                            launches += u32::from(starting == Effect::Launch);
                            prop_assert!(is_approved && !stopped && launches <= 1);
                        }
                    }
                }
            }
            prop_assert_eq!((ends, lifecycle.state()), (1, RunState::Ended));
        }
    }

    fn outcome_at_deadline(mut lifecycle: Lifecycle) -> Outcome {
        let deadline = lifecycle.deadline().unwrap();
        assert_eq!(lifecycle.step(Input::Tick, deadline - Duration::from_millis(1)), []);
        lifecycle.step(Input::Tick, deadline);
        lifecycle.step(Input::Released, deadline);
        match lifecycle.step(Input::ChildrenGone, deadline).pop() {
            Some(Effect::End(outcome)) => outcome,
            other => panic!("{other:?}"),
        }
    }

    fn after(inputs: &[Input], now: Instant) -> Lifecycle {
        let mut lifecycle = Lifecycle::new(HOUR, false).0;
        inputs.iter().for_each(|input| drop(lifecycle.step(input.clone(), now)));
        lifecycle
    }

    #[test]
    fn a_child_that_is_never_ready_fails() {
        let outcome = outcome_at_deadline(after(&[Input::Admitted], Instant::now()));
        assert_eq!(outcome.error.unwrap().code, ErrorCode::ChildFailed);
    }

    #[test]
    fn the_timeout_counts_from_the_launch() {
        let now = Instant::now();
        assert_eq!(after(&[], now).deadline(), None);
        let running = after(&[Input::Admitted, Input::Ready], now);
        assert_eq!(running.deadline(), Some(now + HOUR));
        assert_eq!(outcome_at_deadline(running).reason, StopReason::Timeout);
    }

    #[test]
    fn time_spent_waiting_for_people_is_not_counted() {
        let now = Instant::now();
        let mut waiting =
            after(&[Input::Admitted, Input::Ready, Input::Paused, Input::Paused], now);
        waiting.step(Input::Unpaused, now + HOUR);
        assert_eq!(waiting.step(Input::Tick, now + 2 * HOUR), []);
        waiting.step(Input::Unpaused, now + 3 * HOUR);
        assert_eq!(waiting.deadline(), Some(now + 4 * HOUR));

        let busy =
            after(&[Input::Admitted, Input::Ready, Input::Working(true), Input::Paused], now);
        assert_eq!(busy.deadline(), Some(now + HOUR));
    }
}
