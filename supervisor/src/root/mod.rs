//! The top of the actor tree. It puts the services together, and starts and stops a supervisor.

mod actor;
mod restart;

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{Error, StopReason, SupervisorId};
use futures_util::future::join_all;
use ractor::{Actor, ActorRef};
use tokio::io::DuplexStream;
use tokio_util::sync::CancellationToken;

use self::actor::{RootActor, RootMessage, Startup};
use self::restart::Supervised;
use crate::api::{Backend, ListenerActor, ListenerMessage, Socket};
use crate::approvals::Approvals;
use crate::base::panics;
use crate::base::places::{Places, claim_directory};
use crate::base::service::{Service, ask, start_failure};
use crate::broker::{Broker, BrokerActor, Machine};
use crate::cluster;
use crate::config::Flags;
pub use crate::launcher::presence::live_sockets;
use crate::launcher::presence::{Census, Presence};
use crate::launcher::{Launcher, LauncherActor, ProcessTag};
pub use crate::launcher::{ignores_hangup, prepare_process};
use crate::library::Library;
use crate::models::{Gateway, GatewayActor};
use crate::runs::{Admission, AdmissionActor, Services};
use crate::store::{Store, StoreActor};

pub enum Purpose {
    /// Starts runs, and listens on a socket: this one, or one of its own choosing.
    Serve { socket: Option<PathBuf>, flags: Flags },
    /// Answers its own command's questions about what is stored. It starts no run.
    Query,
    /// The same, but it starts even if the database cannot be used.
    Diagnose,
}

pub struct Supervisor {
    /// Absent in a supervisor that only answers its own command.
    pub socket: Option<PathBuf>,
    /// Cancelled when a service has failed too often to be started again.
    pub broken: CancellationToken,
    /// Cancel this when the user wants everything stopped now.
    pub signalled: CancellationToken,
    services: Arc<Services>,
    root: ActorRef<RootMessage>,
    listener: Service<ListenerMessage>,
    presence: Option<Arc<Presence>>,
}

impl Supervisor {
    pub async fn start(places: Places, purpose: Purpose) -> Result<Self, Error> {
        let id = SupervisorId::random();
        let needs_database = !matches!(purpose, Purpose::Diagnose);
        let (socket, presence, flags) = match purpose {
            Purpose::Query | Purpose::Diagnose => (None, None, Flags::default()),
            Purpose::Serve { socket, flags } => {
                let own = || {
                    let path = places.sockets.join(format!("{id}.sock"));
                    claim_directory(&places.sockets).map(|()| path)
                };
                let socket = Socket::bind(socket.map_or_else(own, Ok)?)?;
                let presence = Presence::announce(&places, &id, socket.path())?;
                (Some(Arc::new(socket)), Some(Arc::new(presence)), flags)
            }
        };
        let (broken, signalled) = (CancellationToken::new(), CancellationToken::new());
        let services = Arc::new(services(id, places, flags, presence.clone(), signalled.clone()));
        let (address, listener) = (Service::new("Root"), Service::new("Listener"));
        let backend = Backend { services: Arc::clone(&services), root: Arc::new(address.clone()) };
        let path = socket.as_ref().map(|socket| socket.path().to_owned());
        let startup = Startup {
            supervised: supervised(backend, &listener, socket),
            address,
            services: Arc::clone(&services),
            socket: path.clone(),
            broken: broken.clone(),
        };
        // The fork server loads while the database opens.
        let (opened, started) =
            tokio::join!(services.store.open(), Actor::spawn(None, RootActor, startup));
        let root = started.map_err(start_failure)?.0;
        let supervisor =
            Self { socket: path, broken, signalled, services, root, listener, presence };
        if needs_database {
            opened?;
        }
        if supervisor.presence.is_some() {
            supervisor.clean_up_after_the_dead().await?;
        }
        Box::pin(cluster::sweep(&supervisor.services.places)).await;
        Ok(supervisor)
    }

    async fn clean_up_after_the_dead(&self) -> Result<(), Error> {
        let census = Census::take(&self.services.places);
        if census.has_dead() {
            panics::blocking(move || census.clean_up()).await?;
            self.services.recover().await?;
        }
        Ok(())
    }

    /// A connection from within this process.
    pub fn connect(&self) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        self.listener.cast(ListenerMessage::Accepted(Box::new(ours))).ok();
        theirs
    }

    /// Interrupts every run, and returns when their processes are gone.
    pub async fn interrupt(&self) {
        ask(&self.root, RootMessage::RefuseSessions).await;
        let sessions: Vec<_> =
            self.services.live.sessions.iter().map(|it| Arc::clone(&it)).collect();
        join_all(sessions.iter().map(|it| it.close(StopReason::SupervisorStopped))).await;
    }

    pub async fn stop(&self) {
        self.interrupt().await;
        self.services.release_pods().await;
        self.listener.call(ListenerMessage::HangUp).await.ok();
        self.services.store.close().await;
        self.root.stop_children_and_wait(None, None).await;
        self.root.stop_and_wait(None, None).await.ok();
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some(presence) = &self.presence {
            presence.withdraw();
        }
    }
}

fn services(
    supervisor_id: SupervisorId,
    places: Places,
    flags: Flags,
    presence: Option<Arc<Presence>>,
    shutdown: CancellationToken,
) -> Services {
    let store = Store::new(places.clone(), presence);
    let launcher = Launcher::new(ProcessTag::of(&supervisor_id));
    let gateway = Gateway(Service::new("ModelGateway"));
    Services {
        supervisor_id,
        library: Arc::new(Library::new(places.clone(), flags, store.clone())),
        admission: Admission::new(places.clone()),
        approvals: Approvals::new(store.clone(), gateway.clone()),
        broker: Broker::new(Machine {
            launcher: launcher.clone(),
            places: places.clone(),
            shutdown,
        }),
        places,
        store,
        launcher,
        gateway,
        live: Default::default(),
    }
}

/// The service actors, in the order in which they start.
fn supervised(
    backend: Backend,
    listener: &Service<ListenerMessage>,
    socket: Option<Arc<Socket>>,
) -> Vec<Supervised> {
    let Services { store, launcher, admission, gateway, broker, places, .. } = &*backend.services;
    vec![
        Supervised::new(&launcher.service, || LauncherActor, launcher.clone()),
        Supervised::new(&store.service, || StoreActor, store.clone()),
        Supervised::new(&admission.service, || AdmissionActor, admission.clone()),
        Supervised::new(&gateway.0, || GatewayActor, (launcher.clone(), places.clone())),
        Supervised::new(&broker.service, || BrokerActor, Arc::clone(&broker.machine)),
        Supervised::new(listener, || ListenerActor, (backend.clone(), socket)),
    ]
}
