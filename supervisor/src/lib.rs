//! brood's supervisor: the actor tree, and the commands that drive it.

pub mod config;
pub mod service;
