//! What `docs/confinement.md` promises, on each kind of machine.

mod doctor;
mod limits;
pub mod machine;
mod network;
mod processes;
mod secrets;
mod work;
mod writes;
