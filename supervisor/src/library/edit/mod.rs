//! Reading and changing the user's files for a client.

mod config;
mod roles;
mod routing;
