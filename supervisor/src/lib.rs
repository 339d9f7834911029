//! brood's supervisor: the actor tree, and the commands that drive it.

pub mod config;
pub mod models;
pub mod secrets;
pub mod service;
