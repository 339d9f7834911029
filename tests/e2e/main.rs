//! brood as its users meet it: the real binary, with real processes, sockets and files.
#![allow(clippy::unwrap_used)]

mod approvals;
mod authority;
mod background;
mod budgets;
mod cli;
mod code_mode;
mod config;
mod confinement;
mod console;
mod crashes;
mod delegation;
mod extensions;
mod faults;
mod harness;
mod hosts;
mod limits;
mod mcp;
mod mcp_serve;
mod models;
mod outputs;
mod providers;
mod resources;
mod resume;
mod role_edits;
mod roles;
mod rust_client;
mod shared_limits;
mod socket;
mod stopping;
mod terminal;
mod tools;
mod traces;
mod trust;
mod user_files;
mod worktrees;
