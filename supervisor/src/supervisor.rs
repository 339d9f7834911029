//! What the actors of one supervisor share: addresses, and indexes of what is live.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use brood_protocol::api::{Error, RunId, SessionId, SupervisorId};
use dashmap::DashMap;
use tokio_util::sync::CancellationToken;

use crate::admission::Admission;
use crate::api::ListenerMessage;
use crate::approvals::Approvals;
use crate::broker::{Broker, Logins};
use crate::config::Flags;
use crate::launcher::{Launcher, Mark};
use crate::library::Library;
use crate::models::Gateway;
use crate::places::Places;
use crate::root::RootMessage;
use crate::runs::RunHandle;
use crate::service::Service;
use crate::sessions::Session;
use crate::store::Store;
use crate::total_memory::TotalMemory;

pub struct Supervisor {
    pub id: SupervisorId,
    pub started: Instant,
    pub places: Places,
    /// Absent in a supervisor that only answers its own command's queries.
    pub socket: Option<PathBuf>,
    pub library: Library,

    pub root: Service<RootMessage>,
    pub store: Store,
    pub launcher: Launcher,
    pub admission: Admission,
    pub approvals: Approvals,
    pub gateway: Gateway,
    pub broker: Broker,
    pub listener: Service<ListenerMessage>,

    pub sessions: DashMap<SessionId, Arc<Session>>,
    pub runs: DashMap<RunId, Arc<RunHandle>>,
    pub logins: Logins,
    pub memory: TotalMemory,
    /// Cancelled when a service has failed too often to be started again.
    pub broken: CancellationToken,
    /// Cancelled when the user wants everything stopped now.
    pub signalled: CancellationToken,
}

impl Supervisor {
    pub fn new(
        id: SupervisorId,
        places: Places,
        socket: Option<PathBuf>,
        flags: Flags,
        store: Store,
    ) -> Self {
        Self {
            started: Instant::now(),
            socket,
            library: Library::new(places.clone(), flags, store.clone()),
            root: Service::new("Root"),
            store,
            launcher: Launcher::new(Mark::of(&id)),
            admission: Admission::new(places.clone()),
            approvals: Approvals(Service::new("Approvals")),
            gateway: Gateway(Service::new("ModelGateway")),
            broker: Broker(Service::new("CapabilityBroker")),
            listener: Service::new("Listener"),
            sessions: DashMap::new(),
            runs: DashMap::new(),
            logins: Logins::default(),
            memory: TotalMemory::default(),
            broken: CancellationToken::new(),
            signalled: CancellationToken::new(),
            places,
            id,
        }
    }

    /// Ends the runs of supervisors that have died, as interrupted.
    pub async fn recover(&self) -> Result<(), Error> {
        crate::runs::recover(&self.store, &self.places).await
    }

    pub fn live_run(&self, id: &RunId) -> Option<Arc<RunHandle>> {
        self.runs.get(id).map(|run| Arc::clone(&run))
    }
}
