//! A run's life as a plain state machine: an input and the time go in, and effects come out.
//!
//! ```text
//! queued ─▶ starting ─▶ running
//!    └─────────┴───────────┴─▶ stopping ─▶ ended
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
    /// It has a running slot.
    Admitted,
    /// Its child is confined and has declared its tools.
    Ready,
    Stop(Outcome),
    /// Its own processes are gone.
    Released,
    ChildrenGone,
    /// Its [`Lifecycle::deadline`] may have passed.
    Tick,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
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
    /// When its process was launched.
    launched: Option<Instant>,
}

impl Lifecycle {
    pub fn new(timeout: Duration) -> (Self, Effect) {
        (Self { phase: Phase::Queued, timeout, launched: None }, Effect::Queue)
    }

    pub fn state(&self) -> RunState {
        match self.phase {
            Phase::Queued => RunState::Queued,
            Phase::Starting => RunState::Starting,
            Phase::Running => RunState::Running,
            Phase::Stopping { .. } => RunState::Stopping,
            Phase::Ended => RunState::Ended,
        }
    }

    /// When it next needs an [`Input::Tick`].
    pub fn deadline(&self) -> Option<Instant> {
        let allowed = match self.phase {
            Phase::Starting => READY_TIMEOUT.min(self.timeout),
            Phase::Running => self.timeout,
            Phase::Queued | Phase::Stopping { .. } | Phase::Ended => return None,
        };
        self.launched?.checked_add(allowed)
    }

    pub fn step(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        use Input::{Admitted, ChildrenGone, Ready, Released, Stop, Tick};
        use Phase::{Ended, Queued, Running, Starting, Stopping};

        let is_overdue = self.deadline().is_some_and(|deadline| now >= deadline);
        match (&mut self.phase, input) {
            (Queued, Admitted) => {
                (self.phase, self.launched) = (Starting, Some(now));
                vec![Effect::Launch]
            }
            (Starting, Ready) => {
                self.phase = Running;
                vec![Effect::Begin]
            }
            (Queued, Stop(outcome)) => self.stop(outcome, false),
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
            // What was on its way when the run stopped. This is where a cancel is checked again.
            (Stopping { .. } | Ended, Admitted | Ready | Stop(_) | Tick)
            | (Ended, Released | ChildrenGone)
            | (Queued, Ready | Released | ChildrenGone | Tick)
            | (Starting, Admitted | ChildrenGone | Tick)
            | (Running, Admitted | Ready | ChildrenGone | Tick) => vec![],
        }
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
        fn ends_once_with_nothing_left_and_starts_nothing_after_a_stop(inputs in inputs()) {
            let (mut lifecycle, mut now) = (Lifecycle::new(HOUR).0, Instant::now());
            let last = [Input::Stop(StopReason::Cancelled.into()), Input::Released, Input::ChildrenGone];
            let (mut stopped, mut has_processes, mut ends) = (false, false, 0);
            for (input, seconds) in inputs.into_iter().chain(last.map(|input| (input, 0))) {
                now += Duration::from_secs(seconds);
                has_processes &= input != Input::Released;
                for effect in lifecycle.step(input, now) {
                    match effect {
                        Effect::StopWork => prop_assert!(!mem::replace(&mut stopped, true)),
                        Effect::StopChildren(_) => prop_assert!(stopped),
                        Effect::End(_) => {
                            prop_assert!(stopped && !has_processes);
                            ends += 1;
                        }
                        starting => {
                            prop_assert!(!stopped);
                            has_processes |= starting == Effect::Launch;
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
        let mut lifecycle = Lifecycle::new(HOUR).0;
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
}
