//! What `docs/confinement.md` promises, on each kind of machine.

mod builds;
mod caches;
mod deny_rules;
mod doctor;
mod git;
mod hosts;
mod limits;
pub mod machine;
mod network;
mod processes;
mod secrets;
mod servers;
mod web_fetch;
mod work;
mod writes;
