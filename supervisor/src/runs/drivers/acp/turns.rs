//! Prompts an agent until it has given its run's answer.

use std::mem;
use std::time::Duration;

use brood_protocol::Content;
use brood_protocol::api::{EntryKind, ErrorCode, StopReason, Usage, WaitReason};
use serde_json::{Value, json};

use super::connection::{Connection, Turn, failure, parse};
use super::local_server::Shared;
use super::session::Session;
use super::wire::{PromptResponse, TokenCounts};
use crate::models::Finish;
use crate::runs::drivers::{Ending, fetch_work};
use crate::runs::life::outcome::Outcome;
use crate::runs::life::slot;
use crate::runs::output_schema;
use crate::runs::record::inbox::Mail;

/// With its own login, an agent shows nothing while its model thinks.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// How often an agent that ends its turn with no answer is asked again.
const MAX_REASKS: u32 = 2;

pub const GO_ON: &str = "Go on with your task, and then report in full.";

pub struct Turns<'a, 'c> {
    pub connection: &'a mut Connection<'c>,
    pub shared: &'a Shared,
    pub session: &'a Session,
    /// It keeps its conversation when a turn is cancelled.
    pub survives_cancel: bool,
    /// What the agent is to be told next.
    pub pending: &'a mut Vec<Content>,
}

#[derive(Default)]
struct Tries {
    prompts: u32,
    reasks: u32,
    repairs: u32,
}

impl Turns<'_, '_> {
    /// Returns when the run has its answer.
    pub async fn until_answered(mut self) -> Result<(), Ending> {
        let (run, mut tries) = (&self.shared.run, Tries::default());
        loop {
            slot::hold(run).await;
            run.budget.check()?;
            tries.prompts += 1;
            if tries.prompts > run.max_turns() {
                return Err(
                    Outcome::limit(StopReason::MaxTurns, "max_turns", run.max_turns()).into()
                );
            }
            for Mail { text, child } in run.inbox.collect() {
                let content = vec![Content::Text(text)];
                self.pending.extend_from_slice(&content);
                run.recorder.append_report(EntryKind::User { content }, child);
            }
            if self.pending.is_empty() {
                self.say(GO_ON);
            }
            let told = mem::take(self.pending);
            if let Some(answer) = self.prompt(&told).await?
                && self.accept(answer, told, &mut tries).await?
            {
                return Ok(());
            }
        }
    }

    /// Gives the agent's last words, unless its turn ended for a reason of brood's.
    async fn prompt(&mut self, told: &[Content]) -> Result<Option<String>, Ending> {
        let Session { id, takes_images, .. } = self.session;
        let prompt = blocks(told, *takes_images);
        self.connection.turn = Turn::default();
        self.connection.turn.session = Some(id.clone());
        self.connection.turn.may_be_cut_short = self.survives_cancel;
        let cost = self.connection.transcript.cost;
        let params = json!({"sessionId": id, "prompt": prompt});
        let response = self.connection.request("session/prompt", params, PATIENCE).await?;
        // An agent need not report all that it changes.
        fetch_work(&self.shared.run, None).await?;
        let (turn, text) =
            (mem::take(&mut self.connection.turn), self.connection.transcript.end_turn());
        let (was_called, ending) = {
            let mut state = self.shared.state.lock();
            (mem::take(&mut state.was_called), state.ending.take().filter(|_| !turn.is_cut_short))
        };
        // An agent may give its provider's error, or a reply that was cut, as if that were its answer.
        match ending.transpose().map_err(Outcome::from)? {
            Some(Finish::OutputLimit | Finish::WindowFull) => return Err(stopped("max_tokens")),
            Some(Finish::Refusal) => return Err(stopped("refusal")),
            Some(Finish::Done) | None => {}
        }
        let response = match response {
            Err(_) if turn.is_cut_short => return Ok(None),
            response => response.map_err(|error| error.ending("session/prompt"))?,
        };
        let PromptResponse { stop_reason, usage } = parse("session/prompt", response)?;
        if let Some(counts) = usage.filter(|_| !was_called) {
            self.charge(
                counts,
                self.connection.transcript.cost.map(|now| now - cost.unwrap_or(0.0)),
            );
        }
        match (&*stop_reason, turn.last_refusal) {
            ("cancelled", _) if turn.is_cut_short => Ok(None),
            // Some agents give their whole turn up when one call is refused.
            (reason, Some(why))
                if reason == "cancelled" || reason == "end_turn" && text.trim().is_empty() =>
            {
                self.say(&format!("{why} Go on without it, and then report in full."));
                Ok(None)
            }
            ("end_turn", _) => Ok(Some(text)),
            (other, _) => Err(stopped(other)),
        }
    }

    /// An answer is final only if no child or steer is outstanding, and it has the shape asked for.
    async fn accept(
        &mut self,
        answer: String,
        told: Vec<Content>,
        tries: &mut Tries,
    ) -> Result<bool, Ending> {
        let (run, submitted) = (&self.shared.run, self.shared.state.lock().submitted.take());
        if run.inbox.expects_mail() {
            let _wait = run.wait(WaitReason::BackgroundChildren);
            run.inbox.arrival().await;
            return Ok(false);
        }
        let (answer, output) = match submitted {
            Some(output) => (output.to_string(), Some(output)),
            None if answer.trim().is_empty() && tries.reasks < MAX_REASKS => {
                tries.reasks += 1;
                // Gemini CLI forgets a message that got an empty reply.
                *self.pending = told;
                self.say(GO_ON);
                return Ok(false);
            }
            None if answer.trim().is_empty() => {
                return Err(failure("ended its turns with no answer"));
            }
            None => match output_schema::judge(&run.spec, &answer, &mut tries.repairs)
                .map_err(Outcome::from)?
            {
                Ok(output) => (answer, output),
                Err(advice) => {
                    self.say(&advice);
                    return Ok(false);
                }
            },
        };
        run.accept(answer, output);
        Ok(true)
    }

    fn say(&mut self, text: &str) {
        self.shared.run.recorder.append_advice(text);
        self.pending.push(Content::Text(text.into()));
    }

    /// For a turn that passed no gateway, and so is known only by the agent's word.
    fn charge(&self, counts: TokenCounts, cost: Option<f64>) {
        let usage = Usage {
            requests: 1,
            input_tokens: counts.input_tokens,
            output_tokens: counts.output_tokens,
            cache_read_tokens: counts.cached_read_tokens.unwrap_or(0),
            cache_write_tokens: counts.cached_write_tokens.unwrap_or(0),
            cost: cost.filter(|cost| *cost >= 0.0),
        };
        let run = &self.shared.run;
        run.charge(run.model().choice.model.clone(), usage);
    }
}

/// How a run ends whose agent has stopped with no answer, for this reason of ACP's.
fn stopped(why: &str) -> Ending {
    let (reason, code, what) = match why {
        "max_tokens" => (
            StopReason::MaxOutputTokens,
            ErrorCode::LimitExceeded,
            "reached its model's output limit",
        ),
        "max_turn_requests" => {
            (StopReason::MaxTurns, ErrorCode::LimitExceeded, "reached its own limit of turns")
        }
        "refusal" => (StopReason::Refusal, ErrorCode::ProviderError, "refused to go on"),
        other => return failure(format!("stopped by itself, with the reason {other:?}")),
    };
    Outcome { reason, error: Some(code.with(format!("its agent {what}"))) }.into()
}

fn blocks(content: &[Content], takes_images: bool) -> Vec<Value> {
    let block = |part: &Content| match part {
        // An agent would take it for one of its own commands, such as `/logout`.
        Content::Text(text) if text.trim_start().starts_with('/') => {
            json!({"type": "text", "text": format!("Message: {text}")})
        }
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image { media_type, data } if takes_images => {
            json!({"type": "image", "mimeType": media_type, "data": data})
        }
        Content::Image { .. } => {
            json!({"type": "text", "text": "[An image, which this agent cannot be shown.]"})
        }
    };
    content.iter().map(block).collect()
}
