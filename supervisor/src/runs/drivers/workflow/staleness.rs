//! Finds the agents whose answers are about files that have changed since their workflow ended.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use brood_protocol::Content;
use brood_protocol::api::{Entry, EntryKind, RunId};
use rusqlite::Connection;
use serde_json::Value;

use crate::base::os::changed_at;
use crate::store::{self, Sql};

/// Of one prompt or command, only this many words are tried as paths.
const MAX_WORDS: usize = 500;

pub struct Staleness {
    /// When the workflow ended. `None` if its files are not the user's.
    since: Option<SystemTime>,
    has_changed: HashMap<PathBuf, bool>,
}

impl Staleness {
    pub fn of(db: &Connection, workflow: &RunId) -> Sql<Self> {
        let ended = store::runs::get(db, workflow)?.filter(|it| it.worktree.is_none());
        let since = ended.and_then(|it| it.ended_at).map(Duration::from_millis);
        Ok(Self { since: since.map(|it| SystemTime::UNIX_EPOCH + it), has_changed: HashMap::new() })
    }

    /// Whether a prompt or a call of the agent names such a file.
    pub fn affects(&mut self, db: &Connection, agent: &RunId) -> Sql<bool> {
        let Some(since) = self.since else { return Ok(false) };
        // To apply a worktree changes the user's files, and is no reason to do its work again.
        let Some(run) = store::runs::get(db, agent)?.filter(|it| it.worktree.is_none()) else {
            return Ok(false);
        };
        let mut paths = store::entries::all(db, agent)?.into_iter().flat_map(possible_paths);
        Ok(paths.any(|path| {
            *self.has_changed.entry(run.cwd.join(path)).or_insert_with_key(|path| {
                path.metadata().is_ok_and(|it| it.is_file() && changed_at(&it) > since)
            })
        }))
    }
}

fn possible_paths(entry: Entry) -> Vec<String> {
    let mut paths = Vec::new();
    match entry.kind {
        EntryKind::User { content } => {
            paths.extend(content.iter().filter_map(Content::as_text).flat_map(words));
        }
        EntryKind::Assistant(reply) => {
            for call in reply.calls() {
                let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
                paths.extend(arguments["path"].as_str().map(String::from));
                paths.extend(arguments["command"].as_str().into_iter().flat_map(words));
            }
        }
        EntryKind::Model(_) | EntryKind::Compaction { .. } | EntryKind::ToolResult { .. } => {}
    }
    paths
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|it: char| it.is_whitespace() || "\"'`,:;=|&<>()".contains(it));
    words.take(MAX_WORDS).map(|word| word.trim_end_matches(['.', '?', '!']).into())
}
