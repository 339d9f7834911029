//! A run's hold on its running slot. A run that only waits, on its children or a person, has none.

use std::sync::{Arc, Weak};

use brood_protocol::api::WaitReason;
use parking_lot::Mutex;

use super::admission::{Pool, Slot, SlotRequest};
use super::waits;
use crate::runs::RunHandle;

#[derive(Default)]
pub struct RunSlot {
    /// Keeps the slot from one piece of work to the next.
    held: Mutex<Option<Arc<Slot>>>,
    /// Locked while a slot is awaited, so that parallel calls share one.
    in_use: tokio::sync::Mutex<Weak<Slot>>,
}

/// Waits for the run's first slot, behind the runs that have begun their work.
pub async fn admit(run: &Arc<RunHandle>) {
    let slot = acquire(run, false).await;
    *run.slot.held.lock() = Some(slot);
}

/// Has the slot until [`release`].
pub async fn hold(run: &Arc<RunHandle>) {
    let slot = acquire(run, true).await;
    *run.slot.held.lock() = Some(slot);
    waits::set_working(run, true);
}

/// Has the slot for as long as the value lives.
pub async fn acquire_for_call(run: &Arc<RunHandle>) -> Arc<Slot> {
    acquire(run, true).await
}

/// Gives the slot back as soon as no call uses it.
pub fn release(run: &RunHandle) {
    run.slot.held.lock().take();
    waits::set_working(run, false);
}

async fn acquire(run: &Arc<RunHandle>, returning: bool) -> Arc<Slot> {
    let mut in_use = run.slot.in_use.lock().await;
    if let Some(slot) = in_use.upgrade() {
        return slot;
    }
    let _wait = run.wait(WaitReason::Slot);
    let slot = Arc::new(run.services().admission.admit(request(run, returning)).await);
    *in_use = Arc::downgrade(&slot);
    slot
}

fn request(run: &RunHandle, returning: bool) -> SlotRequest {
    let view = &run.view_at_start;
    let max_running = view.config.limits.max_running;
    let is_shared = max_running == view.shared_max_running;
    let pool = if is_shared { Pool::Shared } else { Pool::Session(run.session.id.clone()) };
    let root = &run.session.project().root;
    let across_supervisors = [
        view.user_max_running.project.map(|most| (format!("runs in {}", root.display()), most)),
        view.user_max_running.global.map(|most| ("runs".to_owned(), most)),
    ];
    let across_supervisors = across_supervisors.into_iter().flatten().collect();
    SlotRequest { pool, max_running, across_supervisors, returning }
}
