//! What runs outside the supervisor: the fork server, the keepers, and the children.
//!
//! This crate knows no HTTP, key, config file or database, so none of its processes can hold one.

mod agent;
mod calls;
mod js;
mod link;
pub mod linux;
mod patterns;
mod protected;
mod reach;
mod tools;

pub use patterns::PathPatterns;
pub use reach::Reach;
#[cfg(any(test, fuzzing))]
pub use tools::fuzz;
pub use tools::{Failure, image, image_type, parse_arguments};
