//! What sessions and runs use of their supervisor: its services, and indexes of what is live.

use std::sync::Arc;

use brood_protocol::api::{Error, RunId, SessionId, SupervisorId};
use dashmap::DashMap;

use super::life::recovery;
use super::life::total_memory::TotalMemory;
use super::pod::WarmPods;
use super::session::Session;
use super::{Admission, RunHandle};
use crate::approvals::Approvals;
use crate::base::panics;
use crate::base::places::Places;
use crate::broker::Broker;
use crate::cluster::Clusters;
use crate::launcher::Launcher;
use crate::library::Library;
use crate::models::Gateway;
use crate::store::Store;

pub struct Services {
    pub supervisor_id: SupervisorId,
    pub places: Places,
    pub library: Arc<Library>,
    pub store: Store,
    pub launcher: Launcher,
    pub admission: Admission,
    pub approvals: Approvals,
    pub gateway: Gateway,
    pub broker: Broker,
    pub live: Live,
}

#[derive(Default)]
pub struct Live {
    pub sessions: DashMap<SessionId, Arc<Session>>,
    pub(super) runs: DashMap<RunId, Arc<RunHandle>>,
    pub(super) memory: TotalMemory,
    pub(super) clusters: Clusters,
    pub(super) warm_pods: WarmPods,
    /// Runs are planned one at a time, so that they start in order and share one thread.
    planning: tokio::sync::Mutex<()>,
}

impl Services {
    pub fn live_run(&self, id: &RunId) -> Option<Arc<RunHandle>> {
        self.live.runs.get(id).map(|run| Arc::clone(&run))
    }

    pub fn live_session(&self, id: &SessionId) -> Option<Arc<Session>> {
        self.live.sessions.get(id).map(|session| Arc::clone(&session))
    }

    /// Ends the runs of supervisors that have died, as interrupted.
    pub async fn recover(&self) -> Result<(), Error> {
        recovery::recover(&self.store, &self.places).await
    }

    /// Returns when the Pods that no run has are deleted.
    pub async fn release_pods(&self) {
        self.live.warm_pods.clear();
        self.live.clusters.close().await;
    }

    /// Does the part of a run's plan that reads the disk. With attachments, which can be large, that is
    /// off the runtime's thread. Otherwise the change of thread would cost more than the work.
    pub(super) async fn plan<T: Send + 'static>(
        self: &Arc<Self>,
        has_attachments: bool,
        work: impl FnOnce(&Places) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let _turn = self.live.planning.lock().await;
        if !has_attachments {
            return work(&self.places);
        }
        let services = Arc::clone(self);
        panics::blocking(move || work(&services.places)).await?
    }
}
