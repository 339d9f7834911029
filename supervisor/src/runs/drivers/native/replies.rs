//! What a model's reply amounts to, and what the model is told when that is nothing of use.

use brood_protocol::api::{Entry, EntryKind, ErrorCode, Reply, StopReason};
use brood_protocol::{Content, ToolSpec};

use super::markup;
use crate::models::Finish;
use crate::runs::life::outcome::Outcome;

/// How often in a row a model is asked again for a flawed reply.
pub const MAX_REASKS: u32 = 4;

/// An answer that begins with this much of the one that was cut has started over.
const RESTART_BYTES: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub enum ReplyKind {
    Calls,
    Answer,
    Refusal,
    Flawed(Flaw),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It has no call, and no text but reasoning or commentary.
    Empty,
    CallAsText,
    /// The server could not read its call, and gave this reason.
    BadCall(String),
    /// The output limit cut its text. That is kept, for the model to go on from.
    CutText,
    /// The output limit cut it in a call, or before it said anything.
    Cut,
    WindowFull,
}

/// `wants_json` is whether the answer has a schema, and so may look like a call.
pub fn judge(reply: &Reply, finish: Finish, tools: &[ToolSpec], wants_json: bool) -> ReplyKind {
    let (has_calls, answer) = (reply.calls().next().is_some(), reply.answer());
    let is_call_as_text = || {
        let is_json = wants_json && serde_json::from_str::<serde::de::IgnoredAny>(&answer).is_ok();
        !tools.is_empty()
            && !is_json
            && (markup::has_call(&answer, tools)
                || (!wants_json && markup::ends_with_json_call(&answer, tools)))
    };
    let is_empty = markup::is_blank(&answer);
    ReplyKind::Flawed(match finish {
        Finish::Refusal => return ReplyKind::Refusal,
        Finish::WindowFull => Flaw::WindowFull,
        Finish::OutputLimit if has_calls || is_empty || is_call_as_text() => Flaw::Cut,
        Finish::OutputLimit => Flaw::CutText,
        Finish::Done if has_calls => return ReplyKind::Calls,
        Finish::Done if is_empty => Flaw::Empty,
        Finish::Done if is_call_as_text() => Flaw::CallAsText,
        Finish::Done => return ReplyKind::Answer,
    })
}

/// An answer whose start was cut by the output limit, with the text that the model added.
pub fn joined(start: &str, rest: &str) -> String {
    let opening = &start[..start.floor_char_boundary(RESTART_BYTES)];
    if rest.starts_with(opening) { rest.into() } else { format!("{start}{rest}") }
}

/// The start of the answer that a stored conversation has just asked the model to go on with.
pub fn begun(entries: &[Entry]) -> String {
    let go_on = [Content::Text(Flaw::CutText.advice())];
    let (mut parts, mut is_continued) = (Vec::new(), false);
    for entry in entries.iter().rev() {
        match &entry.kind {
            EntryKind::Model(_) | EntryKind::Compaction { .. } => {}
            EntryKind::Assistant(reply) if !reply.is_visible() => {}
            EntryKind::Assistant(reply) if is_continued => {
                parts.push(reply.answer());
                is_continued = false;
            }
            EntryKind::User { content } if *content == go_on => is_continued = true,
            EntryKind::Assistant(_) | EntryKind::User { .. } | EntryKind::ToolResult { .. } => {
                break;
            }
        }
    }
    parts.iter().rev().fold(String::new(), |start, rest| joined(&start, rest))
}

impl Flaw {
    /// What went wrong, for people.
    pub fn reason(&self) -> String {
        match self {
            Self::Empty => "its reply held no answer and no tool call".into(),
            Self::CallAsText => "it wrote a tool call as text".into(),
            Self::BadCall(why) => format!("its server could not read its tool call ({why})"),
            Self::CutText | Self::Cut => "it reached its output limit, and its reply is cut".into(),
            Self::WindowFull => "its reply filled the context window".into(),
        }
    }

    /// What the model is told.
    pub fn advice(&self) -> String {
        match self {
            Self::Empty => "Your last reply held no answer and no tool call. Go on with the task, \
                or if it is done, give your final answer."
                .into(),
            Self::CallAsText => "Your last reply was discarded, because it had a tool call written \
                as text. Nothing was run. Make a real tool call. To show such markup as an example, \
                put it in a code block and explain it."
                .into(),
            Self::BadCall(why) => format!(
                "Your last tool call could not be read, and nothing was run ({why}). Make it again, \
                 with arguments that are valid JSON and fit the tool's schema."
            ),
            Self::CutText => "The output limit cut your last reply. Go on from exactly where it \
                stopped, and repeat nothing. The two parts will be joined. If you call a tool \
                first they will not, so give your whole answer afterwards."
                .into(),
            Self::Cut => "The output limit cut your last reply, so it was discarded and none of its \
                calls was made. Do less at once: think briefly, and write a long file in several calls."
                .into(),
            Self::WindowFull => "Your last reply filled the context window, so it was discarded and \
                none of its calls was made. Try again, and keep it short."
                .into(),
        }
    }

    /// How a run ends whose `model` keeps giving such replies.
    pub fn outcome(&self, model: &str) -> Outcome {
        let (reason, code) = match self {
            Self::CutText | Self::Cut => (StopReason::MaxOutputTokens, ErrorCode::ProviderError),
            Self::WindowFull => (StopReason::Error, ErrorCode::ContextOverflow),
            Self::Empty | Self::CallAsText | Self::BadCall(_) => {
                (StopReason::Error, ErrorCode::ProviderError)
            }
        };
        let message =
            format!("{model} gave no usable reply in {} tries: {}", MAX_REASKS + 1, self.reason());
        Outcome { reason, error: Some(code.with(message)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_starts_over_replaces_its_start() {
        assert_eq!(joined("", "All."), "All.");
        assert_eq!(joined("The first ha", "lf."), "The first half.");
        assert_eq!(joined("The first ha", "The first half."), "The first half.");
    }
}
