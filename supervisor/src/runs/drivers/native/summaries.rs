//! Has a run's model summarise its conversation.
//!
//! The text is folded into notes a piece at a time, so that a conversation of any length can be
//! summarised by a model of any size.

use std::sync::Arc;

use brood_protocol::Content;
use brood_protocol::api::{Entry, EntryKind, NoticeCode, Reply};

use super::{compaction, markup, model_request};
use crate::models::window::BYTES_PER_TOKEN;
use crate::models::{FailureKind, Finish, TurnRequest};
use crate::runs::RunHandle;
use crate::runs::life::outcome::Outcome;

const SYSTEM_PROMPT: &str = "You write the notes from which an agent will go on with its task, \
    once the conversation so far is taken from it. Merge the earlier notes and the next part of the \
    conversation into one set of notes. Keep every instruction, finding, decision, file path, command and \
    run_id that still matters, what has been changed, and what is left to do. Reply with the notes alone.";

/// A model that refuses a piece this small as too long cannot summarise.
const MIN_PIECE_BYTES: usize = 512;
const TRIES: u32 = 2;

enum Merged {
    Notes(String),
    TooLong,
    Unusable,
}

pub async fn summarise(run: &Arc<RunHandle>, past: &str) -> Result<String, Outcome> {
    let half_window = run.model().window().map(|it| it as usize * BYTES_PER_TOKEN / 2);
    let mut piece_bytes = half_window.unwrap_or(past.len() / 2 + 1).max(MIN_PIECE_BYTES);
    let (mut notes, mut rest, mut tries) = (String::new(), past, 0);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(piece_bytes));
        tries += 1;
        let merged = match merge(run, &notes, piece).await? {
            Merged::Notes(merged) => merged,
            Merged::TooLong if piece.len() / 2 >= MIN_PIECE_BYTES => {
                (piece_bytes, tries) = (piece.len() / 2, 0);
                continue;
            }
            Merged::Unusable if tries < TRIES => continue,
            Merged::TooLong | Merged::Unusable => {
                let text = "its model gave no summary of a part of the conversation, so it goes on \
                    with an excerpt of that part";
                run.notice(NoticeCode::NoSummary, text.into());
                format!("{notes}\n\nAn excerpt:\n{}", compaction::shortened(piece, piece_bytes / 4))
            }
        };
        // Notes must leave room for the next piece, and for the work that follows.
        let most = half_window.map_or(usize::MAX, |bytes| bytes / 2);
        (notes, rest, tries) = (compaction::shortened(&merged, most), after, 0);
    }
    Ok(notes)
}

async fn merge(run: &Arc<RunHandle>, notes: &str, piece: &str) -> Result<Merged, Outcome> {
    run.budget.check()?;
    let text =
        format!("# Earlier notes\n\n{notes}\n\n# The next part of the conversation\n{piece}");
    let kind = EntryKind::User { content: vec![Content::Text(text)] };
    let request = TurnRequest {
        system: SYSTEM_PROMPT,
        shared_system_bytes: None,
        tools: &[],
        entries: &[Entry {
            id: 0,
            parent_id: None,
            at: 0,
            child_run_id: None,
            from_brood: false,
            overwrite: None,
            kind,
        }],
        metadata: run.spec.metadata.as_ref(),
        may_call_tools: false,
    };
    let mut reply = Reply::default();
    let finish = model_request::ask(run, &request, &mut reply, false).await.finish;
    if reply.usage.requests > 0 {
        run.charge(reply.model.clone(), reply.usage);
    }
    let merged = reply.answer();
    let are_notes = !markup::is_blank(&merged)
        && reply.calls().next().is_none()
        && !markup::has_call(&merged, &[]);
    Ok(match finish {
        // Notes that were cut short still let the run go on.
        Ok(Finish::Done | Finish::OutputLimit) if are_notes => Merged::Notes(merged),
        Ok(Finish::Done | Finish::OutputLimit | Finish::Refusal) => Merged::Unusable,
        Ok(Finish::WindowFull) => Merged::TooLong,
        Err(failed) => match failed.kind {
            FailureKind::Overflow { .. } => Merged::TooLong,
            FailureKind::BadCall | FailureKind::Fatal => Merged::Unusable,
            // The next turn would fail too, and a resume is better served by the whole conversation.
            FailureKind::Unreachable
            | FailureKind::Unavailable
            | FailureKind::Interrupted
            | FailureKind::Unauthenticated
            | FailureKind::NotFound => return Err(failed.error.into()),
        },
    })
}
