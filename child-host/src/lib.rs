//! What runs outside the supervisor: the fork server, the keepers, and the children.
//!
//! This crate knows no HTTP, key, config file or database, so none of its processes can hold one.

mod agent;
mod calls;
pub mod git;
mod js;
mod link;
pub mod linux;
mod patterns;
mod protected;
mod reach;
mod settings;
mod tools;

pub use patterns::PathPatterns;
pub use protected::changed_since as protected_changes_since;
pub use reach::Reach;
pub use settings::read_settings;
#[cfg(any(test, fuzzing))]
pub use tools::fuzz;
pub use tools::{Failure, MAX_MESSAGE_IMAGE_BYTES, image, image_type, parse_arguments};
