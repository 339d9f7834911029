//! Kubernetes: a Pod's life, and the link to it. It knows nothing of runs or of git.
//!
//! ```text
//! supervisor ── exec ──▶ brood __pod-link      carries the link, and has a launcher of its own
//!                        brood __pod           PID 1, which exits when that one does
//! ```

mod api;
pub mod channel;
pub mod clearing;
mod client;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod init;
mod leftovers;
pub mod link;
mod manifest;
mod pod;
mod status;
pub mod tunnels;

use std::fmt::Display;

use brood_protocol::api::{Error, ErrorCode};

pub use self::api::Clusters;
pub use self::leftovers::sweep;
pub use self::manifest::Needs;
pub use self::pod::{Kind, Pod, Progress};

pub fn failure(cause: impl Display) -> Error {
    ErrorCode::ClusterFailed.with(cause)
}
