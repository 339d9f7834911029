//! The top of the actor tree, and a supervisor's start and stop.

mod actor;
mod restart;

use std::path::PathBuf;
use std::sync::Arc;

pub use actor::RootMessage;
use actor::{RootActor, Startup};
use brood_protocol::api::{Error, StopReason, SupervisorId};
use futures_util::future::join_all;
use ractor::{Actor, ActorRef};
use restart::Supervised;
use tokio::io::DuplexStream;

use crate::admission::AdmissionActor;
use crate::api::{ListenerActor, ListenerMessage, Socket};
use crate::approvals::ApprovalsActor;
use crate::broker::BrokerActor;
use crate::config::Flags;
use crate::launcher::LauncherActor;
use crate::models::GatewayActor;
use crate::panics;
use crate::places::{Places, claim_directory};
use crate::presence::{Census, Presence};
use crate::service::start_failure;
use crate::store::{Store, StoreActor};
use crate::supervisor::Supervisor;

pub enum Purpose {
    /// Starts runs, and listens on a socket: this one, or one of its own choosing.
    Serve { socket: Option<PathBuf>, flags: Flags },
    /// Answers its own command's questions about what is stored. It starts no run.
    Query,
}

/// A supervisor that has started.
pub struct Tree {
    pub supervisor: Arc<Supervisor>,
    root: ActorRef<RootMessage>,
    presence: Option<Arc<Presence>>,
}

impl Tree {
    pub async fn start(places: Places, purpose: Purpose) -> Result<Self, Error> {
        let id = SupervisorId::random();
        let (socket, presence, flags) = match purpose {
            Purpose::Query => (None, None, Flags::default()),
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
        let path = socket.as_ref().map(|socket| socket.path().to_owned());
        let store = Store::new(places.clone(), presence.clone());
        let supervisor = Arc::new(Supervisor::new(id, places, path, flags, store));
        let startup = Startup {
            services: services(&supervisor, socket),
            supervisor: Arc::clone(&supervisor),
        };
        // The fork server loads while the database opens.
        let (opened, started) =
            tokio::join!(supervisor.store.open(), Actor::spawn(None, RootActor, startup));
        let tree = Self { supervisor, root: started.map_err(start_failure)?.0, presence };
        opened?;
        if tree.presence.is_some() {
            tree.clean_up_after_the_dead().await?;
        }
        Ok(tree)
    }

    async fn clean_up_after_the_dead(&self) -> Result<(), Error> {
        let census = Census::take(&self.supervisor.places);
        if census.has_dead() {
            panics::blocking(move || census.clean_up()).await?;
            self.supervisor.recover().await?;
        }
        Ok(())
    }

    /// A connection from within this process.
    pub fn connect(&self) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        self.supervisor.listener.cast(ListenerMessage::Accepted(Box::new(ours))).ok();
        theirs
    }

    /// Interrupts every run, and returns when their processes are gone.
    pub async fn interrupt(&self) {
        self.supervisor.root.call(RootMessage::RefuseSessions).await.ok();
        let sessions: Vec<_> = self.supervisor.sessions.iter().map(|it| Arc::clone(&it)).collect();
        join_all(sessions.iter().map(|it| it.close(StopReason::SupervisorStopped))).await;
    }

    pub async fn stop(&self) {
        self.interrupt().await;
        self.supervisor.listener.call(ListenerMessage::HangUp).await.ok();
        self.supervisor.store.close().await;
        self.root.stop_children_and_wait(None, None).await;
        self.root.stop_and_wait(None, None).await.ok();
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if let Some(presence) = &self.presence {
            presence.withdraw();
        }
    }
}

/// In the order they start.
fn services(supervisor: &Arc<Supervisor>, socket: Option<Arc<Socket>>) -> Vec<Supervised> {
    let Supervisor { store, launcher, admission, approvals, gateway, listener, .. } = &**supervisor;
    let listening = (Arc::clone(supervisor), socket);
    vec![
        Supervised::new(&launcher.service, || LauncherActor, launcher.clone()),
        Supervised::new(&store.service, || StoreActor, store.clone()),
        Supervised::new(&admission.service, || AdmissionActor, admission.clone()),
        Supervised::new(&approvals.0, || ApprovalsActor, ()),
        Supervised::new(&gateway.0, || GatewayActor, (launcher.clone(), supervisor.places.clone())),
        Supervised::new(&supervisor.broker.0, || BrokerActor, ()),
        Supervised::new(listener, || ListenerActor, listening),
    ]
}
