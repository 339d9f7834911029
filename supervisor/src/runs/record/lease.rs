//! Holds a stored run, so that it never has two owners.

use brood_protocol::api::{Error, ErrorCode, RunId, SupervisorId};
use tokio::sync::oneshot;

use crate::runs::Services;
use crate::store::{self, Store};

/// This supervisor's hold on an ended run, given up on drop.
pub struct Lease {
    run: RunId,
    owner: SupervisorId,
    store: Option<Store>,
}

impl Lease {
    pub async fn take(services: &Services, id: &RunId) -> Result<Self, Error> {
        services.recover().await?;
        let (run, owner) = (id.clone(), services.supervisor_id.clone());
        let take = move |db: &_| store::runs::take(db, &run, &owner);
        let (run, owner, store) =
            (id.clone(), services.supervisor_id.clone(), services.store.clone());
        let (give, given) = oneshot::channel();
        // The lease is made as the change commits, so that it is given up even if nobody waits.
        services.store.attempt(take, move |is_taken| {
            let lease = |is_taken: bool| is_taken.then(|| Self { run, owner, store: Some(store) });
            give.send(is_taken.map(lease)).ok();
        });
        services.store.hurry();
        let busy = || {
            ErrorCode::RunActive
                .with(format!("{id} has not ended; wait for it, steer it or cancel it"))
        };
        given.await.map_err(|error| ErrorCode::StorageFailed.with(error))??.ok_or_else(busy)
    }

    /// The run is live again, and its end will give the hold up.
    pub fn keep(mut self) {
        self.store = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(store) = self.store.take() {
            let (run, owner) = (self.run.clone(), self.owner.clone());
            let release = move |db: &_| store::runs::release(db, &run, &owner);
            store.write(&self.run.as_str().into(), release, drop);
        }
    }
}
