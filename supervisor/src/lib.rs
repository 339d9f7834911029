//! brood's supervisor: the actor tree, and the commands that drive it.
//!
//! Each module imports only from those listed before it, which `layers.rs` checks.
//! `docs/code-map.md` says what each holds.

// Blank lines keep rustfmt from sorting these.
mod base;

mod resources;

mod roles;

mod config;

mod launcher;

mod models;

mod library;

mod policy;

mod network;

mod cluster;

mod store;

mod approvals;

mod broker;

mod runs;

mod api;

mod root;

mod frontends;

#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;

#[cfg(test)]
mod layers;

pub use frontends::main;
pub use runs::pod::main as pod_main;
