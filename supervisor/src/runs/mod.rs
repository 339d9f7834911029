//! Runs: each is one subagent, with an actor here and a process of its own.
//!
//! [`delegate`] works out everything about a run without side effects, and hands it to its parent's
//! actor. Its own actor then drives a [`lifecycle::Lifecycle`], and a worker task keeps its process
//! and holds its conversation.

mod actor;
mod agent_tool;
mod attachments;
mod budget;
mod calls;
mod charter;
mod children;
pub mod confinement;
mod conversation;
mod guard;
mod handle;
mod instructions;
mod lifecycle;
mod outcome;
mod plan;
mod recorder;
mod role_search;
mod seat;
mod snapshot;
mod turns;
mod waits;
mod worker;

pub use charter::Charter;
pub use children::{Adoption, Children};
pub use handle::RunHandle;
pub use plan::delegate;
