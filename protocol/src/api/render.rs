//! Markdown and diffs as plain data, for a client to draw.

use serde_json::{Map, Value};

use super::methods::params;
use super::wire;

params! {
    /// Parses Markdown. HTML stays text, and an image becomes a link.
    pub struct RenderMarkdown {
        pub text: String,
    }

    /// The change that an `edit` or `write` call asks for.
    pub struct RenderCall {
        pub tool: String,
        /// JSON, as the model wrote it.
        pub arguments: String,
    }
}

wire! {
    pub struct Markdown {
        pub nodes: Vec<MarkdownNode>,
    }

    #[serde(untagged)]
    pub enum MarkdownNode {
        Text(String),
        Element(MarkdownElement),
    }

    pub struct MarkdownElement {
        pub tag: MarkdownTag,
        /// A link's target, if that is a web or mail address.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub href: Option<String>,
        /// A heading's level, an item's number, or the first number of a list that has numbers.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub number: Option<u64>,
        pub children: Vec<MarkdownNode>,
    }

    #[derive(Copy, Eq)]
    pub enum MarkdownTag {
        Paragraph,
        Heading,
        Quote,
        CodeBlock,
        List,
        Item,
        Rule,
        Table,
        HeadRow,
        Row,
        Cell,
        Emphasis,
        Strong,
        Strikethrough,
        Code,
        Link,
    }

    #[derive(Default)]
    pub struct RenderedCall {
        /// Empty if the call is no change to a file.
        pub diffs: Vec<FileDiff>,
        /// The arguments that the diffs do not show.
        pub rest: Map<String, Value>,
    }

    pub struct FileDiff {
        pub path: String,
        /// The lines replace whatever the file holds.
        pub is_whole_file: bool,
        pub lines: Vec<DiffLine>,
    }

    pub struct DiffLine {
        pub kind: DiffLineKind,
        /// Its text, in one part, or in three of which the second is what changed.
        pub parts: Vec<String>,
    }

    #[derive(Copy, Eq)]
    pub enum DiffLineKind {
        Same,
        Removed,
        Added,
        /// No line of the file: a hunk's heading, or a remark such as git makes.
        Note,
    }
}
