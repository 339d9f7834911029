//! Works out everything about a run, and only then has its parent's actor start it.

mod attachments;
mod initial_transcript;
mod new;
mod parent;
mod resume;
mod runner;
mod workflow;

use std::sync::Arc;

use brood_protocol::api::{Entry, EntryKind, NoticeCode};

pub use self::initial_transcript::InitialTranscript;
pub use self::new::{delegate, delegate_to};
pub use self::parent::Parent;
pub use self::resume::resume;
pub use self::workflow::{read_script, start_workflow};
use super::RunHandle;
use super::record::lease::Lease;
use crate::approvals::ApprovalRequest;

/// A run that has everything but an actor.
pub struct Plan {
    pub run: Arc<RunHandle>,
    /// What a person must allow first.
    pub request: Option<ApprovalRequest>,
    /// For a resumed run: the hold on it, and its conversation so far.
    pub past: Option<(Lease, Vec<Entry>)>,
    pub additions: Vec<EntryKind>,
    pub notices: Vec<(NoticeCode, String)>,
}
