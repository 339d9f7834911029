//! Sessions: each is one parent outside brood, at depth 0.

mod actor;
mod host_tools;
mod journal;
mod open;
mod subscription;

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
use crate::library::SessionLibrary;
use crate::policy::SessionOptions;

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
