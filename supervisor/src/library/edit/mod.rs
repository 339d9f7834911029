//! Reading and changing the user's files for a client.

mod config;
pub mod mcp_clients;
mod roles;
mod routing;
