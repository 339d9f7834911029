//! The capability broker, which owns every MCP server's process and connection.
//!
//! Each step takes a value that only the step before it can make, since its fields are private:
//!
//! ```text
//! Consent ─▶ grant.rs ─▶ Grant ─▶ resolve.rs ─▶ Resolved ─▶ incarnation.rs ─▶ Connection
//!            decides              reads $VAR,               spawns or
//!                                 runs !command             connects
//! ```

mod actor;
mod backlog;
mod callers;
mod catalog;
mod connection;
mod content;
pub mod grant;
mod http;
mod http_client;
mod incarnation;
mod oauth;
mod probe;
mod resolve;
mod screen;
mod server;
mod sse;
mod stdio;

use std::sync::Arc;

use brood_protocol::api::{RunId, SessionId};
use tokio_util::sync::CancellationToken;

pub use self::actor::{BrokerActor, BrokerMessage};
pub use self::callers::Ask;
pub use self::catalog::{RemoteTool, ToolCatalog};
pub use self::connection::{Connection, Listing, Progress};
use self::grant::Grant;
use self::oauth::Logins;
use crate::base::places::Places;
use crate::base::service::Service;
use crate::launcher::Launcher;
use crate::policy::mcp_access::ServerIdentity;

/// Why a server did not do as asked, in words for a model or a person. It holds no secret.
pub type ServerFailure = String;

/// Whose end stops an instance of a server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServerOwner {
    Session(SessionId),
    Run(RunId),
    /// One `mcp/test` or `mcp/login`.
    Person(u64),
}

/// All of the supervisor that starting a server needs.
pub struct Machine {
    pub launcher: Launcher,
    pub places: Places,
    /// Cancelled when the user wants everything stopped now.
    pub shutdown: CancellationToken,
}

#[derive(Clone)]
pub struct Broker {
    pub service: Service<BrokerMessage>,
    pub machine: Arc<Machine>,
    logins: Arc<Logins>,
}

impl Broker {
    pub fn new(machine: Machine) -> Self {
        let service = Service::new("CapabilityBroker");
        Self { service, machine: Arc::new(machine), logins: Arc::default() }
    }

    /// Gives the address for a person to open.
    pub async fn begin_login(
        &self,
        grant: Grant,
        redirect_uri: String,
        access: Vec<String>,
    ) -> Result<String, ServerFailure> {
        self.logins
            .begin(resolve::resolve(&grant, &self.machine).await?, redirect_uri, access)
            .await
    }

    /// Takes the address that the browser was sent back to.
    pub async fn finish_login(&self, callback: &str) -> Result<(), ServerFailure> {
        self.logins.finish(callback).await
    }

    /// The granted server's connection, once it is ready. The server starts if it has to.
    pub async fn connect(&self, grant: Grant) -> Result<Arc<Connection>, ServerFailure> {
        let incarnation =
            self.service.call(|reply| BrokerMessage::Connect(Box::new(grant), reply)).await;
        incarnation.map_err(|error| error.message)?.ready().await
    }

    /// Stops an instance once it has no call in flight, since its entry is no longer usable.
    pub fn retire(&self, owner: ServerOwner, identity: ServerIdentity) {
        self.service.cast(BrokerMessage::Retire(owner, identity)).ok();
    }

    /// Returns when the tenant's own servers, and all that they started, are gone.
    pub async fn release(&self, owner: ServerOwner) {
        self.service.call(|reply| BrokerMessage::Release(owner, reply)).await.ok();
    }
}

/// An error with its causes. Libraries repeat a cause in its wrapper, so repeats are left out.
fn explain(error: &(dyn std::error::Error + 'static)) -> ServerFailure {
    let causes = std::iter::successors(error.source(), |error| error.source());
    let text = causes.map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    });
    crate::base::secrets::mask(&text).into_owned()
}
