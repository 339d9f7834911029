//! brood's supervisor: the actor tree, and the commands that drive it.
//!
//! `docs/code-map.md` says where things are and what each part must not know.

mod admission;
mod api;
mod approvals;
mod backoff;
mod broker;
pub mod cli;
mod coercion;
mod config;
mod console;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod git_root;
mod json_shape;
mod launcher;
mod library;
mod models;
mod panics;
mod places;
mod presence;
mod resources;
mod roles;
mod root;
mod runs;
mod schemas;
mod secrets;
mod service;
mod sessions;
mod shared_slots;
mod store;
mod supervisor;
mod surrogates;
mod telemetry;
mod total_memory;
mod trust;

use std::time::{SystemTime, UNIX_EPOCH};

fn now() -> brood_protocol::api::Timestamp {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
