//! Sessions: each is one parent outside brood, at depth 0.

mod actor;
mod host_tools;
mod journal;
mod open;
mod subscription;

use std::sync::{Arc, OnceLock};

pub use actor::{SessionActor, SessionMessage};
use brood_protocol::api::{Error, ErrorCode, SessionId, StopReason, Thinking};
pub use host_tools::{HostTool, HostTools};
pub use journal::{Journal, Origin};
pub use open::open;
use parking_lot::Mutex;
use ractor::ActorRef;
use serde::{Deserialize, Serialize};
pub use subscription::Subscription;
use tokio_util::sync::CancellationToken;

use crate::config::Settings;
use crate::library::View;
use crate::places::Project;
use crate::supervisor::Supervisor;

/// What a session was opened with, and keeps when it is opened again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub read_only: bool,
    pub detached: bool,
}

/// A connection, as the owner of sessions. It is cancelled when the connection ends.
pub type Owner = Arc<CancellationToken>;

/// What a session's runs and clients share.
pub struct Session {
    pub id: SessionId,
    pub supervisor: Arc<Supervisor>,
    pub project: Project,
    pub journal: Arc<Journal>,
    pub host_tools: HostTools,
    terms: Mutex<Terms>,
    settings: Mutex<Arc<Settings>>,
    owner: Mutex<Owner>,
    actor: OnceLock<ActorRef<SessionMessage>>,
    closed: CancellationToken,
}

impl Session {
    pub fn terms(&self) -> Terms {
        self.terms.lock().clone()
    }

    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.lock())
    }

    /// The config and roles that a run starting now would get.
    pub fn view(&self) -> Result<Arc<View>, Error> {
        self.supervisor.library.view(&self.project, &self.settings())
    }

    pub fn update(&self, settings: Settings) -> Result<(), Error> {
        let settings = Arc::new(settings);
        self.supervisor.library.view(&self.project, &settings)?;
        *self.settings.lock() = settings;
        Ok(())
    }

    pub fn check_owner(&self, asker: &Owner) -> Result<(), Error> {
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
