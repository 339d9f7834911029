//! What runs outside the supervisor: the fork server, the keepers, and the children.
//!
//! This crate knows no HTTP, key, config file or database, so none of its processes can hold one.
//! The supervisor may use [`common`], [`os`] and [`builtin_specs`].

mod agent;
pub mod common;
mod js;
pub mod os;
mod tools;

pub use tools::builtin_specs;
#[cfg(any(test, feature = "fuzz"))]
pub use tools::fuzz;
