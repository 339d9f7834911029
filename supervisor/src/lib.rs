//! brood's supervisor: the actor tree, and the commands that drive it.
//!
//! `docs/code-map.md` says where things are and what each part must not know.

pub mod config;
pub mod library;
pub mod models;
pub mod places;
pub mod roles;
pub mod secrets;
pub mod service;
