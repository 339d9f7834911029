//! Runs: each is one subagent, with an actor here and a process of its own.
//!
//! - [`plan`] works out everything about a new or resumed run before anything is started.
//! - [`life`] has its actor, which takes it through its lifecycle and keeps its process.
//! - [`drivers`] has what talks to that process, and [`tools`] rules on the calls that it makes.
//! - [`record`] is what is known and stored of it.

mod drivers;
mod handle;
mod life;
mod output_schema;
mod plan;
pub mod pod;
mod record;
mod services;
pub mod session;
mod tools;
pub mod worktree;

#[cfg(any(test, feature = "fuzz"))]
pub use self::drivers::acp_updates;
pub use self::handle::RunHandle;
pub use self::life::admission::{Admission, AdmissionActor};
pub use self::plan::{Parent, delegate, resume, start_workflow};
pub use self::record::inbox::undelivered;
pub use self::record::lookup::find;
pub use self::record::set_model::set_model;
pub use self::services::Services;
pub use self::tools::{delegation, workflow};
