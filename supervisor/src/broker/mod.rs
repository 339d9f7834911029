//! The capability broker, which owns every MCP server's process and connection.
//!
//! Each step takes a value that only the step before it can make, since its fields are private:
//!
//! ```text
//! Consent ─▶ grant.rs ─▶ Grant ─▶ resolve.rs ─▶ Resolved ─▶ life.rs ─▶ Connection
//!            decides              reads $VAR,               spawns or
//!                                 runs !command             connects
//! ```

mod actor;
mod backlog;
mod catalog;
mod connection;
mod content;
pub mod grant;
mod http;
mod http_client;
mod life;
pub mod masking;
mod oauth;
mod resolve;
mod screen;
mod server;
mod stdio;

use std::sync::Arc;

pub use actor::{BrokerActor, BrokerMessage};
use brood_protocol::api::{RunId, SessionId};
use brood_protocol::snapshot::Scope;
pub use catalog::{Catalog, RemoteTool};
pub use connection::{Connection, Listing, Progress};
use grant::Grant;
pub use oauth::Logins;

use crate::service::Service;

/// Why a server did not do as asked, in words for a model or a person. It holds no secret.
pub type Failure = String;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub scope: Scope,
    pub name: String,
}

/// Whose end stops an instance of a server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenant {
    Session(SessionId),
    Run(RunId),
    /// One `mcp/test` or `mcp/login`.
    Person(u64),
}

#[derive(Clone)]
pub struct Broker(pub Service<BrokerMessage>);

impl Broker {
    /// The granted server's connection, once it is ready. The server starts if it has to.
    pub async fn connect(&self, grant: Grant) -> Result<Arc<Connection>, Failure> {
        let life = self.0.call(|reply| BrokerMessage::Connect(Box::new(grant), reply)).await;
        life.map_err(|error| error.message)?.ready().await
    }

    /// Stops an instance once it has no call in flight, since its entry is no longer usable.
    pub fn retire(&self, tenant: Tenant, identity: Identity) {
        self.0.cast(BrokerMessage::Retire(tenant, identity)).ok();
    }

    /// Returns when the tenant's own servers, and all that they started, are gone.
    pub async fn release(&self, tenant: Tenant) {
        self.0.call(|reply| BrokerMessage::Release(tenant, reply)).await.ok();
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let source = brood_protocol::api::Source::from(self.scope);
        write!(out, "the {source} MCP server `{}`", self.name)
    }
}

/// An error with its causes. Libraries repeat a cause in its wrapper, so repeats are left out.
fn explain(error: &(dyn std::error::Error + 'static)) -> Failure {
    let causes = std::iter::successors(error.source(), |error| error.source());
    let text = causes.map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    });
    crate::secrets::mask(&text).into_owned()
}
