//! A run's turns of its model, within its limits.

use std::mem;
use std::sync::Arc;

use brood_protocol::api::{
    Block, BlockKind, Entry, EntryKind, ErrorCode, EventKind, Reply, StopReason,
};
use brood_protocol::{Content, ToolCall, ToolSpec};

use super::compaction::{self, Split};
use super::outcome::Outcome;
use super::seat::Seat;
use super::waits::Wait;
use super::{RunHandle, history, output};
use crate::models::{Finish, Progress, Request};

const LAST_TURN: &str = "You have reached your turn limit, and can call no more tools. Report now: \
    what you did, what you found, and what is left to do.";

/// A model that refuses a piece this small as too long cannot be helped by compaction.
const MIN_PIECE_BYTES: usize = 512;

pub struct Turns {
    run: Arc<RunHandle>,
    seat: Arc<Seat>,
    /// What the model is sent of the transcript's active branch.
    entries: Vec<Entry>,
    /// In place of the snapshot's, when extensions have added skills.
    system_prompt: Option<String>,
    /// What has arrived of the reply in flight.
    draft: Reply,
    taken: u32,
    repairs: u32,
    is_answered: bool,
}

impl Turns {
    pub fn new(run: Arc<RunHandle>, seat: Arc<Seat>, entries: Vec<Entry>) -> Self {
        Self {
            run,
            seat,
            entries,
            system_prompt: None,
            draft: Reply::default(),
            taken: 0,
            repairs: 0,
            is_answered: false,
        }
    }

    /// Whether the model has given its final answer.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub fn set_system_prompt(&mut self, prompt: Option<String>) {
        self.system_prompt = prompt;
    }

    pub fn extend(&mut self, stored: Vec<Entry>) {
        self.entries.extend(stored);
    }

    /// The next calls to make. There are none once the model has given its final answer.
    pub async fn next_calls(&mut self, tools: &[ToolSpec]) -> Result<Vec<ToolCall>, Outcome> {
        // Only calls whose approval was withdrawn are left open, and they are asked for again.
        let mut calls = history::open_calls(&self.entries);
        while calls.is_empty() && !self.is_answered {
            self.seat.occupy().await;
            // A steer that no request will carry stays undelivered.
            self.run.budget.check()?;
            self.run.collect_mail().iter().for_each(|message| self.say(message));
            self.get_reply(tools).await?;
            calls = self.draft.calls().cloned().collect();
            let answer = calls.is_empty().then(|| self.draft.text());
            self.store_draft();
            if let Some(answer) = answer {
                self.accept_if_final(&answer).await?;
            }
        }
        Ok(calls)
    }

    /// Stores what a reply that will not be acted on had said. Its calls may be incomplete.
    pub fn store_partial(&mut self) {
        let text = self.draft.text();
        if self.draft.usage.requests > 0 || !text.is_empty() {
            let said =
                (!text.is_empty()).then_some(Block { kind: BlockKind::Text { text }, echo: None });
            self.draft.blocks = said.into_iter().collect();
            self.store_draft();
        }
    }

    /// Gets one whole reply into the draft.
    async fn get_reply(&mut self, tools: &[ToolSpec]) -> Result<(), Outcome> {
        let configured = self.run.view.config.limits.max_turns;
        let max_turns = self.run.charter.max_turns.map_or(configured, |own| own.min(configured));
        if self.taken < max_turns {
            self.taken += 1;
            return self.ask_to_fit(tools, true).await;
        }
        self.say(LAST_TURN);
        // The limit is why it ends, however this report goes.
        self.ask_to_fit(tools, false).await.ok();
        Err(Outcome::limit(StopReason::MaxTurns, "max_turns", max_turns))
    }

    /// An answer is final only if no child or steer is outstanding, and it has the shape asked for.
    async fn accept_if_final(&mut self, answer: &str) -> Result<(), Outcome> {
        if self.run.expects_mail() {
            self.seat.vacate();
            let _wait = self.run.waits.begin("its background children");
            self.run.wait_for_mail().await;
            return Ok(());
        }
        let parsed =
            self.run.charter.output_schema.as_ref().map(|schema| output::parse(schema, answer));
        match parsed.transpose() {
            Ok(output) => {
                self.run.inbox.close();
                let mut record = self.run.record.lock();
                record.text = answer.into();
                record.output = output;
                self.is_answered = true;
            }
            Err(problem) if self.repairs < output::MAX_REPAIRS => {
                self.repairs += 1;
                self.say(&format!(
                    "That does not fit the schema: {problem}. Reply with the corrected JSON alone."
                ));
            }
            Err(problem) => {
                let message = format!(
                    "its answer does not fit outputSchema after {} repairs: {problem}",
                    self.repairs
                );
                return Err(ErrorCode::InvalidOutput.with(message).into());
            }
        }
        Ok(())
    }

    async fn ask_to_fit(
        &mut self,
        tools: &[ToolSpec],
        may_call_tools: bool,
    ) -> Result<(), Outcome> {
        let window = self.run.model().facts.context_window.map(u32::from);
        if window.is_some_and(|window| compaction::is_due(&self.entries, window)) {
            self.compact(window).await?;
        }
        loop {
            let charter = &self.run.charter;
            let system = self.system_prompt.as_ref().unwrap_or(&charter.snapshot.system_prompt);
            let metadata = charter.metadata.as_ref();
            let request =
                Request { system, tools, entries: &self.entries, metadata, may_call_tools };
            match ask(&self.run, &request, &mut self.draft, true).await {
                Err(outcome) if is_overflow(&outcome) && self.compact(window).await? => {}
                asked => return asked,
            }
        }
    }

    /// Gives false if there is nothing to compact.
    async fn compact(&mut self, window: Option<u32>) -> Result<bool, Outcome> {
        let Some(split) = Split::of(&self.entries) else { return Ok(false) };
        let mut notes = String::new();
        let mut rest = split.past.as_str();
        let mut piece_bytes =
            window.map_or(rest.len() / 2, compaction::piece_bytes).max(MIN_PIECE_BYTES);
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(piece_bytes));
            match summarise(&self.run, &notes, piece).await {
                Ok(merged) => (notes, rest) = (merged, after),
                Err(outcome) if is_overflow(&outcome) && piece.len() / 2 >= MIN_PIECE_BYTES => {
                    piece_bytes = piece.len() / 2
                }
                Err(outcome) => return Err(outcome),
            }
        }
        self.entries.push(self.run.recorder.append(split.into_entry(&notes)));
        compaction::drop_compacted(&mut self.entries);
        self.run.recorder.event(EventKind::Compacted {});
        Ok(true)
    }

    fn say(&mut self, text: &str) {
        let content = vec![Content::Text(text.into())];
        self.entries.push(self.run.recorder.append(EntryKind::User { content }));
    }

    fn store_draft(&mut self) {
        let reply = mem::take(&mut self.draft);
        let text = reply.text();
        let model = reply.model.clone();
        let usage = reply.usage;
        if !text.trim().is_empty() {
            self.run.record.lock().text = text;
        }
        self.run.record.lock().calls_awaiting_approval.clear();
        self.entries.push(self.run.recorder.append(EntryKind::Assistant(reply)));
        self.run.charge(model, usage);
    }
}

/// Sends one request, if the budget allows it.
async fn ask(
    run: &RunHandle,
    request: &Request<'_>,
    reply: &mut Reply,
    streams: bool,
) -> Result<(), Outcome> {
    run.budget.check()?;
    let model = run.model();
    let mut wait = None;
    let mut tell = |progress: Progress<'_>| tell(run, progress, streams, &mut wait);
    let span = run.recorder.trace.chat(&model.choice.model, request.entries);
    let finish = model.turn(request, reply, &mut tell).await;
    span.end(reply, finish.as_ref().err().map(|error| error.code));
    let (reason, problem) = match finish? {
        Finish::Done => return Ok(()),
        Finish::OutputLimit => {
            (StopReason::MaxOutputTokens, "reached its output limit, and its reply is cut")
        }
        Finish::Refusal => (StopReason::Refusal, "refused to reply"),
    };
    let error = ErrorCode::ProviderError.with(format!("{} {problem}", model.choice.model));
    Err(Outcome { reason, error: Some(error) })
}

async fn summarise(run: &RunHandle, notes: &str, piece: &str) -> Result<String, Outcome> {
    let text =
        format!("# Earlier notes\n\n{notes}\n\n# The next part of the conversation\n{piece}");
    let kind = EntryKind::User { content: vec![Content::Text(text)] };
    let entries = &[Entry { id: 0, parent_id: None, at: 0, kind }];
    let metadata = run.charter.metadata.as_ref();
    let request = Request {
        system: compaction::SYSTEM_PROMPT,
        tools: &[],
        entries,
        metadata,
        may_call_tools: false,
    };
    let mut reply = Reply::default();
    let asked = ask(run, &request, &mut reply, false).await;
    if reply.usage.requests > 0 {
        run.charge(reply.model.clone(), reply.usage);
    }
    match asked {
        // Notes that were cut short still let the run go on.
        Err(outcome) if outcome.reason != StopReason::MaxOutputTokens => Err(outcome),
        _ if reply.text().trim().is_empty() => Err(ErrorCode::ProviderError
            .with("the conversation is too long, and the model gave no summary of it")
            .into()),
        _ => Ok(reply.text()),
    }
}

fn is_overflow(outcome: &Outcome) -> bool {
    outcome.has_code(ErrorCode::ContextOverflow)
}

fn tell(run: &RunHandle, progress: Progress<'_>, streams: bool, wait: &mut Option<Wait>) {
    match progress {
        Progress::Queued => *wait = Some(run.waits.begin("its provider")),
        Progress::Sent => *wait = Some(run.waits.begin("its model")),
        Progress::Text(_) | Progress::Thinking(_) if !streams => {}
        Progress::Text(text) => run.recorder.stream(EventKind::TextDelta { text: text.into() }),
        Progress::Thinking(text) => {
            run.recorder.stream(EventKind::ThinkingDelta { text: text.into() })
        }
        Progress::Wasted(usage) => run.charge(run.model().choice.model.clone(), usage),
        Progress::Retry { attempt, delay, reason } => {
            let delay_ms = delay.as_millis() as u64;
            run.recorder.event(EventKind::ModelRetry { attempt, delay_ms, reason: reason.into() });
        }
    }
}
