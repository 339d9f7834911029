//! Markdown as a tree that can load nothing and run nothing.

use brood_protocol::api::{MarkdownElement, MarkdownNode, MarkdownTag};
use pulldown_cmark::{Event, Options, Parser, Tag};

/// Deeper elements give their text to the one around them, so that no reader overflows its stack.
const MAX_DEPTH: usize = 24;
const LINK_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

pub fn markdown(text: &str) -> Vec<MarkdownNode> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    children(&mut Parser::new_ext(text, options), 0)
}

/// Reads up to the end of the element that is open.
fn children(events: &mut Parser<'_>, depth: usize) -> Vec<MarkdownNode> {
    let (mut nodes, mut flattened) = (Vec::new(), 0_usize);
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth >= MAX_DEPTH => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::Start(tag) => nodes.push(enclose(tag, children(events, depth + 1))),
            Event::End(_) => break,
            Event::Code(code) => {
                let code = vec![MarkdownNode::Text(code.into_string())];
                nodes.push(MarkdownNode::Element(element(MarkdownTag::Code, code)));
            }
            Event::Rule => nodes.push(MarkdownNode::Element(element(MarkdownTag::Rule, vec![]))),
            // Models break a line where they mean it to be broken.
            Event::SoftBreak | Event::HardBreak => push_text(&mut nodes, "\n"),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => push_text(&mut nodes, &text),
            Event::TaskListMarker(_) => {}
        }
    }
    nodes
}

fn push_text(nodes: &mut Vec<MarkdownNode>, text: &str) {
    match nodes.last_mut() {
        Some(MarkdownNode::Text(earlier)) => earlier.push_str(text),
        _ => nodes.push(MarkdownNode::Text(text.into())),
    }
}

fn element(tag: MarkdownTag, children: Vec<MarkdownNode>) -> MarkdownElement {
    MarkdownElement { tag, href: None, number: None, children }
}

fn enclose(tag: Tag<'_>, mut children: Vec<MarkdownNode>) -> MarkdownNode {
    let (tag, number) = match tag {
        Tag::Link { dest_url: target, .. } | Tag::Image { dest_url: target, .. } => {
            let is_safe = LINK_SCHEMES.iter().any(|it| target.starts_with(it));
            if children.is_empty() {
                push_text(&mut children, &target);
            } else if !is_safe && children != [MarkdownNode::Text(target.to_string())] {
                // Often a file's path, which the reader still needs.
                push_text(&mut children, &format!(" ({target})"));
            }
            let href = is_safe.then(|| target.into_string());
            let link = MarkdownElement { href, ..element(MarkdownTag::Link, children) };
            return MarkdownNode::Element(link);
        }
        Tag::Heading { level, .. } => (MarkdownTag::Heading, Some(level as u64)),
        Tag::List(first) => (MarkdownTag::List, first),
        Tag::BlockQuote(_) => (MarkdownTag::Quote, None),
        Tag::CodeBlock(_) => (MarkdownTag::CodeBlock, None),
        Tag::Item => (MarkdownTag::Item, None),
        Tag::Table(_) => (MarkdownTag::Table, None),
        Tag::TableHead => (MarkdownTag::HeadRow, None),
        Tag::TableRow => (MarkdownTag::Row, None),
        Tag::TableCell => (MarkdownTag::Cell, None),
        Tag::Emphasis => (MarkdownTag::Emphasis, None),
        Tag::Strong => (MarkdownTag::Strong, None),
        Tag::Strikethrough => (MarkdownTag::Strikethrough, None),
        _ => (MarkdownTag::Paragraph, None),
    };
    MarkdownNode::Element(MarkdownElement { number, ..element(tag, children) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn html_stays_text_and_only_web_links_have_a_target() {
        let parsed = markdown("<b>a</b> [b](javascript:go) ![c](https://example.com/c.png)");
        let children = json!([
            "<b>a</b> ",
            {"tag": "link", "children": ["b (javascript:go)"]},
            " ",
            {"tag": "link", "href": "https://example.com/c.png", "children": ["c"]},
        ]);
        assert_eq!(json!(parsed), json!([{"tag": "paragraph", "children": children}]));
    }

    #[test]
    fn deep_nesting_keeps_its_text_and_can_be_read_back() {
        let json = json!(markdown(&format!("{} deep", ">".repeat(10_000)))).to_string();
        assert!(json.contains("deep"));
        serde_json::from_str::<Vec<MarkdownNode>>(&json).expect("it is shallow enough");
    }
}
