//! The tool calls of the present turn. They run side by side, and are stored in order.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use brood_protocol::api::{Entry, EntryKind, EventKind};
use brood_protocol::link::{CallNumber, Verdict};
use brood_protocol::refusal::Refusal;
use brood_protocol::{Content, ToolCall, ToolOutput};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::conversation::Ending;
use super::tools::{Guard, Permit, Ruling};
use super::{RunHandle, history};
use crate::secrets;

/// The transcript has all of both, so an event carries only this much.
const EVENT_ARGUMENT_BYTES: usize = 16 << 10;
const PREVIEW_BYTES: usize = 400;

const NOT_RUN: &str = "This call was not run, because the run stopped first.";

pub struct Calls {
    run: Arc<RunHandle>,
    calls: Vec<(ToolCall, Stage)>,
    /// How many of them have their result in the transcript.
    stored: usize,
    /// What the user has been told that this run was refused.
    refusals: Vec<Refusal>,
    rulings: FuturesUnordered<BoxFuture<'static, (CallNumber, Ruling)>>,
}

enum Stage {
    Unasked,
    WithGuard,
    WithChild { _permit: Option<Permit> },
    Done(ToolOutput),
    Stored,
}

impl Calls {
    pub fn new(run: Arc<RunHandle>) -> Self {
        Self {
            run,
            calls: Vec::new(),
            stored: 0,
            refusals: Vec::new(),
            rulings: FuturesUnordered::new(),
        }
    }

    pub fn open(&mut self, calls: Vec<ToolCall>) {
        self.calls = calls.into_iter().map(|call| (call, Stage::Unasked)).collect();
        self.stored = 0;
    }

    pub fn are_settled(&self) -> bool {
        self.stored == self.calls.len()
    }

    /// Puts a call before the guard.
    pub fn ask(
        &mut self,
        guard: &Arc<Guard>,
        number: CallNumber,
        tool: String,
        arguments: String,
    ) -> Result<(), Ending> {
        let Some((call, stage @ Stage::Unasked)) = self.calls.get_mut(number.0 as usize) else {
            return Err(Ending::breach("it asked for a call that the model did not make"));
        };
        *stage = Stage::WithGuard;
        self.run.recorder.event(EventKind::ToolStarted {
            call_id: call.id.clone(),
            tool: tool.clone(),
            arguments: start_of(&arguments, EVENT_ARGUMENT_BYTES),
        });
        self.run.mark_awaiting_approval(&call.id, false);
        let (guard, call) =
            (Arc::clone(guard), ToolCall { id: call.id.clone(), name: tool, arguments });
        self.rulings.push(async move { (number, guard.rule(&call).await) }.boxed());
        Ok(())
    }

    /// The guard's next answer, or `None` if it has no call. It is safe to cancel.
    pub async fn next_verdict(&mut self) -> Option<(CallNumber, Verdict)> {
        let (number, ruling) = self.rulings.next().await?;
        let (_permit, verdict) = match ruling {
            Ruling::Permitted(permit) => (Some(permit), Verdict::Proceed),
            Ruling::Settled(output) => (None, Verdict::Settled(output)),
        };
        self.calls[number.0 as usize].1 = Stage::WithChild { _permit };
        Some((number, verdict))
    }

    /// Takes a call's output, and gives the entries that could now be stored.
    pub fn finish(&mut self, number: CallNumber, output: ToolOutput) -> Result<Vec<Entry>, Ending> {
        let Some((call, stage @ Stage::WithChild { .. })) = self.calls.get_mut(number.0 as usize)
        else {
            return Err(Ending::breach(
                "it gave an output for a call that it had no leave to make",
            ));
        };
        let texts = output.content.iter().filter_map(Content::as_text);
        for refusal in texts.flat_map(Refusal::advised_in) {
            if !self.refusals.contains(&refusal) {
                self.refusals.push(refusal);
                let text =
                    format!("the sandbox may have refused it something. {}", refusal.advice());
                self.run.recorder.event(EventKind::Notice { text });
            }
        }
        *stage = Stage::Done(announce(&self.run, call, output));
        Ok(self.store_in_order())
    }

    /// Gives each open call a result, so that providers accept the transcript. One that awaits
    /// approval is known not to have run, and stays open to be asked for again.
    pub fn close(&mut self) -> Vec<Entry> {
        self.rulings.clear();
        let awaiting = self.run.record.lock().calls_awaiting_approval.clone();
        let mut entries = Vec::new();
        for (call, stage) in self.calls.drain(..).skip(mem::take(&mut self.stored)) {
            let is_awaiting = awaiting.contains(&call.id);
            let output = match stage {
                Stage::Unasked => ToolOutput::error(NOT_RUN),
                Stage::WithGuard if is_awaiting => {
                    announce(&self.run, &call, ToolOutput::error(NOT_RUN))
                }
                Stage::WithGuard | Stage::WithChild { .. } => {
                    announce(&self.run, &call, history::interrupted())
                }
                Stage::Done(output) => {
                    entries.push(store(&self.run, &call, output));
                    continue;
                }
                Stage::Stored => continue,
            };
            entries.extend((!is_awaiting).then(|| store(&self.run, &call, output)));
        }
        entries
    }

    fn store_in_order(&mut self) -> Vec<Entry> {
        let mut entries = Vec::new();
        while let Some((call, stage @ Stage::Done(_))) = self.calls.get_mut(self.stored)
            && let Stage::Done(output) = mem::replace(stage, Stage::Stored)
        {
            entries.push(store(&self.run, call, output));
            self.stored += 1;
        }
        entries
    }
}

fn store(run: &RunHandle, call: &ToolCall, output: ToolOutput) -> Entry {
    run.recorder.append(EntryKind::ToolResult {
        call_id: call.id.clone(),
        tool: call.name.clone(),
        output,
    })
}

/// Masks an output, and tells subscribers of it.
fn announce(run: &RunHandle, call: &ToolCall, mut output: ToolOutput) -> ToolOutput {
    for part in &mut output.content {
        if let Content::Text(text) = part
            && let Cow::Owned(masked) = secrets::mask(text)
        {
            *text = masked;
        }
    }
    let text = output.content.iter().find_map(Content::as_text).unwrap_or_default();
    run.recorder.event(EventKind::ToolEnded {
        call_id: call.id.clone(),
        tool: call.name.clone(),
        is_error: output.is_error,
        preview: start_of(text, PREVIEW_BYTES),
    });
    output
}

fn start_of(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
