//! A reply as it streams in. It is valid and priced after each step, since it may be the last.

use brood_protocol::ToolCall;
use brood_protocol::api::{Block, BlockKind, Entry, EntryKind, Reply, Usage};
use serde_json::Value;

use super::Progress;
use super::failure::Failure;
use super::think_tags::{self, Splitter};
use crate::config::Price;

const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_BLOCKS: usize = 2048;
const BYTES_PER_TOKEN: usize = 4;

/// A block's place in the reply.
pub type Slot = usize;

pub struct Draft<'a> {
    reply: &'a mut Reply,
    progress: &'a mut (dyn FnMut(Progress<'_>) + Send),
    history: &'a [Entry],
    price: Option<&'a Price>,
    request_bytes: usize,
    written_bytes: usize,
    echoed_bytes: usize,
    reported: Usage,
    splitter: Splitter,
}

impl<'a> Draft<'a> {
    pub fn new(
        reply: &'a mut Reply,
        progress: &'a mut (dyn FnMut(Progress<'_>) + Send),
        history: &'a [Entry],
        price: Option<&'a Price>,
    ) -> Self {
        let (request_bytes, written_bytes, echoed_bytes) = (0, 0, 0);
        let reported = Usage::default();
        Self {
            reply,
            progress,
            history,
            price,
            request_bytes,
            written_bytes,
            echoed_bytes,
            reported,
            splitter: Splitter::default(),
        }
    }

    pub fn tell(&mut self, progress: Progress<'_>) {
        (self.progress)(progress);
    }

    /// Starts the reply to a request of this size.
    pub fn begin(&mut self, request_bytes: usize) {
        self.request_bytes = request_bytes;
        self.charge();
        self.tell(Progress::Sent);
    }

    /// Whether the model has begun to reason, and shows none of it.
    pub fn is_reasoning_unseen(&self) -> bool {
        self.reply
            .blocks
            .last()
            .is_some_and(|it| matches!(&it.kind, BlockKind::Reasoning { text } if text.is_empty()))
    }

    /// Forgets a request that came to nothing, except for what the provider charged for it.
    pub fn discard(&mut self) {
        if self.was_served() {
            self.tell(Progress::Wasted(self.reply.usage));
        }
        self.reply.blocks.clear();
        (self.reply.usage, self.reported, self.splitter) = Default::default();
        (self.written_bytes, self.echoed_bytes) = (0, 0);
    }

    /// A request that failed before the model took it up costs nothing.
    pub fn waive_if_unserved(&mut self) {
        if !self.was_served() {
            let cost = self.price.map(|_| 0.0);
            self.reply.usage =
                Usage { requests: self.reply.usage.requests, cost, ..Usage::default() };
        }
    }

    fn was_served(&self) -> bool {
        self.reported.budgeted_tokens() > 0 || self.written_bytes > 0
    }

    pub fn reply(&self) -> &Reply {
        self.reply
    }

    /// Grows whenever the model gets further, and not with a keep-alive.
    pub fn extent(&self) -> usize {
        self.written_bytes + self.echoed_bytes + self.reply.blocks.len()
    }

    pub fn check_size(&self) -> Result<(), Failure> {
        if self.extent() > MAX_REPLY_BYTES || self.reply.blocks.len() > MAX_BLOCKS {
            let limit = format!("{} MiB or {MAX_BLOCKS} parts", MAX_REPLY_BYTES >> 20);
            return Err(Failure::fatal(format!("its reply went past the limit of {limit}")));
        }
        Ok(())
    }

    pub fn open_text(&mut self) -> Slot {
        self.open(BlockKind::Text { text: String::new() })
    }

    pub fn open_reasoning(&mut self) -> Slot {
        self.open(BlockKind::Reasoning { text: String::new() })
    }

    /// Keeps the provider's id only if it tells this call from all others in the conversation.
    pub fn open_call(&mut self, id: &str, name: &str) -> Slot {
        let earlier = self.history.iter().filter_map(|entry| match &entry.kind {
            EntryKind::Assistant(reply) => Some(reply),
            _ => None,
        });
        let is_taken = earlier.chain([&*self.reply]).flat_map(Reply::calls).any(|it| it.id == id);
        let id = if id.trim().is_empty() || is_taken {
            std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
        } else {
            id.to_owned()
        };
        self.written_bytes += name.len();
        self.echoed_bytes += id.len();
        let call = ToolCall { id, name: name.to_owned(), arguments: String::new() };
        self.open(BlockKind::ToolCall(call))
    }

    fn open(&mut self, kind: BlockKind) -> Slot {
        self.reply.blocks.push(Block { kind, echo: None });
        self.reply.blocks.len() - 1
    }

    /// Adds to a block's text, or to a call's arguments.
    pub fn append(&mut self, slot: Slot, more: &str) {
        if more.is_empty() {
            return;
        }
        match &mut self.reply.blocks[slot].kind {
            BlockKind::Text { text } => {
                text.push_str(more);
                self.splitter.push(more, self.progress);
            }
            BlockKind::Reasoning { text } => {
                text.push_str(more);
                (self.progress)(Progress::Thinking(more));
            }
            BlockKind::ToolCall(call) => call.arguments.push_str(more),
        }
        self.written_bytes += more.len();
        self.charge();
    }

    /// Adds what the deltas left out of `whole`. Some servers send no deltas at all.
    pub fn complete(&mut self, slot: Slot, whole: &str) {
        if let Some(rest) = whole.strip_prefix(self.written(slot)) {
            self.append(slot, rest);
        }
    }

    pub fn written(&self, slot: Slot) -> &str {
        match &self.reply.blocks[slot].kind {
            BlockKind::Text { text } | BlockKind::Reasoning { text } => text,
            BlockKind::ToolCall(call) => &call.arguments,
        }
    }

    /// Names a call whose name came late.
    pub fn name_call(&mut self, slot: Slot, name: &str) {
        if let BlockKind::ToolCall(call) = &mut self.reply.blocks[slot].kind
            && call.name.is_empty()
        {
            call.name = name.to_owned();
            self.written_bytes += name.len();
        }
    }

    /// A block's echo, for the caller to put about `bytes` more into.
    pub fn echo(&mut self, slot: Slot, bytes: usize) -> &mut Value {
        self.echoed_bytes += bytes;
        self.reply.blocks[slot].echo.get_or_insert_default()
    }

    pub fn set_echo(&mut self, slot: Slot, echo: Value) {
        let bytes = echo.to_string().len();
        *self.echo(slot, bytes) = echo;
    }

    /// Takes the provider's own counts, in place of those that it gave before.
    pub fn report(&mut self, usage: Usage) {
        self.reported = usage;
        self.charge();
    }

    pub fn reported(&self) -> Usage {
        self.reported
    }

    /// Ends the reply. If it is whole, a call for which nothing was written has no arguments.
    pub fn close(self, is_whole: bool) {
        self.splitter.finish(self.progress);
        think_tags::separate(self.reply);
        for block in self.reply.blocks.iter_mut().filter(|_| is_whole) {
            if let BlockKind::ToolCall(call) = &mut block.kind
                && call.arguments.trim().is_empty()
            {
                call.arguments = "{}".into();
            }
        }
    }

    /// Counts that the provider has not given are estimated, so that budgets bind regardless.
    fn charge(&mut self) {
        let estimate = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let mut usage = Usage { requests: 1, ..self.reported };
        if [usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens] == [0; 3] {
            usage.input_tokens = estimate(self.request_bytes);
        }
        if usage.output_tokens == 0 {
            usage.output_tokens = estimate(self.written_bytes);
        }
        let billed = usage.cost.filter(|cost| *cost >= 0.0);
        usage.cost = billed.or_else(|| self.price.map(|price| price.of(&usage)));
        self.reply.usage = usage;
    }
}
