//! A run's conversation: an append-only tree of entries.

use std::sync::Arc;

use serde_json::Value;

use super::{FileDiff, ModelChoice, RunId, Timestamp, Usage, wire};
use crate::{Content, ToolCall, ToolOutput};

/// An entry's number within its run, from one.
pub type EntryId = u32;

wire! {
    pub struct Entry {
        pub id: EntryId,
        pub parent_id: Option<EntryId>,
        pub at: Timestamp,
        /// The child whose result this entry gives the model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub child_run_id: Option<RunId>,
        /// A `user` entry in brood's own words, such as a warning to the model.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub from_brood: bool,
        /// For the result of a `write` over a text file: what it changed, with secrets masked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub overwrite: Option<Arc<FileDiff>>,
        #[serde(flatten)]
        pub kind: EntryKind,
    }

    #[serde(tag = "type", rename_all_fields = "camelCase")]
    pub enum EntryKind {
        /// The model that serves the turns after this entry.
        Model(ModelChoice),
        User { content: Vec<Content> },
        Assistant(Reply),
        /// What the model is sent in place of all between the first message and this entry.
        Compaction {
            content: Vec<Content>,
            /// The entries from this one on are not in the summary, and are sent after it.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            first_kept: Option<EntryId>,
        },
        ToolResult {
            call_id: String,
            tool: String,
            #[serde(flatten)]
            output: ToolOutput,
        },
    }

    /// One turn of a model, whole or partial.
    #[derive(Default)]
    pub struct Reply {
        /// `provider/id`. Only this model is sent the reasoning and `echo` of these blocks.
        pub model: String,
        pub blocks: Vec<Block>,
        pub usage: Usage,
    }

    pub struct Block {
        #[serde(flatten)]
        pub kind: BlockKind,
        /// What the provider wants back with this block, such as a signature, exactly as it came.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub echo: Option<Value>,
    }

    #[serde(tag = "type")]
    pub enum BlockKind {
        Text { text: String },
        Reasoning { text: String },
        ToolCall(ToolCall),
    }
}

impl EntryKind {
    /// What it tells the model. A reply has blocks instead.
    pub fn content(&self) -> &[Content] {
        match self {
            Self::User { content } | Self::Compaction { content, .. } => content,
            Self::ToolResult { output, .. } => &output.content,
            Self::Model(_) | Self::Assistant(_) => &[],
        }
    }
}

impl Reply {
    /// What the model said, without its reasoning.
    pub fn text(&self) -> String {
        let said = self.blocks.iter().filter_map(|block| match &block.kind {
            BlockKind::Text { text } => Some(text.as_str()),
            BlockKind::Reasoning { .. } | BlockKind::ToolCall(_) => None,
        });
        said.collect()
    }

    /// Its text without what the Responses API marks as commentary on the way to an answer.
    pub fn answer(&self) -> String {
        let is_commentary =
            |block: &Block| block.echo.as_ref().is_some_and(|echo| echo["phase"] == "commentary");
        let said = self.blocks.iter().filter_map(|block| match &block.kind {
            BlockKind::Text { text } if !is_commentary(block) => Some(text.as_str()),
            BlockKind::Text { .. } | BlockKind::Reasoning { .. } | BlockKind::ToolCall(_) => None,
        });
        said.collect()
    }

    /// Whether it says or calls anything. Other replies are left out of later requests.
    pub fn is_visible(&self) -> bool {
        self.blocks.iter().any(|block| match &block.kind {
            BlockKind::Text { text } => !text.trim().is_empty(),
            BlockKind::Reasoning { .. } => false,
            BlockKind::ToolCall(_) => true,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match &block.kind {
            BlockKind::ToolCall(call) => Some(call),
            BlockKind::Text { .. } | BlockKind::Reasoning { .. } => None,
        })
    }
}
