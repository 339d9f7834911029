//! The byte stream between a run's actor and its child.
//!
//! ```text
//! supervisor                         child
//!   Hello ──────────────────────────▶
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
//! With no extension, the model is asked while the child starts, and its answer ends the run at once.
//! Nothing can amend a call then, so a turn's first calls need no `Call`, and each costs one round trip.
//!
//! Extensions and scripts make calls of their own, in the same three frames. These nested calls,
//! and questions and searches, come before `Ready`, or within a call of the model.
//!
//! A workflow's process gets a `Script` frame in place of the snapshot. It answers that, and each
//! later one, with any number of `Posted` and then `Idle`.
//!
//! The supervisor owns the transcript, so history never crosses the link and a child can neither
//! forge it nor name a model. No descriptor crosses it either.

mod codec;

pub use codec::{Codec, FrameError, MAX_FRAME_BYTES, read_frame, write_frame};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::refusal::Refusal;
use crate::snapshot::{Skill, Snapshot};
use crate::{ToolCall, ToolOutput, ToolSpec};

/// Raise this with any change to the frames, to the snapshot or to a keeper's orders.
pub const VERSION: u32 = 3;

/// The tool that runs a script.
pub const CODE: &str = "code";

/// The tool whose calls the supervisor fetches, and the child parses.
pub const WEB_FETCH: &str = "web_fetch";

/// The most of a body that it takes.
pub const MAX_WEB_PAGE_BYTES: usize = 5 << 20;

/// How many calls, questions and searches a run's start, or one call of its model, may set off.
pub const MAX_NESTED_CALLS: usize = 10_000;

/// How long a workflow's script may compute between two answers.
pub const SCRIPT_COMPUTING_TIME: Duration = Duration::from_secs(10);

/// Names one call on the link. A turn's calls take their position in it, from zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallNumber(pub u32);

impl CallNumber {
    /// What JavaScript asks for is numbered from here.
    pub const FIRST_NESTED: Self = Self(1 << 31);

    pub fn is_nested(self) -> bool {
        self.0 >= Self::FIRST_NESTED.0
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToChild {
    /// It must stay the first variant, so that every version can read it.
    Hello {
        version: u32,
    },
    Snapshot(Box<Snapshot>),
    Turn {
        /// The calls that the model made. None means that the work is over.
        calls: Vec<ToolCall>,
        /// How many of the first get their verdicts without being asked for.
        unasked: u32,
    },
    Verdict(CallNumber, Verdict),
    /// JSON for a workflow's script: first the script itself, and then one answer at a time.
    Script(String),
}

/// A run is taken to have no more than this many, since each output is searched for each.
pub const MAX_FILE_SECRETS: usize = 2000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSecret {
    /// The value is masked only where it follows this, which is empty for most.
    pub name: String,
    pub value: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FromChild {
    /// The answer to a `Hello` of another version. It must stay the first variant too.
    OtherVersion {
        version: u32,
    },
    /// The child is confined, and its extensions have started.
    Ready,
    /// The child cannot go on, for this reason.
    Failed(String),
    NextTurn,
    /// Asks whether a call may be made. Every call gets a verdict, whoever carries it out.
    Call(Call),
    /// The sandbox refused a call something that a setting would allow.
    Refused(Refusal),
    /// Secrets in the run's files, for the supervisor to mask in every output from now on.
    Secrets(Vec<FileSecret>),
    /// What the caller is to see for a call.
    Output(CallNumber, ToolOutput),
    Finished,
    /// An extension offers a tool, at this `place` in its file.
    Register {
        extension: String,
        place: String,
        spec: ToolSpec,
    },
    /// An extension adds a skill to the prompt. That grants no path.
    Skill(Skill),
    Notice(String),
    /// Settled with a JSON list of the tools that fit.
    Search {
        number: CallNumber,
        query: String,
    },
    /// Settled with a person's answer, or with an error if they give none.
    Question {
        number: CallNumber,
        within: Option<CallNumber>,
        extension: String,
        text: String,
        choices: Vec<String>,
    },
    /// JSON from a workflow's script.
    Posted(String),
    /// That script can do no more until it gets an answer.
    Idle,
    /// All that the command of an open call has printed so far, cut as its output will be.
    Printed(CallNumber, String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub number: CallNumber,
    /// The open call that a nested one belongs to. There is none before `Ready`.
    pub within: Option<CallNumber>,
    pub tool: String,
    pub arguments: String,
    pub hooked: Hooked,
}

/// What extensions made of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hooked {
    Unchanged,
    Amended,
    /// With the words for its caller.
    Blocked(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    /// The call is allowed and on record, and is the child's to carry out.
    Proceed,
    /// The same, for the tool of this extension, which holds the name.
    ProceedIn(String),
    /// The supervisor refused the call or carried it out itself.
    Settled(ToolOutput),
    /// A call of `web_fetch` got this, which is the child's to show.
    Fetched(Box<WebPage>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WebPage {
    /// After any redirects.
    pub url: String,
    pub status: u16,
    /// In lower case.
    pub content_type: String,
    pub body: Vec<u8>,
    /// The body is only the start of a longer one.
    pub is_cut: bool,
}
