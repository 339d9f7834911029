//! A run's turns of its model, within its limits.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use brood_protocol::api::{
    BlockKind, Entry, EntryKind, ErrorCode, EventKind, Reply, StopReason, WaitReason,
};
use brood_protocol::{ToolCall, ToolSpec};
use serde_json::Value;

use super::context::Context;
use super::model_request;
use super::repeats::{self, Repeat, Repeats};
use super::replies::{self, Flaw, ReplyKind};
use crate::models::{FailureKind, TurnRequest, think_tags};
use crate::runs::life::budget::{Forecast, Reserve};
use crate::runs::life::deadline::Pace;
use crate::runs::life::outcome::Outcome;
use crate::runs::life::slot;
use crate::runs::record::history;
use crate::runs::{RunHandle, output_schema};

const LAST_TURN: &str = "You have reached a limit on your turns, tokens, cost or time, and can call \
    no more tools. Report now: what you did, what you found, and what is left to do.";

pub struct Turns {
    run: Arc<RunHandle>,
    context: Context,
    /// What has arrived of the reply in flight.
    draft: Reply,
    /// The start of an answer that the output limit cut.
    begun: String,
    reserve: Reserve,
    repeats: Repeats,
    pace: Pace,
    /// When the calls that are under way were handed out.
    called_at: Option<Instant>,
    taken: u32,
    /// Flawed replies in a row.
    flaws: u32,
    repairs: u32,
    bad_submissions: u32,
    is_answered: bool,
}

impl Turns {
    pub fn new(run: Arc<RunHandle>, entries: Vec<Entry>) -> Self {
        Self {
            begun: replies::begun(&entries),
            context: Context::new(Arc::clone(&run), entries),
            reserve: Reserve::new(Arc::clone(&run.budget)),
            run,
            draft: Reply::default(),
            repeats: Repeats::default(),
            pace: Pace::default(),
            called_at: None,
            taken: 0,
            flaws: 0,
            repairs: 0,
            bad_submissions: 0,
            is_answered: false,
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.context.entries
    }

    /// Whether the model has given its final answer.
    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub fn set_system_prompt(&mut self, prompt: Option<String>) {
        self.context.system_prompt = prompt;
    }

    pub fn extend(&mut self, stored: Vec<Entry>) {
        self.context.entries.extend(stored);
    }

    /// The next calls to make. There are none once the model has given its final answer.
    pub async fn next_calls(&mut self, tools: &[ToolSpec]) -> Result<Vec<ToolCall>, Outcome> {
        if let Some(called_at) = self.called_at.take() {
            self.pace.calls = called_at.elapsed();
            self.context.note_results();
            self.take_submission().await?;
            if !self.is_answered {
                self.check_repeats()?;
                self.context.add_instructions();
            }
        } else if history::ends_with_results(&self.context.entries) {
            // It may have been stopped just after it submitted.
            self.take_submission().await?;
        }
        // Only calls whose approval was withdrawn are left open, and they are asked for again.
        let mut calls = history::open_calls(&self.context.entries);
        while calls.is_empty() && !self.is_answered {
            slot::hold(&self.run).await;
            // A steer that no request will carry stays undelivered.
            self.run.budget.check()?;
            for mail in self.run.inbox.collect() {
                self.context.deliver(mail);
            }
            if let Err(limit) = self.check_limits(tools) {
                // A script is given null, so nobody would read a report.
                if self.run.workflow_above().is_none() {
                    self.get_report(tools).await;
                }
                return Err(limit);
            }
            calls = self.take_turn(tools).await?;
        }
        self.called_at = Some(Instant::now());
        Ok(calls)
    }

    /// Stores what a reply that will not be acted on had said. Its calls may be incomplete.
    pub fn store_partial(&mut self) {
        think_tags::separate(&mut self.draft);
        self.draft
            .blocks
            .retain(|it| matches!(&it.kind, BlockKind::Text { text } if !text.is_empty()));
        if self.draft.usage.requests > 0 || !self.draft.blocks.is_empty() {
            self.store_draft();
        }
    }

    fn check_repeats(&mut self) -> Result<(), Outcome> {
        match self.repeats.observe(history::last_results(&self.context.entries)) {
            None => {}
            Some(Repeat::Warn { tool, times }) => {
                let warning = format!(
                    "The same `{tool}` call has now failed {times} times in the same way. Try \
                     something else, or say what blocks you. At {} times you will be stopped.",
                    repeats::STOP_AT
                );
                self.context.say(&warning);
            }
            Some(Repeat::Stop { tool }) => {
                let message =
                    format!("it made the same failing `{tool}` call {} times", repeats::STOP_AT);
                return Err(ErrorCode::LimitExceeded.with(message).into());
            }
        }
        Ok(())
    }

    /// Gives the limit that leaves room for a report, and for no turn before it.
    fn check_limits(&mut self, tools: &[ToolSpec]) -> Result<(), Outcome> {
        let max_turns = self.run.max_turns();
        if self.taken >= max_turns {
            return Err(Outcome::limit(StopReason::MaxTurns, "max_turns", max_turns));
        }
        let last = history::last_reply(&self.context.entries).map(|reply| reply.usage);
        let (tokens, model) = (self.context.request(tools).tokens(), self.run.model());
        let price = model.facts.price.as_ref();
        let funds = self.reserve.renew(Forecast::new(tokens, last.unwrap_or_default(), price));
        // Before its first turn, a run has nothing to report.
        if self.taken == 0 {
            return Ok(());
        }
        funds?;
        let near = (0..).zip(self.run.lineage()).find_map(|(levels_up, run)| {
            run.deadline.lock().filter(|it| it.is_near(Instant::now(), self.pace, levels_up))
        });
        near.map_or(Ok(()), |deadline| {
            let timeout = humantime::format_duration(deadline.timeout);
            Err(Outcome::limit(StopReason::Timeout, "timeout", timeout))
        })
    }

    /// Leaves a report in the draft, if the model gives one. A limit ends the run either way.
    async fn get_report(&mut self, tools: &[ToolSpec]) {
        self.begun.clear();
        self.context.say(LAST_TURN);
        if let Ok(ReplyKind::Flawed(Flaw::CallAsText)) = self.get_reply(tools, false).await {
            self.draft.blocks.clear();
        }
    }

    async fn take_turn(&mut self, tools: &[ToolSpec]) -> Result<Vec<ToolCall>, Outcome> {
        self.taken += 1;
        match self.get_reply(tools, true).await? {
            ReplyKind::Calls => {
                let calls = self.draft.calls().cloned().collect();
                (self.flaws, self.begun) = Default::default();
                self.store_draft();
                return Ok(calls);
            }
            ReplyKind::Answer => {
                let answer = self.store_draft();
                (self.flaws, self.begun) = Default::default();
                self.accept_if_final(answer).await?;
            }
            // A model that only waits for its children may well have nothing to say.
            ReplyKind::Flawed(Flaw::Empty) if self.run.inbox.expects_mail() => {
                self.store_draft();
                self.wait_for_mail().await;
            }
            ReplyKind::Flawed(flaw) => self.ask_again(flaw, tools).await?,
            ReplyKind::Refusal => {
                let message = format!("{} refused to reply", self.draft.model);
                let error = Some(ErrorCode::ProviderError.with(message));
                return Err(Outcome { reason: StopReason::Refusal, error });
            }
        }
        Ok(Vec::new())
    }

    /// Tells the model what was wrong with the draft, unless it has had its tries.
    async fn ask_again(&mut self, flaw: Flaw, tools: &[ToolSpec]) -> Result<(), Outcome> {
        self.flaws += 1;
        let (model, is_last) = (self.draft.model.clone(), self.flaws > replies::MAX_REASKS);
        if flaw == Flaw::CutText {
            self.begun = self.store_draft();
        } else {
            if !is_last {
                self.void_deltas(flaw.reason());
            }
            // A model imitates what it finds in its history, so the text and the calls go.
            self.draft.blocks.retain(|block| matches!(block.kind, BlockKind::Reasoning { .. }));
            self.store_draft();
        }
        if is_last {
            // A resume has no start to join to, and must not send the very same request.
            self.context.say(&if flaw == Flaw::CutText {
                Flaw::Cut.advice()
            } else {
                flaw.advice()
            });
            return Err(flaw.outcome(&model));
        }
        self.context.say(&flaw.advice());
        if flaw == Flaw::WindowFull {
            self.context.shrink(tools).await?;
        }
        Ok(())
    }

    /// An answer is final only if no child or steer is outstanding, and it has the shape asked for.
    async fn accept_if_final(&mut self, answer: String) -> Result<(), Outcome> {
        if self.run.inbox.expects_mail() {
            self.wait_for_mail().await;
            return Ok(());
        }
        match output_schema::judge(&self.run.spec, &answer, &mut self.repairs)? {
            Ok(output) => self.accept(answer, output),
            Err(advice) => self.context.say(&advice),
        }
        Ok(())
    }

    /// Accepts what the last turn gave to `submit`, unless the model has yet to learn something.
    async fn take_submission(&mut self) -> Result<(), Outcome> {
        let Some(schema) = output_schema::for_submit(&self.run.spec) else { return Ok(()) };
        let (submissions, others): (Vec<_>, Vec<_>) = history::last_results(&self.context.entries)
            .partition(|(call, _)| call.name == output_schema::SUBMIT);
        let Some((call, result)) = submissions.last() else { return Ok(()) };
        let has_failed_call = others.iter().any(|(_, result)| result.is_error);
        match output_schema::submitted(schema, &call.arguments) {
            Ok(_) if result.is_error => {}
            Ok(_) if has_failed_call => self.context.say(
                "Another call of that turn failed, so your answer is not final. Submit again.",
            ),
            Ok(_) if self.run.inbox.expects_mail() => {
                self.wait_for_mail().await;
                self.context.say("Your answer is not final. Read what follows, and submit again.");
            }
            Ok(output) => self.accept(output.to_string(), Some(output)),
            Err(problem) => {
                self.bad_submissions += 1;
                if self.bad_submissions >= output_schema::MAX_BAD_SUBMISSIONS {
                    let tries = self.bad_submissions;
                    let message =
                        format!("its answer does not fit outputSchema in {tries} tries: {problem}");
                    return Err(ErrorCode::InvalidOutput.with(message).into());
                }
            }
        }
        Ok(())
    }

    fn accept(&mut self, answer: String, output: Option<Value>) {
        self.run.accept(answer, output);
        self.is_answered = true;
    }

    async fn wait_for_mail(&self) {
        let _wait = self.run.wait(WaitReason::BackgroundChildren);
        self.run.inbox.arrival().await;
    }

    /// Gets one reply into the draft, with a conversation that fits the window.
    async fn get_reply(
        &mut self,
        tools: &[ToolSpec],
        may_call_tools: bool,
    ) -> Result<ReplyKind, Outcome> {
        self.context.fit(tools).await?;
        loop {
            self.run.budget.check()?;
            let window = self.run.model().window();
            let request = TurnRequest { may_call_tools, ..self.context.request(tools) };
            let asked = model_request::ask(&self.run, &request, &mut self.draft, true).await;
            self.pace.reply = asked.took;
            think_tags::separate_unopened(&mut self.draft, |tag| {
                let entries = serde_json::to_string(&self.context.entries).unwrap_or_default();
                entries.contains(tag) || self.run.spec.snapshot.system_prompt.contains(tag)
            });
            let failed = match asked.finish {
                Ok(finish) => {
                    let wants_json = self.run.spec.output_schema.is_some();
                    return Ok(replies::judge(&self.draft, finish, tools, wants_json));
                }
                Err(failed) => failed,
            };
            match failed.kind {
                FailureKind::BadCall => {
                    return Ok(ReplyKind::Flawed(Flaw::BadCall(failed.error.message)));
                }
                FailureKind::Overflow { .. } => {
                    let draft = mem::take(&mut self.draft);
                    if !draft.blocks.is_empty() {
                        self.void_deltas(failed.error.message.clone());
                        self.run.charge(draft.model, draft.usage);
                    }
                    // A window that is new to the model lowers its output limit, which may do.
                    let has_learned = window.is_none() && self.run.model().window().is_some();
                    if !self.context.shrink(tools).await? && !has_learned {
                        return Err(failed.error.into());
                    }
                }
                _ => return Err(failed.error.into()),
            }
        }
    }

    /// Tells clients that what they were streamed of this reply is no part of the answer.
    fn void_deltas(&self, reason: String) {
        let attempt = self.flaws.max(1);
        self.run.recorder.event(EventKind::ModelRetry { attempt, delay_ms: 0, reason });
    }

    /// Stores the draft, and gives its answer, with the start that an earlier reply gave.
    fn store_draft(&mut self) -> String {
        let reply = mem::take(&mut self.draft);
        let (model, usage) = (reply.model.clone(), reply.usage);
        let answer = replies::joined(&self.begun, &reply.answer());
        let said = if answer.trim().is_empty() { reply.text() } else { answer.clone() };
        if !said.trim().is_empty() {
            self.run.record.set_text(said);
        }
        self.run.record.clear_awaiting_approval();
        self.context.append(EntryKind::Assistant(reply));
        self.run.charge(model, usage);
        answer
    }
}
