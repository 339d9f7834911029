//! Turns what an agent reports into its run's events and transcript.

use std::mem;
use std::sync::Arc;

use brood_protocol::api::{Block, BlockKind, EntryKind, EventKind, NoticeCode, Reply, WaitReason};
use brood_protocol::{ToolCall, ToolOutput};

use super::calls::AgentCall;
use super::connection::failure;
use super::wire::{ToolUpdate, Update};
use crate::base::secrets;
use crate::runs::RunHandle;
use crate::runs::drivers::{Ending, call_events, fetch_work};
use crate::runs::life::waits::WaitGuard;

const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_OPEN_CALLS: usize = 1024;
const MAX_NOTICES: usize = 20;

pub struct Transcript {
    run: Arc<RunHandle>,
    /// What the agent has said since its last call.
    draft: Vec<BlockKind>,
    draft_bytes: usize,
    message_id: Option<String>,
    open: Vec<(AgentCall, Option<WaitGuard>)>,
    notices: Vec<String>,
    /// US dollars, as the agent counts them for this process.
    pub cost: Option<f64>,
}

impl Transcript {
    pub fn new(run: Arc<RunHandle>) -> Self {
        Self {
            run,
            draft: Vec::new(),
            draft_bytes: 0,
            message_id: None,
            open: Vec::new(),
            notices: Vec::new(),
            cost: None,
        }
    }

    pub fn has_open_calls(&self) -> bool {
        self.open.iter().any(|(call, _)| call.stored_as.is_some())
    }

    /// Says whether this ended a call.
    pub async fn add(&mut self, update: Update) -> Result<bool, Ending> {
        match update {
            Update::AgentMessageChunk { content, message_id } => {
                // A remark on the way is no part of the answer that follows it.
                if let Some(id) = message_id
                    && self.message_id.replace(id.clone()).is_some_and(|last| last != id)
                    && self.draft.iter().any(|it| matches!(it, BlockKind::Text { .. }))
                {
                    self.store_draft();
                }
                self.say(false, content.text)?;
            }
            Update::AgentThoughtChunk { content } => self.say(true, content.text)?,
            Update::ToolCall(update) => {
                let place = self.update_call(*update)?;
                let Some(output) = self.open[place].0.output() else {
                    if self.open[place].0.has_begun() {
                        self.start(place);
                    }
                    let call = &self.open[place].0;
                    if let Some(text) = call.printed() {
                        self.run.recorder.note_printed(call.id(), text);
                    }
                    return Ok(false);
                };
                let call = &self.open[place].0;
                let unasked = (!call.was_asked && !output.is_error).then(|| call.as_use());
                if !call.only_looks() {
                    fetch_work(&self.run, None).await?;
                }
                self.finish(place, output);
                if let Some(used) = unasked.filter(|it| it.needed_asking(&self.run)) {
                    return Err(failure(format!(
                        "used `{}` without asking, which this run does not allow",
                        used.call.name
                    )));
                }
                return Ok(true);
            }
            Update::Usage { cost } => {
                self.cost =
                    cost.filter(|it| it.currency == "USD").map(|it| it.amount).or(self.cost);
            }
            Update::Notice { title, description } => {
                let text = [title].into_iter().chain(description).collect::<Vec<_>>().join(": ");
                if self.notices.len() < MAX_NOTICES && !self.notices.contains(&text) {
                    self.run.notice(
                        NoticeCode::RunnerMessage,
                        format!("its agent says: {}", secrets::mask(&text)),
                    );
                    self.notices.push(text);
                }
            }
            Update::Other => {}
        }
        Ok(false)
    }

    /// Gives all that is known of a call that the agent asks about. Unless the agent is sure to
    /// report its end, it is stored only once the agent reports it or it is refused.
    pub fn asked(&mut self, update: ToolUpdate, is_reported: bool) -> Result<&AgentCall, Ending> {
        let place = self.update_call(update)?;
        self.open[place].0.was_asked = true;
        // A call to one of brood's tools may be asked about before its arguments are given.
        if is_reported && self.open[place].0.served_tool().is_none() {
            self.start(place);
        }
        Ok(&self.open[place].0)
    }

    /// Ends a call that was refused, with brood's reason in place of the agent's.
    pub fn refuse(&mut self, id: &str, why: &str) {
        if let Some(place) = self.open.iter().position(|(call, _)| call.id() == id) {
            self.finish(place, ToolOutput::error(why));
        }
    }

    pub fn void_text(&mut self) {
        (self.draft, self.draft_bytes) = Default::default();
        let reason = "its stream was cut".into();
        self.run.recorder.event(EventKind::ModelRetry { attempt: 1, delay_ms: 0, reason });
    }

    /// Closes what is still open, and gives the text since the last call.
    pub fn end_turn(&mut self) -> String {
        while let Some(last) = self.open.len().checked_sub(1) {
            let call = &self.open[last].0;
            match call.stored_as {
                Some(_) => self.finish(last, call_events::cut_short(&self.run, call.id())),
                None => drop(self.open.pop()),
            }
        }
        self.store_draft()
    }

    fn say(&mut self, is_thought: bool, more: String) -> Result<(), Ending> {
        self.draft_bytes += more.len() + 1;
        if self.draft_bytes > MAX_REPLY_BYTES {
            return Err(Ending::breach(format!(
                "it said over {} MiB at once",
                MAX_REPLY_BYTES >> 20
            )));
        }
        match (self.draft.last_mut(), is_thought) {
            (Some(BlockKind::Text { text }), false)
            | (Some(BlockKind::Reasoning { text }), true) => *text += &more,
            (_, false) => self.draft.push(BlockKind::Text { text: more.clone() }),
            (_, true) => self.draft.push(BlockKind::Reasoning { text: more.clone() }),
        }
        self.run.recorder.stream(match is_thought {
            true => EventKind::ThinkingDelta { text: more },
            false => EventKind::TextDelta { text: more },
        });
        Ok(())
    }

    fn update_call(&mut self, update: ToolUpdate) -> Result<usize, Ending> {
        let known = self.open.iter().position(|(call, _)| call.id() == update.tool_call_id);
        if known.is_none() && self.open.len() == MAX_OPEN_CALLS {
            return Err(Ending::breach(format!("it has over {MAX_OPEN_CALLS} calls open")));
        }
        let place = known.unwrap_or_else(|| {
            self.open.push(Default::default());
            self.open.len() - 1
        });
        self.open[place].0.update(update);
        Ok(place)
    }

    fn start(&mut self, place: usize) {
        let (call, wait) = &mut self.open[place];
        if call.stored_as.is_none() {
            let mut stored = call.as_call();
            stored.arguments = secrets::mask_output(&stored.arguments, &[]).into_owned();
            call.stored_as = Some(stored.name.clone());
            *wait = Some(self.run.wait(WaitReason::Tool { tool: stored.name.clone() }));
            self.draft.push(BlockKind::ToolCall(stored.clone()));
            self.store_draft();
            call_events::started(&self.run, &stored, None);
        }
    }

    fn finish(&mut self, place: usize, output: ToolOutput) {
        self.start(place);
        let (call, _) = self.open.remove(place);
        let call = ToolCall {
            id: call.id().into(),
            name: call.stored_as.unwrap_or_default(),
            arguments: String::new(),
        };
        let output = call_events::ended(&self.run, &call, None, output);
        self.run.recorder.append(EntryKind::ToolResult {
            call_id: call.id,
            tool: call.name,
            output,
        });
    }

    fn store_draft(&mut self) -> String {
        self.draft_bytes = 0;
        let blocks = mem::take(&mut self.draft).into_iter().map(|kind| Block { kind, echo: None });
        let reply = Reply {
            model: self.run.model().choice.model.clone(),
            blocks: blocks.collect(),
            ..Reply::default()
        };
        let text = reply.text();
        if !text.trim().is_empty() {
            self.run.record.set_text(text.clone());
        }
        if !reply.blocks.is_empty() {
            self.run.recorder.append(EntryKind::Assistant(reply));
        }
        text
    }
}
