//! What a run's model is sent, kept within its context window.

use std::collections::HashMap;
use std::sync::Arc;

use brood_protocol::api::{Entry, EntryKind, EventKind};
use brood_protocol::{Content, ToolSpec};

use super::compaction::{self, Split};
use super::summaries;
use crate::models::TurnRequest;
use crate::models::window::{BYTES_PER_TOKEN, tokens_in};
use crate::policy::instructions::{Arrivals, Reader};
use crate::runs::RunHandle;
use crate::runs::life::outcome::Outcome;
use crate::runs::record::history;
use crate::runs::record::inbox::Mail;

/// The share of a window that a prompt may take. The rest is for the reply.
const PROMPT_PERCENT: u64 = 80;

/// A prompt below this fits any usual window, so the server need not be asked for its own.
const SMALL_PROMPT_TOKENS: u64 = 3000;

/// The messages that a compaction keeps word for word take at most this share of the window.
const MESSAGES_SHARE: usize = 8;

pub struct Context {
    run: Arc<RunHandle>,
    /// The transcript's active branch, as compactions and cuts have left it.
    pub entries: Vec<Entry>,
    /// In place of the snapshot's, when extensions have added skills.
    pub system_prompt: Option<String>,
    arrivals: Arrivals,
}

impl Context {
    pub fn new(run: Arc<RunHandle>, entries: Vec<Entry>) -> Self {
        Self { run, entries, system_prompt: None, arrivals: Arrivals::default() }
    }

    /// Adds an entry, here and to the transcript.
    pub fn append(&mut self, kind: EntryKind) {
        self.entries.push(self.run.recorder.append(kind));
    }

    pub fn say(&mut self, text: &str) {
        self.entries.push(self.run.recorder.append_advice(text));
    }

    pub fn deliver(&mut self, Mail { text, child }: Mail) {
        let message = EntryKind::User { content: vec![Content::Text(text)] };
        self.entries.push(self.run.recorder.append_report(message, child));
    }

    /// Takes note of the last turn's results, before any is cut.
    pub fn note_results(&self) {
        let confinement = &self.run.spec.snapshot.confinement;
        for (call, _) in history::last_results(&self.entries).filter(|(_, it)| !it.is_error) {
            self.run.cut_reads.note_success(call, confinement);
        }
    }

    /// Gives the model the instructions for the paths that its last calls touched, unless it has them.
    pub fn add_instructions(&mut self) {
        let run = &self.run;
        let (named, snapshot) = (std::mem::take(&mut *run.named_paths.lock()), &run.spec.snapshot);
        // Only a prompt that brood has added to has a shared part.
        if named.is_empty() || run.spec.shared_prompt_bytes.is_none() {
            return;
        }
        let reader = Reader::new(&snapshot.confinement, &run.services().places, &run.view_at_start);
        let due =
            self.arrivals.touch(&named, &snapshot.confinement, reader, &run.session.project().root);
        let told = self.entries.iter().filter(|it| it.from_brood).filter_map(|it| match &it.kind {
            EntryKind::User { content } => content.first()?.as_text(),
            _ => None,
        });
        let sent: Vec<_> = told.chain([snapshot.system_prompt.as_str()]).collect();
        let mut text = String::new();
        for file in due {
            file.write(&mut text, &sent);
        }
        if !text.is_empty() {
            self.say(&format!(
                "These instructions apply to files that you have just touched.{text}"
            ));
        }
    }

    pub fn request<'a>(&'a self, tools: &'a [ToolSpec]) -> TurnRequest<'a> {
        let spec = &self.run.spec;
        TurnRequest {
            system: self.system_prompt.as_ref().unwrap_or(&spec.snapshot.system_prompt),
            tools,
            shared_system_bytes: spec.shared_prompt_bytes,
            entries: &self.entries,
            metadata: spec.metadata.as_ref(),
            may_call_tools: true,
        }
    }

    /// Makes the next request fit the window, if that is known. Says whether it changed anything.
    pub async fn fit(&mut self, tools: &[ToolSpec]) -> Result<bool, Outcome> {
        // Before the first reply there is nothing to shorten, so a first request never waits here.
        if Split::of(&self.entries).last_turn.is_empty() {
            return Ok(false);
        }
        let (model, tokens) = (self.run.model(), self.request(tools).tokens());
        let window = if tokens < SMALL_PROMPT_TOKENS {
            model.window()
        } else {
            model.look_up_window().await
        };
        let room = window.map_or(u64::MAX, |window| u64::from(window) * PROMPT_PERCENT / 100);
        if tokens <= room {
            return Ok(false);
        }
        // A summary costs a request and loses detail, so a short past is not worth one.
        let split = Split::of(&self.entries);
        let is_long = tokens_in(split.past_bytes()) > room / 8
            || split.past_bytes() > split.last_turn_bytes();
        let is_compacted = is_long && self.compact().await?;
        let excess = self.request(tools).tokens().saturating_sub(room) as usize;
        let excess = excess.saturating_mul(BYTES_PER_TOKEN);
        Ok((excess > 0 && self.cut(excess)) || is_compacted)
    }

    /// Shortens a conversation that the server has found too long. Says whether it could.
    pub async fn shrink(&mut self, tools: &[ToolSpec]) -> Result<bool, Outcome> {
        if self.fit(tools).await? {
            return Ok(true);
        }
        let split = Split::of(&self.entries);
        let (past, last_turn) = (split.past_bytes(), split.last_turn_bytes());
        let is_cut = past < last_turn / 4 && self.cut(last_turn / 2);
        Ok(is_cut || self.compact().await?)
    }

    /// Takes about `excess` bytes out of the last turn. Says whether it could take any.
    fn cut(&mut self, excess: usize) -> bool {
        let whole = Split::of(&self.entries).last_turn.to_vec();
        let is_cut = compaction::cut_last_turn(&mut self.entries, excess);
        // Only the first reply of the last turn has calls. Any later ones were discarded.
        let calls = whole.first().and_then(|entry| match &entry.kind {
            EntryKind::Assistant(reply) => Some(reply.calls()),
            _ => None,
        });
        let calls: HashMap<_, _> =
            calls.into_iter().flatten().map(|call| (&call.id, call)).collect();
        for (before, after) in whole.iter().zip(Split::of(&self.entries).last_turn) {
            if let EntryKind::ToolResult { call_id, .. } = &before.kind
                && let Some(call) = calls.get(call_id).filter(|_| before != after)
            {
                self.run.cut_reads.note_cut(call, &self.run.spec.snapshot.confinement);
            }
        }
        is_cut
    }

    /// Replaces the past with a summary. Says whether there was any past.
    async fn compact(&mut self) -> Result<bool, Outcome> {
        let split = Split::of(&self.entries);
        if split.past_bytes() == 0 {
            return Ok(false);
        }
        // Boxed, since few runs get here and every run has this future.
        let mut notes = Box::pin(summaries::summarise(&self.run, &split.past_as_text())).await?;
        for child in self.run.inbox.outstanding() {
            let task = child.record.read(|run| run.description.clone());
            notes +=
                &format!("\n\nThe result of your subagent {} ({task}) is still to come.", child.id);
        }
        for call in split.forgotten_calls() {
            self.run.cut_reads.note_cut(call, &self.run.spec.snapshot.confinement);
        }
        let window = self.run.model().window().map(|it| it as usize * BYTES_PER_TOKEN);
        let room = window.unwrap_or(split.past_bytes()) / MESSAGES_SHARE;
        self.append(split.compaction(&notes, room));
        compaction::drop_compacted(&mut self.entries);
        // The instructions that came late are gone, and come again when they are next needed.
        self.arrivals = Arrivals::default();
        self.run.recorder.event(EventKind::Compacted {});
        Ok(true)
    }
}
