//! A run's hold on its running slot. A run that only waits, on its children or a person, has none.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::RunHandle;
use super::actor::RunMessage;
use super::lifecycle::Input;
use crate::admission::{Claim, Slot};

pub struct Seat {
    run: Arc<RunHandle>,
    claim: Claim,
    /// Keeps the slot from one piece of work to the next.
    kept: Mutex<Option<Arc<Slot>>>,
    /// Locked while a slot is awaited, so that parallel calls share one.
    shared: tokio::sync::Mutex<Weak<Slot>>,
}

impl Seat {
    pub fn new(slot: Slot, claim: Claim, run: Arc<RunHandle>) -> Self {
        let (slot, claim) = (Arc::new(slot), Claim { returning: true, ..claim });
        let shared = Arc::downgrade(&slot).into();
        Self { run, claim, kept: Mutex::new(Some(slot)), shared }
    }

    /// The slot, for one piece of work.
    pub async fn share(&self) -> Arc<Slot> {
        let mut shared = self.shared.lock().await;
        if let Some(slot) = shared.upgrade() {
            return slot;
        }
        let _wait = self.run.waits.begin("a running slot");
        let slot = Arc::new(self.run.session.supervisor.admission.admit(self.claim.clone()).await);
        *shared = Arc::downgrade(&slot);
        slot
    }

    /// Has the slot until [`Seat::vacate`].
    pub async fn occupy(&self) {
        let slot = self.share().await;
        *self.kept.lock() = Some(slot);
        self.run.tell(RunMessage::Input(Input::Working(true)));
    }

    /// Gives the slot back as soon as no work shares it.
    pub fn vacate(&self) {
        if self.kept.lock().take().is_some() {
            self.run.tell(RunMessage::Input(Input::Working(false)));
        }
    }
}
