//! What an agent is told when its own session was lost with a Pod.

use brood_protocol::Content;
use brood_protocol::api::{Entry, EntryKind, Error, NoticeCode};

use crate::runs::RunHandle;
use crate::runs::drivers::native::compaction::{render, shortened};
use crate::store;

const MAX_ENTRY_BYTES: usize = 4 << 10;
const MAX_BYTES: usize = 100 << 10;

const PREFACE: &str = "\n\nYou had begun this work, but your machine and your memory of it were \
    lost. A record follows. The workspace has what your finished calls changed, except in files \
    that git ignores. Go on from there, and repeat nothing that is done.\n";

/// `None` if it has done nothing yet.
pub async fn of_lost_session(run: &RunHandle) -> Result<Option<Content>, Error> {
    run.recorder.commit().await?;
    let id = run.id.clone();
    let entries = run.services().store.read(move |db| store::entries::all(db, &id)).await?;
    let is_reply = |entry: &Entry| matches!(entry.kind, EntryKind::Assistant(_));
    let Some(first) = entries.iter().position(is_reply) else { return Ok(None) };
    let mut record = String::new();
    for entry in &entries[first..] {
        let mut text = String::new();
        render(&entry.kind, &mut text);
        record += &shortened(&text, MAX_ENTRY_BYTES);
    }
    let notice = "its agent's own session was lost with its Pod, so a new one begins with an \
        excerpt of the transcript";
    run.notice(NoticeCode::Restart, notice.into());
    Ok(Some(Content::Text(PREFACE.to_owned() + &shortened(&record, MAX_BYTES))))
}
