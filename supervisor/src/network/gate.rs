//! Whose connections these are: a run's, or those of a program with a fixed list.

use async_trait::async_trait;
use brood_protocol::hosts::Destination;
use brood_protocol::snapshot::{Hosts, Network};

use crate::policy::hosts::{self, Listing};

#[async_trait]
pub trait Gate: Send + Sync {
    fn listing(&self, to: &Destination) -> Listing;

    /// Says why an unlisted destination is allowed, or why not. If it is an address that a name
    /// led to, `name` is that.
    async fn ask(&self, to: &Destination, name: Option<&Destination>) -> Result<String, String>;

    /// What would allow a destination, in words for a person.
    fn advice(&self, to: &Destination) -> String;

    fn record(&self, to: &Destination, decision: Result<&str, &str>);

    /// Takes the reason why an allowed connection failed, which few programs print.
    fn explain(&self, failure: String);
}

/// A fixed list and nobody to ask, as for a confined MCP server.
pub struct ListGate {
    pub hosts: Hosts,
    /// Where the list is written, such as "`network` under [sandbox.mcp.NAME]".
    pub setting: String,
}

#[async_trait]
impl Gate for ListGate {
    fn listing(&self, to: &Destination) -> Listing {
        hosts::listing(Network::Off, &self.hosts, to)
    }

    async fn ask(&self, to: &Destination, _: Option<&Destination>) -> Result<String, String> {
        Err(format!("it is not listed. {}", self.advice(to)))
    }

    fn advice(&self, to: &Destination) -> String {
        format!("To allow it, add {to} to {}", self.setting)
    }

    fn record(&self, to: &Destination, decision: Result<&str, &str>) {
        if let Err(reason) = decision {
            tracing::warn!("{to} is refused: {reason}");
        }
    }

    fn explain(&self, failure: String) {
        tracing::warn!("{failure}");
    }
}
