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
use crate::places::{Places, claim_directory};
use crate::presence::{self, Presence};
use crate::service::start_failure;
use crate::store::StoreActor;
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
    _presence: Option<Presence>,
}

impl Tree {
    pub async fn start(places: Places, purpose: Purpose) -> Result<Self, Error> {
        let id = SupervisorId::random();
        let (socket, _presence, flags) = match purpose {
            Purpose::Query => (None, None, Flags::default()),
            Purpose::Serve { socket, flags } => {
                presence::clean_up_after_the_dead(&places);
                let own = || {
                    let path = places.sockets.join(format!("{id}.sock"));
                    claim_directory(&places.sockets).map(|()| path)
                };
                let socket = Socket::bind(socket.map_or_else(own, Ok)?)?;
                let presence = Presence::announce(&places, &id, socket.path())?;
                (Some(Arc::new(socket)), Some(presence), flags)
            }
        };
        let path = socket.as_ref().map(|socket| socket.path().to_owned());
        let supervisor = Arc::new(Supervisor::new(id, places, path, flags));
        let startup = Startup {
            services: services(&supervisor, socket),
            supervisor: Arc::clone(&supervisor),
        };
        let (root, _) = Actor::spawn(None, RootActor, startup).await.map_err(start_failure)?;
        Ok(Self { supervisor, root, _presence })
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

    pub async fn stop(self) {
        self.interrupt().await;
        self.supervisor.listener.call(ListenerMessage::HangUp).await.ok();
        self.supervisor.store.close().await;
        self.root.stop_children_and_wait(None, None).await;
        self.root.stop_and_wait(None, None).await.ok();
    }
}

/// In the order they start. The fork server is first, so that it loads while the database opens.
fn services(supervisor: &Arc<Supervisor>, socket: Option<Arc<Socket>>) -> Vec<Supervised> {
    let Supervisor { store, launcher, admission, approvals, gateway, listener, .. } = &**supervisor;
    let listening = (Arc::clone(supervisor), socket);
    vec![
        Supervised::new(&launcher.service, || LauncherActor, launcher.clone()),
        Supervised::new(&store.service, || StoreActor, store.clone()),
        Supervised::new(&admission.service, || AdmissionActor, admission.clone()),
        Supervised::new(&approvals.0, || ApprovalsActor, ()),
        Supervised::new(&gateway.0, || GatewayActor, launcher.clone()),
        Supervised::new(&supervisor.broker.0, || BrokerActor, ()),
        Supervised::new(listener, || ListenerActor, listening),
    ]
}
