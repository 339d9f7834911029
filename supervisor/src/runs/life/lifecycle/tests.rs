use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn crash() -> Input {
    Input::Crashed(ErrorCode::ChildFailed.with("it died"))
}

fn inputs() -> impl Strategy<Value = Vec<(Input, u64)>> {
    let input = prop::sample::select(vec![
        Input::Approved,
        Input::ClockStopped,
        Input::ClockStarted,
        Input::Admitted,
        Input::Ready,
        crash(),
        Input::Stop(StopReason::EndTurn.into()),
        Input::Cancel(StopReason::Cancelled),
        Input::Released,
        Input::ChildrenGone,
        Input::Tidied,
        Input::Reported,
        Input::Tick,
    ]);
    prop::collection::vec((input, prop::sample::select(vec![0, 1, 40, 4000])), 0..24)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 4000, ..Default::default() })]

    #[test]
    fn ends_once_with_nothing_left_and_starts_nothing_after_a_stop(
        inputs in inputs(),
        max_restarts in 0..3u8,
        needs_approval: bool,
    ) {
        let mut lifecycle = Lifecycle::new(HOUR, max_restarts, needs_approval).0;
        let mut now = Instant::now();
        let last = [Input::Cancel(StopReason::Cancelled), Input::Released, Input::ChildrenGone, Input::Tidied, Input::Reported];
        let (mut stopped, mut has_processes, mut has_children) = (false, false, true);
        let (mut is_approved, mut launches, mut cause, mut last_steps) = (!needs_approval, 0, None, Vec::new());
        for (input, seconds) in inputs.into_iter().chain(last.map(|input| (input, 0))) {
            now += Duration::from_secs(seconds);
            is_approved |= input == Input::Approved;
            has_processes &= input != Input::Released;
            has_children &= !(stopped && input == Input::ChildrenGone);
            match &input {
                Input::Stop(outcome) if !stopped => cause = Some(outcome.clone()),
                Input::Cancel(reason) if !stopped => cause = Some((*reason).into()),
                _ => {}
            }
            for effect in lifecycle.step(input, now) {
                match effect {
                    Effect::Ask | Effect::Queue | Effect::AnnounceRestart { .. } => prop_assert!(is_approved && !stopped),
                    Effect::Launch { .. } => {
                        prop_assert!(is_approved && !stopped && !has_processes && launches <= max_restarts);
                        has_processes = true;
                        launches += 1;
                    }
                    Effect::StopWork => prop_assert!(!mem::replace(&mut stopped, true)),
                    Effect::StopChildren(_) | Effect::CutShort => prop_assert!(stopped),
                    Effect::Tidy => {
                        prop_assert!(stopped && !has_processes && !has_children);
                        last_steps.push("tidy");
                    }
                    Effect::Store(outcome) => {
                        prop_assert!(cause.as_ref().is_none_or(|cause| *cause == outcome));
                        last_steps.push("store");
                    }
                    Effect::Exit => last_steps.push("exit"),
                }
            }
        }
        prop_assert_eq!(last_steps, ["tidy", "store", "exit"]);
        prop_assert_eq!(lifecycle.state(), RunState::Ended);
    }
}

fn after(inputs: &[Input], now: Instant) -> Lifecycle {
    let mut lifecycle = Lifecycle::new(HOUR, 2, false).0;
    for input in inputs {
        lifecycle.step(input.clone(), now);
    }
    lifecycle
}

/// The effects of its next tick, which has none a moment earlier.
fn tick(lifecycle: &mut Lifecycle) -> (Instant, Vec<Effect>) {
    let due = lifecycle.next_tick().unwrap();
    assert_eq!(lifecycle.step(Input::Tick, due - Duration::from_millis(1)), []);
    (due, lifecycle.step(Input::Tick, due))
}

fn outcome_at_deadline(mut lifecycle: Lifecycle) -> Outcome {
    let (deadline, _) = tick(&mut lifecycle);
    lifecycle.step(Input::Released, deadline);
    lifecycle.step(Input::ChildrenGone, deadline);
    match lifecycle.step(Input::Tidied, deadline).pop() {
        Some(Effect::Store(outcome)) => outcome,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_child_that_is_never_ready_fails() {
    let outcome = outcome_at_deadline(after(&[Input::Admitted], Instant::now()));
    assert_eq!(outcome.error.unwrap().code, ErrorCode::ChildFailed);
}

#[test]
fn the_timeout_counts_from_the_launch() {
    let now = Instant::now();
    assert_eq!(after(&[], now).next_tick(), None);
    let running = after(&[Input::Admitted, Input::Ready], now);
    assert_eq!(running.next_tick(), Some(now + HOUR));
    assert_eq!(outcome_at_deadline(running).reason, StopReason::Timeout);
}

#[test]
fn time_spent_waiting_for_people_is_not_counted() {
    let now = Instant::now();
    let mut waiting = after(&[Input::Admitted, Input::Ready, Input::ClockStopped], now);
    assert_eq!(waiting.step(Input::Tick, now + 2 * HOUR), []);
    waiting.step(Input::ClockStarted, now + 3 * HOUR);
    assert_eq!(waiting.next_tick(), Some(now + 4 * HOUR));
}

#[test]
fn a_restart_backs_off_and_has_its_own_time_to_be_ready() {
    let mut now = Instant::now();
    let mut lifecycle = after(&[Input::Admitted, Input::Ready], now);
    for (milliseconds, may_restart) in [(100, true), (200, false)] {
        now += HOUR / 4;
        lifecycle.step(crash(), now);
        lifecycle.step(Input::Released, now);
        now += Duration::from_millis(milliseconds);
        assert_eq!(tick(&mut lifecycle), (now, vec![Effect::Launch { may_restart }]));
        assert_eq!(lifecycle.next_tick(), Some(now + READY_TIMEOUT));
        lifecycle.step(Input::Ready, now);
    }
    assert_eq!(lifecycle.step(crash(), now)[0], Effect::StopWork);
}

#[test]
fn a_cancel_cuts_the_last_steps_short() {
    let now = Instant::now();
    let ended = [Input::Stop(StopReason::EndTurn.into()), Input::ChildrenGone];
    let mut lifecycle = after(&ended, now);
    assert_eq!(lifecycle.next_tick(), Some(now + TIDYING_TIMEOUT));
    lifecycle.step(Input::Cancel(StopReason::Cancelled), now);
    assert_eq!(tick(&mut lifecycle), (now + CANCEL_GRACE, vec![Effect::CutShort]));
    assert_eq!(lifecycle.step(Input::Tidied, now), [Effect::Store(StopReason::EndTurn.into())]);
    assert_eq!(tick(&mut lifecycle).1, [Effect::CutShort]);
    assert_eq!(lifecycle.next_tick(), None);
}
