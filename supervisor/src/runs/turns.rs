//! A run's turns of its model, within its limits.

use std::mem;
use std::sync::Arc;

use brood_protocol::api::{
    Block, BlockKind, Entry, EntryKind, ErrorCode, EventKind, Reply, StopReason,
};
use brood_protocol::{Content, ToolCall, ToolSpec};

use super::RunHandle;
use super::outcome::Outcome;
use super::waits::Wait;
use crate::models::{Finish, Progress, Request};

const LAST_TURN: &str = "You have reached your turn limit, and can call no more tools. Report now: \
    what you did, what you found, and what is left to do.";

pub struct Turns {
    run: Arc<RunHandle>,
    /// The active branch of the transcript.
    entries: Vec<Entry>,
    /// What has arrived of the reply in flight.
    draft: Reply,
    taken: u32,
    is_answered: bool,
}

impl Turns {
    pub fn new(run: Arc<RunHandle>, entries: Vec<Entry>) -> Self {
        Self { run, entries, draft: Reply::default(), taken: 0, is_answered: false }
    }

    /// Whether the model has given its final answer.
    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub fn extend(&mut self, stored: Vec<Entry>) {
        self.entries.extend(stored);
    }

    /// Takes the next turn, and gives its calls. There are none once it has answered.
    pub async fn take(&mut self, tools: &[ToolSpec]) -> Result<Vec<ToolCall>, Outcome> {
        self.run.budget.check()?;
        let configured = self.run.view.config.limits.max_turns;
        let max_turns = self.run.charter.max_turns.map_or(configured, |own| own.min(configured));
        if self.taken >= max_turns {
            self.say(LAST_TURN);
            // The limit is why it ends, however this report goes.
            self.ask(tools, false).await.ok();
            return Err(Outcome::limit(StopReason::MaxTurns, "max_turns", max_turns));
        }
        self.ask(tools, true).await?;
        let calls: Vec<_> = self.draft.calls().cloned().collect();
        self.is_answered = calls.is_empty();
        self.keep();
        Ok(calls)
    }

    /// Stores what a reply that will not be acted on had said. Its calls may be incomplete.
    pub fn keep_partial(&mut self) {
        let text = self.draft.text();
        if self.draft.usage.requests > 0 || !text.is_empty() {
            let said =
                (!text.is_empty()).then_some(Block { kind: BlockKind::Text { text }, echo: None });
            self.draft.blocks = said.into_iter().collect();
            self.keep();
        }
    }

    fn say(&mut self, text: &str) {
        let content = vec![Content::Text(text.into())];
        self.entries.push(self.run.recorder.append(EntryKind::User { content }));
    }

    async fn ask(&mut self, tools: &[ToolSpec], may_call_tools: bool) -> Result<(), Outcome> {
        self.taken += 1;
        let (run, model) = (&*self.run, self.run.model());
        let request = Request {
            system: &run.charter.snapshot.system_prompt,
            tools,
            entries: &self.entries,
            metadata: run.charter.metadata.as_ref(),
            may_call_tools,
        };
        let mut wait = None;
        let mut tell = |progress: Progress<'_>| tell(run, progress, &mut wait);
        let (reason, problem) = match model.turn(&request, &mut self.draft, &mut tell).await? {
            Finish::Done => return Ok(()),
            Finish::OutputLimit => {
                (StopReason::MaxOutputTokens, "reached its output limit, and its reply is cut")
            }
            Finish::Refusal => (StopReason::Refusal, "refused to reply"),
        };
        let error = ErrorCode::ProviderError.with(format!("{} {problem}", model.choice.model));
        Err(Outcome { reason, error: Some(error) })
    }

    fn keep(&mut self) {
        let reply = mem::take(&mut self.draft);
        let (text, model, usage) = (reply.text(), reply.model.clone(), reply.usage);
        if self.is_answered || !text.trim().is_empty() {
            self.run.record.lock().text = text;
        }
        self.entries.push(self.run.recorder.append(EntryKind::Assistant(reply)));
        self.run.charge(model, usage);
    }
}

fn tell(run: &RunHandle, progress: Progress<'_>, wait: &mut Option<Wait>) {
    match progress {
        Progress::Queued => *wait = Some(run.waits.begin("its provider")),
        Progress::Sent => *wait = Some(run.waits.begin("its model")),
        Progress::Text(text) => run.recorder.stream(EventKind::TextDelta { text: text.into() }),
        Progress::Thinking(text) => {
            run.recorder.stream(EventKind::ThinkingDelta { text: text.into() })
        }
        Progress::Retry { attempt, delay, reason } => {
            let delay_ms = delay.as_millis() as u64;
            run.recorder.event(EventKind::ModelRetry { attempt, delay_ms, reason: reason.into() });
        }
    }
}
