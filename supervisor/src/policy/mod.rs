//! Everything that decides what a run may do, as plain functions of plain values.
//!
//! A role's resources are its own. Restrictions are [inherited](Inherited), and only tighten.

pub mod command_line;
pub mod confinement;
pub mod denied_reads;
pub mod extension_tools;
pub mod hosts;
mod inherited;
pub mod instructions;
pub mod mcp_access;
pub mod rules;
pub mod runners;
pub mod snapshot;
mod spec;
#[cfg(test)]
mod tests;

pub use self::inherited::{Inherited, SessionOptions};
pub use self::spec::{NewRun, RunSpec, WorkflowSpec};
