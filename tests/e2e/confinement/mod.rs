//! What `docs/confinement.md` promises, on each kind of machine.

mod builds;
mod caches;
mod doctor;
mod git;
mod limits;
pub mod machine;
mod network;
mod processes;
mod secrets;
mod servers;
mod work;
mod writes;
