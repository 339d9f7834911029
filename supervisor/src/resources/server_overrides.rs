//! Entries that switch off, or narrow, an MCP server that another file defines. They need no trust.

use std::path::PathBuf;
use std::sync::Arc;

use brood_protocol::api::{Availability, Source};

use super::servers::ToolFilter;
use super::{Found, Server};

#[derive(Clone)]
pub struct ServerOverride {
    pub name: String,
    pub path: PathBuf,
    pub enabled: bool,
    pub filter: ToolFilter,
}

impl ServerOverride {
    pub fn restricts(&self) -> bool {
        !self.enabled || self.filter != ToolFilter::default()
    }

    /// A host's servers are its own, whatever their names.
    pub fn apply(&self, servers: &mut [Found<Server>]) {
        for Found { listing, item, .. } in servers.iter_mut().filter(|it| it.usable().is_some()) {
            if listing.name != self.name || listing.source == Source::Session {
                continue;
            }
            if !self.enabled {
                listing.status = Availability::Disabled;
                listing.reason = Some(format!("it is disabled in {}", self.path.display()));
            } else if let Some(server) = item {
                Arc::make_mut(server).other_filters.push(self.filter.clone());
            }
        }
    }
}
