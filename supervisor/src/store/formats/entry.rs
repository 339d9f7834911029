//! `entries.entry`.

use brood_protocol::api::{
    Block, BlockKind, DiffLine, DiffLineKind, Entry, EntryKind, FileDiff, Reply, RunId,
};
use brood_protocol::{Content, ToolCall, ToolOutput};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::run::{ChoiceRow, UsageRow};
use super::{Row, Version};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryRow {
    #[serde(default)]
    format: Version<2>,
    id: u32,
    parent_id: Option<u32>,
    at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    child_run_id: Option<RunId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    from_brood: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    overwrite: Option<Box<DiffRow>>,
    #[serde(flatten)]
    kind: KindRow,
}

impl Row for EntryRow {
    type Value = Entry;

    fn of(entry: &Entry) -> Self {
        let Entry { id, parent_id, at, ref child_run_id, from_brood, ref overwrite, ref kind } =
            *entry;
        let child_run_id = child_run_id.clone();
        Self {
            format: Version(2),
            id,
            parent_id,
            at,
            child_run_id,
            from_brood,
            overwrite: Row::of(overwrite),
            kind: Row::of(kind),
        }
    }

    fn into_value(self) -> Entry {
        let Self { format, id, parent_id, at, child_run_id, from_brood, overwrite, kind } = self;
        let kind = kind.into_value();
        let child_run_id = if format.0 == 1 { child_named_in_text(&kind) } else { child_run_id };
        Entry {
            id,
            parent_id,
            at,
            child_run_id,
            from_brood,
            overwrite: overwrite.into_value(),
            kind,
        }
    }
}

/// Format 1 named the child whose result an entry holds only at the end of its text.
fn child_named_in_text(kind: &EntryKind) -> Option<RunId> {
    let mut texts = kind.content().iter().filter_map(Content::as_text);
    texts.find_map(|text| {
        Some(text.strip_suffix(']')?.rsplit_once("[run_id: ")?.1.to_owned().into())
    })
}

row! {
    struct ReplyRow for Reply {
        model: String,
        blocks: Vec<BlockRow>,
        usage: UsageRow,
    }

    struct BlockRow for Block {
        #[serde(flatten)]
        kind: BlockKindRow,
        #[serde(skip_serializing_if = "Option::is_none")]
        echo: Option<Value>,
    }

    struct CallRow for ToolCall {
        id: String,
        name: String,
        arguments: String,
    }

    #[serde(rename_all = "camelCase")]
    struct OutputRow for ToolOutput {
        content: Vec<ContentRow>,
        is_error: bool,
    }

    struct DiffRow for FileDiff {
        path: String,
        lines: Vec<DiffLineRow>,
    }
    unstored { is_whole_file }

    struct DiffLineRow for DiffLine {
        kind: DiffLineKindRow,
        parts: Vec<String>,
    }
}

row_enum! {
    enum DiffLineKindRow for DiffLineKind, "camelCase" { Same, Removed, Added, Note }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum KindRow {
    Model(ChoiceRow),
    User {
        content: Vec<ContentRow>,
    },
    Assistant(ReplyRow),
    Compaction {
        content: Vec<ContentRow>,
        first_kept: Option<u32>,
    },
    ToolResult {
        call_id: String,
        tool: String,
        #[serde(flatten)]
        output: OutputRow,
    },
}

impl Row for KindRow {
    type Value = EntryKind;

    fn of(kind: &EntryKind) -> Self {
        match kind {
            EntryKind::Model(choice) => Self::Model(Row::of(choice)),
            EntryKind::User { content } => Self::User { content: Row::of(content) },
            EntryKind::Assistant(reply) => Self::Assistant(Row::of(reply)),
            EntryKind::Compaction { content, first_kept } => {
                Self::Compaction { content: Row::of(content), first_kept: *first_kept }
            }
            EntryKind::ToolResult { call_id, tool, output } => Self::ToolResult {
                call_id: call_id.clone(),
                tool: tool.clone(),
                output: Row::of(output),
            },
        }
    }

    fn into_value(self) -> EntryKind {
        match self {
            Self::Model(choice) => EntryKind::Model(choice.into_value()),
            Self::User { content } => EntryKind::User { content: content.into_value() },
            Self::Assistant(reply) => EntryKind::Assistant(reply.into_value()),
            Self::Compaction { content, first_kept } => {
                EntryKind::Compaction { content: content.into_value(), first_kept }
            }
            Self::ToolResult { call_id, tool, output } => {
                EntryKind::ToolResult { call_id, tool, output: output.into_value() }
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum BlockKindRow {
    Text { text: String },
    Reasoning { text: String },
    ToolCall(CallRow),
}

impl Row for BlockKindRow {
    type Value = BlockKind;

    fn of(kind: &BlockKind) -> Self {
        match kind {
            BlockKind::Text { text } => Self::Text { text: text.clone() },
            BlockKind::Reasoning { text } => Self::Reasoning { text: text.clone() },
            BlockKind::ToolCall(call) => Self::ToolCall(Row::of(call)),
        }
    }

    fn into_value(self) -> BlockKind {
        match self {
            Self::Text { text } => BlockKind::Text { text },
            Self::Reasoning { text } => BlockKind::Reasoning { text },
            Self::ToolCall(call) => BlockKind::ToolCall(call.into_value()),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum ContentRow {
    Text(String),
    Image { media_type: String, data: String },
}

impl Row for ContentRow {
    type Value = Content;

    fn of(content: &Content) -> Self {
        match content.clone() {
            Content::Text(text) => Self::Text(text),
            Content::Image { media_type, data } => Self::Image { media_type, data },
        }
    }

    fn into_value(self) -> Content {
        match self {
            Self::Text(text) => Content::Text(text),
            Self::Image { media_type, data } => Content::Image { media_type, data },
        }
    }
}
