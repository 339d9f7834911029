//! Markdown for a terminal.

use brood_protocol::api::{MarkdownElement, MarkdownNode, MarkdownTag};
use console::Style;

use super::text;
use crate::base::render;

const RULE_COLUMNS: usize = 40;

pub fn draw(markdown: &str) -> String {
    blocks(&render::markdown(markdown), "\n\n")
}

/// Blocks with `gap` between them. Inline nodes in a row make one block.
fn blocks(nodes: &[MarkdownNode], gap: &str) -> String {
    let groups = nodes.chunk_by(|one, other| is_inline(one) && is_inline(other));
    let drawn = groups.map(|group| inline(group, &Style::new()).trim_end_matches('\n').to_owned());
    drawn.collect::<Vec<_>>().join(gap)
}

fn is_inline(node: &MarkdownNode) -> bool {
    use MarkdownTag::{Code, Emphasis, Link, Strikethrough, Strong};
    match node {
        MarkdownNode::Text(_) => true,
        MarkdownNode::Element(it) => {
            matches!(it.tag, Code | Emphasis | Link | Strikethrough | Strong)
        }
    }
}

fn inline(nodes: &[MarkdownNode], style: &Style) -> String {
    let draw = |node: &MarkdownNode| match node {
        MarkdownNode::Text(words) => style.apply_to(text::lines(words)).to_string(),
        MarkdownNode::Element(it) => element(it, style.clone()),
    };
    nodes.iter().map(draw).collect()
}

fn element(MarkdownElement { tag, href, children, .. }: &MarkdownElement, style: Style) -> String {
    match tag {
        MarkdownTag::Paragraph | MarkdownTag::Cell | MarkdownTag::Row | MarkdownTag::HeadRow => {
            inline(children, &style)
        }
        MarkdownTag::Heading => inline(children, &style.bold().underlined()),
        MarkdownTag::Strong => inline(children, &style.bold()),
        MarkdownTag::Emphasis => inline(children, &style.italic()),
        // Not every terminal strikes text, and the meaning must not be lost.
        MarkdownTag::Strikethrough => format!("~~{}~~", inline(children, &style)),
        MarkdownTag::Code => inline(children, &style.cyan()),
        MarkdownTag::Link => {
            let target = href.iter().filter(|it| *children != [MarkdownNode::Text((*it).clone())]);
            let target: String = target.map(|it| format!(" ({})", text::line(it))).collect();
            inline(children, &style.underlined()) + &target
        }
        MarkdownTag::CodeBlock => indent(&inline(children, &style), "    ", "    "),
        MarkdownTag::Quote => indent(&blocks(children, "\n\n"), "│ ", "│ "),
        MarkdownTag::Rule => "─".repeat(RULE_COLUMNS),
        MarkdownTag::Item => blocks(children, "\n"),
        MarkdownTag::List => {
            let items = elements(children).map(|item| {
                let marker = item.number.map_or("• ".into(), |number| format!("{number}. "));
                indent(&element(item, Style::new()), &marker, &" ".repeat(marker.chars().count()))
            });
            items.collect::<Vec<_>>().join("\n")
        }
        MarkdownTag::Table => {
            let row = |row: &MarkdownElement| {
                let style = if row.tag == MarkdownTag::HeadRow {
                    Style::new().bold()
                } else {
                    Style::new()
                };
                elements(&row.children).map(|cell| element(cell, style.clone())).collect()
            };
            text::table(&elements(children).map(row).collect::<Vec<Vec<_>>>())
        }
    }
}

fn elements(nodes: &[MarkdownNode]) -> impl Iterator<Item = &MarkdownElement> {
    nodes.iter().filter_map(|node| match node {
        MarkdownNode::Element(element) => Some(element),
        MarkdownNode::Text(_) => None,
    })
}

fn indent(text: &str, first: &str, rest: &str) -> String {
    format!("{first}{}", text.trim_end_matches('\n').replace('\n', &format!("\n{rest}")))
}
