//! Holds a stored run, so that it never has two owners.

use brood_protocol::api::{Error, ErrorCode, RunId};

use crate::store::{self, Store};
use crate::supervisor::Supervisor;

/// This supervisor's hold on an ended run, given up on drop.
pub struct Lease {
    run: RunId,
    store: Option<Store>,
}

impl Lease {
    pub async fn take(supervisor: &Supervisor, id: &RunId) -> Result<Self, Error> {
        supervisor.store.recover().await?;
        let (run, owner, store) = (id.clone(), supervisor.id.clone(), supervisor.store.clone());
        // Made inside the change, so that it is given up even if nobody waits for it any more.
        let taken = supervisor.store.commit(move |db| {
            Ok(store::runs::take(db, &run, &owner)?.then(|| Self { run, store: Some(store) }))
        });
        let busy = || {
            ErrorCode::RunActive
                .with(format!("{id} has not ended; wait for it, steer it or cancel it"))
        };
        taken.await?.ok_or_else(busy)
    }

    /// The run is live again, and its end will give the hold up.
    pub fn keep(mut self) {
        self.store = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(store) = self.store.take() {
            let run = self.run.clone();
            store.write(move |db| store::runs::release(db, &run), drop);
        }
    }
}
