//! The byte stream between a run's actor and its child.
//!
//! ```text
//! supervisor                         child
//!   Snapshot ───────────────────────▶
//!            ◀─────────────────────── Ready
//!            ◀─────────────────────── NextTurn        ┐
//!   Turn ───────────────────────────▶                 │
//!            ◀─────────────────────── Call   ┐ each   │ until a turn
//!   Verdict ────────────────────────▶        │ call   │ has no calls
//!            ◀─────────────────────── Output ┘        ┘
//!            ◀─────────────────────── Finished
//! ```
//!
//! The supervisor owns the transcript, so history never crosses the link and a child can neither
//! forge it nor name a model. No descriptor crosses it either.

mod codec;

pub use codec::{Codec, FrameError, MAX_FRAME_BYTES, read_frame, write_frame};
use serde::{Deserialize, Serialize};

use crate::snapshot::Snapshot;
use crate::{ToolCall, ToolOutput, ToolSpec};

/// Names one call on the link. A turn's calls take their position in it, from zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallNumber(pub u32);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToChild {
    Snapshot(Box<Snapshot>),
    /// The calls that the model made. None means that the work is over.
    Turn(Vec<ToolCall>),
    Verdict(CallNumber, Verdict),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FromChild {
    /// The child is confined, and carries out these tools itself.
    Ready(Vec<ToolSpec>),
    /// The child cannot go on, for this reason.
    Failed(String),
    NextTurn,
    /// Asks leave to make a call. Every call is asked for, whoever carries it out.
    Call {
        number: CallNumber,
        tool: String,
        arguments: String,
    },
    /// What the model is to see for a call.
    Output(CallNumber, ToolOutput),
    Finished,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    /// The call is allowed and on record, and is the child's to carry out.
    Proceed,
    /// The supervisor refused the call or carried it out itself.
    Settled(ToolOutput),
}
