//! What a run waits for, and what each kind of wait does to its slot and its clock.

use std::sync::Arc;

use brood_protocol::api::{Wait, WaitReason};
use parking_lot::Mutex;

use super::lifecycle::Input;
use super::slot;
use crate::runs::RunHandle;

#[derive(Default)]
pub struct Waits(Mutex<State>);

#[derive(Default)]
struct State {
    waits: Vec<Wait>,
    /// The waits of this run and of its descendants that do not count as its time.
    excused: u32,
    /// Whether it has work of its own, which no such wait excuses.
    is_working: bool,
}

impl State {
    fn is_clock_stopped(&self) -> bool {
        self.excused > 0 && !self.is_working
    }
}

impl Waits {
    pub fn list(&self) -> Vec<Wait> {
        self.0.lock().waits.clone()
    }
}

/// One wait, which lasts until this is dropped.
pub struct WaitGuard {
    run: Arc<RunHandle>,
    reason: WaitReason,
}

impl WaitGuard {
    pub fn begin(run: Arc<RunHandle>, reason: WaitReason) -> Self {
        {
            let waits = &mut run.waits.0.lock().waits;
            match waits.iter_mut().find(|wait| wait.reason == reason) {
                Some(wait) => wait.count += 1,
                None => waits.push(reason.clone().into()),
            }
        }
        if frees_the_slot(&reason) {
            slot::release(&run);
        }
        for run in run.lineage().take(clocks_stopped(&reason)) {
            adjust_clock(run, |state| state.excused += 1);
        }
        Self { run, reason }
    }

    /// Says in `status` what holds it up.
    pub fn explain(&self, detail: String) {
        let waits = &mut self.run.waits.0.lock().waits;
        if let Some(wait) = waits.iter_mut().find(|wait| wait.reason == self.reason) {
            wait.detail = Some(detail);
        }
    }
}

impl Drop for WaitGuard {
    fn drop(&mut self) {
        {
            let waits = &mut self.run.waits.0.lock().waits;
            if let Some(index) = waits.iter().position(|wait| wait.reason == self.reason) {
                waits[index].count -= 1;
                if waits[index].count == 0 {
                    waits.remove(index);
                }
            }
        }
        for run in self.run.lineage().take(clocks_stopped(&self.reason)) {
            adjust_clock(run, |state| state.excused -= 1);
        }
    }
}

pub fn set_working(run: &RunHandle, is_working: bool) {
    adjust_clock(run, |state| state.is_working = is_working);
}

/// A run that waits for a person or a child must not keep that child from starting.
fn frees_the_slot(reason: &WaitReason) -> bool {
    use WaitReason::{Answer, Approval, BackgroundChildren, Child};
    matches!(reason, Approval { .. } | Answer | Child | BackgroundChildren)
}

/// How many clocks stand still, from the run's own upwards.
fn clocks_stopped(reason: &WaitReason) -> usize {
    match reason {
        WaitReason::Approval { .. } | WaitReason::Answer | WaitReason::Worktree => usize::MAX,
        // Only a Pod is waited for, and that has a limit of its own.
        WaitReason::Process => usize::MAX,
        // Each of them has a timeout of its own.
        WaitReason::Agents => 1,
        _ => 0,
    }
}

fn adjust_clock(run: &RunHandle, change: impl FnOnce(&mut State)) {
    let mut state = run.waits.0.lock();
    let was_stopped = state.is_clock_stopped();
    change(&mut state);
    match (was_stopped, state.is_clock_stopped()) {
        (false, true) => run.tell(Input::ClockStopped),
        (true, false) => run.tell(Input::ClockStarted),
        (true, true) | (false, false) => {}
    }
}
