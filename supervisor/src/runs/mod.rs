//! Runs: each is one subagent, with an actor here and a process of its own.
//!
//! [`delegate`] and [`resume`] work out everything about a run before anything is started, and hand
//! it to its parent's actor. Its own actor then drives a [`lifecycle::Lifecycle`], and a worker task
//! keeps its process and holds its conversation.

mod actor;
mod asking;
mod attachments;
mod budget;
mod calls;
mod charter;
mod children;
mod compaction;
pub mod confinement;
mod context;
mod conversation;
mod cut_reads;
mod deadline;
mod extensions;
mod finish;
mod handle;
mod history;
mod inbox;
mod instructions;
mod lease;
mod lifecycle;
mod lookup;
mod markup;
mod nested;
mod opening;
mod outcome;
mod output;
mod parent;
mod plan;
mod recorder;
mod recovery;
mod repeats;
mod replies;
mod resume;
mod seat;
mod set_model;
mod snapshot;
mod summaries;
mod tools;
mod turns;
mod waits;
mod worker;
mod worktree;

pub use charter::Charter;
pub use children::{Adoption, Children};
pub use handle::RunHandle;
pub use inbox::undelivered;
pub use lookup::find;
pub use parent::Parent;
pub use plan::delegate;
pub use recovery::recover;
pub use resume::resume;
pub use set_model::set_model;
pub use snapshot::any_matches;
pub use tools::{AGENT, Consent, delegation};
