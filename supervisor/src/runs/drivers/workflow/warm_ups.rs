//! Lets one agent put a prompt in its provider's cache before its siblings send the same. Requests
//! that are sent together would each pay for all of it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::Content;
use brood_protocol::api::{EntryKind, WaitReason};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::models::TurnRequest;
use crate::runs::RunHandle;

/// Providers cache nothing shorter than about a thousand tokens.
const MIN_CACHED_BYTES: usize = 4096;

const PATIENCE: Duration = Duration::from_secs(5);

/// For each start of a prompt: until when its first request is waited for, and whether it has begun
/// to be answered.
#[derive(Default)]
pub struct WarmUps(Mutex<HashMap<u64, (Instant, CancellationToken)>>);

impl WarmUps {
    /// Waits for a sibling's request with the same start. If there is none, it gives a guard, which
    /// is to be dropped as soon as the reply begins.
    pub async fn join(&self, run: &Arc<RunHandle>, request: &TurnRequest<'_>) -> Option<DropGuard> {
        let start = shared_start(&run.model().choice.model, request)?;
        let (deadline, is_answered) = match self.0.lock().entry(start) {
            Entry::Occupied(first) => first.get().clone(),
            Entry::Vacant(none) => {
                let (_, token) = none.insert((Instant::now() + PATIENCE, CancellationToken::new()));
                return Some(token.clone().drop_guard());
            }
        };
        let _wait = run.wait(WaitReason::Provider);
        timeout_at(deadline, is_answered.cancelled()).await.ok();
        None
    }
}

/// A hash of the tools and the system prompt, and of as much of the task as makes that cacheable.
/// Only a first request has one.
fn shared_start(model: &str, request: &TurnRequest<'_>) -> Option<u64> {
    let EntryKind::User { content } = &request.entries.last()?.kind else { return None };
    let task = content.first().and_then(Content::as_text)?;
    if request.entries.iter().any(|entry| matches!(entry.kind, EntryKind::Assistant(_))) {
        return None;
    }
    let system = &request.system[..request.shared_system_bytes.unwrap_or(request.system.len())];
    let tools = request.tools.iter().flat_map(|it| [&*it.name, &it.description, &it.schema]);
    let (mut hasher, mut bytes) = (DefaultHasher::new(), 0);
    for part in tools.chain([system]) {
        part.hash(&mut hasher);
        bytes += part.len();
    }
    (model, task.as_bytes().get(..MIN_CACHED_BYTES.saturating_sub(bytes))?).hash(&mut hasher);
    Some(hasher.finish())
}
