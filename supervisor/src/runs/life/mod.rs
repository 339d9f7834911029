//! A run's life, from its approval to its stored result.
//!
//! Its [`actor`] feeds a plain [`lifecycle`] and carries out the effects. A [`worker`] task keeps
//! each of its processes.

pub mod actor;
pub mod admission;
pub mod approval;
pub mod budget;
pub mod children;
pub mod deadline;
mod finish;
pub mod lifecycle;
pub mod outcome;
pub mod recovery;
pub mod slot;
pub mod total_memory;
mod unreported;
pub mod waits;
mod worker;
