//! brood as its users meet it: the real binary, with real processes, sockets and files.
#![allow(clippy::unwrap_used)]

mod cli;
mod config;
mod confinement;
mod delegation;
mod harness;
mod models;
mod resources;
mod role_edits;
mod roles;
mod socket;
mod stopping;
mod tools;
mod trust;
