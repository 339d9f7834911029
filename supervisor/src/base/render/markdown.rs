//! Markdown as a tree that can load nothing and run nothing.

use std::ops::Range;

use brood_protocol::api::{MarkdownElement, MarkdownNode, MarkdownTag};
use pulldown_cmark::{Event, OffsetIter, Options, Parser, Tag, TagEnd};

/// Deeper elements give their text to the one around them, so that no reader overflows its stack.
const MAX_DEPTH: usize = 24;
const LINK_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

/// Unicode reserves it for a program's own use, and Markdown takes it for a letter.
const FILLER: char = '\u{fdd0}';

pub fn markdown(text: &str) -> Vec<MarkdownNode> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let source = with_fillers(text);
    children(&mut Parser::new_ext(&source, options).into_offset_iter(), &source, 0)
}

/// CommonMark wants a space beside `**` where punctuation is on its other side, and Chinese and
/// Japanese have no spaces. A filler stands between the two while the text is parsed.
fn with_fillers(text: &str) -> String {
    let is_punctuation = |it: char| !it.is_alphanumeric() && !it.is_whitespace() && it != '\\';
    let (mut filled, mut rest) = (String::new(), text);
    while let Some(start) = rest.find('*') {
        let (before, after) = (&rest[..start], rest[start..].trim_start_matches('*'));
        let sides = before.chars().next_back().zip(after.chars().next());
        let sides = sides.filter(|(left, right)| !left.is_ascii() || !right.is_ascii());
        let filler = |(side, other): (char, char)| {
            (is_punctuation(side) && other.is_alphanumeric()).then_some(FILLER)
        };
        filled.push_str(before);
        filled.extend(sides.and_then(filler));
        filled.push_str(&rest[start..rest.len() - after.len()]);
        filled.extend(sides.and_then(|(left, right)| filler((right, left))));
        rest = after;
    }
    filled + rest
}

/// The marks around what only looks like emphasis, as in `__init__`, `2*3*4` and `src/*/*.rs`.
fn literal_marks<'a>(tag: &Tag<'_>, source: &'a str, place: Range<usize>) -> Option<&'a str> {
    let written = &source[place.clone()];
    let width = match tag {
        Tag::Strong => 2,
        Tag::Emphasis => 1,
        Tag::Strikethrough if !written.starts_with("~~") => return Some("~"),
        _ => return None,
    };
    let (marks, inner) = written.split_at_checked(width)?;
    let (before, after) = (&source[..place.start], &source[place.end..]);
    let is_letter = |it: char| it.is_ascii_alphanumeric();
    let is_name = marks == "__" && !inner.contains(' ');
    let is_product = before.ends_with(is_letter) && after.starts_with(is_letter);
    let is_glob = before.ends_with('/') && inner.starts_with(['/', '.']);
    (is_name || is_product || is_glob).then_some(marks)
}

/// Reads up to the end of the element that is open.
fn children(events: &mut OffsetIter<'_>, source: &str, depth: usize) -> Vec<MarkdownNode> {
    let (mut nodes, mut flattened) = (Vec::new(), 0_usize);
    let mut read_to = 0;
    while let Some((event, place)) = events.next() {
        match event {
            Event::Start(_) if depth >= MAX_DEPTH => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::Start(tag) => {
                let inner = children(events, source, depth + 1);
                read_to = place.end;
                match literal_marks(&tag, source, place.clone()) {
                    Some(marks) => {
                        push_text(&mut nodes, marks);
                        nodes.extend(inner);
                        push_text(&mut nodes, marks);
                    }
                    None => nodes.push(enclose(tag, &source[place], inner)),
                }
            }
            // The parser drops the cells that a row has beyond its table's head.
            Event::End(TagEnd::TableRow) => {
                let rest = source.get(read_to..place.end).unwrap_or_default();
                let rest = rest.trim_matches(|it: char| it == '|' || it.is_whitespace());
                if let Some(MarkdownNode::Element(cell)) =
                    nodes.last_mut().filter(|_| !rest.is_empty())
                {
                    push_text(&mut cell.children, &format!(" | {rest}"));
                }
                break;
            }
            Event::End(_) => break,
            Event::Code(code) => {
                let code = vec![MarkdownNode::Text(code.replace(FILLER, ""))];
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
    let text = text.replace(FILLER, "");
    match nodes.last_mut() {
        Some(MarkdownNode::Text(earlier)) => earlier.push_str(&text),
        _ => nodes.push(MarkdownNode::Text(text)),
    }
}

fn element(tag: MarkdownTag, children: Vec<MarkdownNode>) -> MarkdownElement {
    MarkdownElement { tag, href: None, number: None, children }
}

fn enclose(tag: Tag<'_>, written: &str, mut children: Vec<MarkdownNode>) -> MarkdownNode {
    let (tag, number) = match tag {
        Tag::Link { dest_url: target, .. } | Tag::Image { dest_url: target, .. } => {
            let is_safe = LINK_SCHEMES.iter().any(|it| target.starts_with(it));
            if children.is_empty() {
                push_text(&mut children, &target);
            } else if !is_safe && children != [MarkdownNode::Text(target.to_string())] {
                // Often a file's path, which the reader still needs.
                push_text(&mut children, &format!(" ({target})"));
            }
            let href = is_safe.then(|| target.replace(FILLER, ""));
            let link = MarkdownElement { href, ..element(MarkdownTag::Link, children) };
            return MarkdownNode::Element(link);
        }
        Tag::Heading { level, .. } => (MarkdownTag::Heading, Some(level as u64)),
        Tag::List(first) => {
            count_on_if_alike(&mut children, first);
            (MarkdownTag::List, first)
        }
        Tag::BlockQuote(_) => (MarkdownTag::Quote, None),
        Tag::CodeBlock(_) => (MarkdownTag::CodeBlock, None),
        Tag::Item => {
            let number = written.trim_start().split(|it: char| !it.is_ascii_digit()).next();
            (MarkdownTag::Item, number.and_then(|it| it.parse().ok()))
        }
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

/// An item keeps the number that it was given, which may refer to another list. A list that gives
/// each the same one means them to be counted.
fn count_on_if_alike(items: &mut [MarkdownNode], first: Option<u64>) {
    let Some(first) = first else { return };
    if items.iter().all(|it| matches!(it, MarkdownNode::Element(it) if it.number == Some(first))) {
        for (number, item) in (first..).zip(items) {
            if let MarkdownNode::Element(item) = item {
                item.number = Some(number);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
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

    /// The text, with each element in brackets after its number.
    fn outline(nodes: &[MarkdownNode]) -> String {
        let node = |node: &MarkdownNode| match node {
            MarkdownNode::Text(text) => text.clone(),
            MarkdownNode::Element(it) => {
                format!(
                    "{}[{}]",
                    it.number.map(|it| it.to_string()).unwrap_or_default(),
                    outline(&it.children)
                )
            }
        };
        nodes.iter().map(node).collect()
    }

    #[test]
    fn an_answer_keeps_its_meaning() {
        for (text, expected) in [
            ("1. a\n5. b", "1[1[a]5[b]]"),
            ("> 1. a\n> 1. b", "[1[1[a]2[b]]]"),
            ("- 7 a", "[[7 a]]"),
            (
                "**注意：**请看**“这个”**和**`a`**，`：*好`",
                "[[注意：]请看[“这个”]和[[a]]，[：*好]]",
            ),
            ("a/__init__.py 2*3*4 src/*/*.rs ~5~", "[a/__init__.py 2*3*4 src/*/*.rs ~5~]"),
            ("*a* **b**/**c** __d e__ ~~f~~", "[[a] [b]/[c] [d e] [f]]"),
            ("|a|b|\n|-|-|\n|c|d|e|\n|f|\n|g|h|", "[[[a][b]][[c][d | e]][[f][]][[g][h]]]"),
        ] {
            assert_eq!(outline(&markdown(text)), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(22),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_letter_is_lost_or_added(text in "(\\|a\\|\n\\|-\\|\n)?[好：*_|/> \n-]{0,24}") {
            let shown = outline(&markdown(&text));
            prop_assert_eq!(shown.matches('好').count(), text.matches('好').count());
            prop_assert!(!shown.contains(FILLER));
        }
    }

    #[test]
    fn deep_nesting_keeps_its_text_and_can_be_read_back() {
        let json = json!(markdown(&format!("{} deep", ">".repeat(10_000)))).to_string();
        assert!(json.contains("deep"));
        serde_json::from_str::<Vec<MarkdownNode>>(&json).expect("it is shallow enough");
    }
}
