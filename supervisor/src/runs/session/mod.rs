//! Sessions: each is one parent outside brood, at depth 0.

mod actor;
mod host_tools;
mod journal;
mod open;
mod subscription;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use brood_protocol::api::{Error, ErrorCode, SessionId, StopReason};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio_util::sync::CancellationToken;

pub use self::actor::{SessionActor, SessionMessage};
pub use self::host_tools::{HostTool, HostTools};
pub use self::journal::{EventOrigin, Journal};
pub use self::open::open;
pub use self::subscription::Subscription;
use super::Services;
use super::tools::changes::ToolWrites;
use crate::base::places::Project;
use crate::config::{Config, NETWORK_APPROVAL};
use crate::library::SessionLibrary;
use crate::policy::SessionOptions;
use crate::policy::rules::{self, Tool};

/// A connection, as the owner of sessions. It is cancelled when the connection ends.
pub type SessionOwner = Arc<CancellationToken>;

/// The actor that supervises sessions, which is the root's.
#[async_trait]
pub trait SessionParent: Send + Sync {
    /// Starts the session's actor.
    async fn adopt(&self, session: Arc<Session>) -> Result<(), Error>;
}

/// What a session's runs and clients share.
pub struct Session {
    pub id: SessionId,
    pub services: Arc<Services>,
    pub library: Arc<SessionLibrary>,
    pub journal: Arc<Journal>,
    pub host_tools: HostTools,
    pub(super) tool_writes: ToolWrites,
    /// It only decides what a new run is told and offered. Each connection asks the store.
    pub(super) has_approved_hosts: AtomicBool,
    options: Mutex<SessionOptions>,
    owner: Mutex<SessionOwner>,
    actor: OnceLock<ActorRef<SessionMessage>>,
    closed: CancellationToken,
}

impl Session {
    pub fn options(&self) -> SessionOptions {
        self.options.lock().clone()
    }

    pub fn project(&self) -> &Project {
        &self.library.project
    }

    /// Whether a request would be seen by a person, who is given time to answer.
    pub fn has_person(&self, config: &Config) -> bool {
        config.approvals.timeout.is_none_or(|it| !it.is_zero())
            && self.services.approvals.is_attended(&self.id)
    }

    /// Whether its runs may reach network hosts that are not listed.
    pub fn may_get_hosts(&self, config: &Config) -> bool {
        !rules::is_off(&config.approvals, Tool::named(NETWORK_APPROVAL))
            && (self.has_person(config) || self.has_approved_hosts.load(Ordering::Relaxed))
    }

    pub fn check_owner(&self, asker: &SessionOwner) -> Result<(), Error> {
        if Arc::ptr_eq(&self.owner.lock(), asker) {
            return Ok(());
        }
        let message = format!("only the connection that opened {} can do this", self.id);
        Err(ErrorCode::NotOwner.with(message))
    }

    pub fn actor(&self) -> &ActorRef<SessionMessage> {
        self.actor.get().expect("a session is shared only once its actor has started")
    }

    /// Stops its runs, and returns when they are gone.
    pub async fn close(&self, reason: StopReason) {
        self.actor().cast(SessionMessage::Close(reason)).ok();
        self.closed.cancelled().await;
    }
}
