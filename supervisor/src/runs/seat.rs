//! A run's hold on its running slot. A run that only waits, on its children or a person, has none.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::waits::Waits;
use crate::admission::{Admission, Claim, Slot};

pub struct Seat {
    admission: Admission,
    claim: Claim,
    waits: Waits,
    /// Keeps the slot from one piece of work to the next.
    kept: Mutex<Option<Arc<Slot>>>,
    /// Locked while a slot is awaited, so that parallel calls share one.
    shared: tokio::sync::Mutex<Weak<Slot>>,
}

impl Seat {
    pub fn new(slot: Slot, admission: Admission, claim: Claim, waits: Waits) -> Self {
        let (slot, claim) = (Arc::new(slot), Claim { returning: true, ..claim });
        let shared = Arc::downgrade(&slot).into();
        Self { admission, claim, waits, kept: Mutex::new(Some(slot)), shared }
    }

    /// The slot, for one piece of work.
    pub async fn share(&self) -> Arc<Slot> {
        let mut shared = self.shared.lock().await;
        if let Some(slot) = shared.upgrade() {
            return slot;
        }
        let _wait = self.waits.begin("a running slot");
        let slot = Arc::new(self.admission.admit(self.claim.clone()).await);
        *shared = Arc::downgrade(&slot);
        slot
    }

    /// Has the slot until [`Seat::vacate`].
    pub async fn occupy(&self) {
        let slot = self.share().await;
        *self.kept.lock() = Some(slot);
    }

    /// Gives the slot back as soon as no work shares it.
    pub fn vacate(&self) {
        self.kept.lock().take();
    }
}
