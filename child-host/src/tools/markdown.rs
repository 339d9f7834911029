//! HTML as Markdown, in bounded time and memory.

use std::collections::HashMap;
use std::io;

use htmd::element_handler::Handlers;
use htmd::options::{NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};

/// The parser slows down with each level.
const MAX_NESTING: usize = 1000;

/// So many tags of one name may lack an end, as a script's `a<b` does, and count for nothing.
const STRAY_TAGS: usize = 50;

/// Each level of a quote or a list lengthens all its lines, so a small page could fill the memory.
const MAX_BLOCK_BYTES: usize = 2 << 20;

/// Each row of a table gets as many cells as the longest has.
const MAX_TABLE_CELLS: usize = 4 << 20;

const UNSEEN_TAGS: [&str; 7] = ["head", "iframe", "noscript", "script", "style", "svg", "template"];

/// These need no end tag.
#[rustfmt::skip]
const UNNESTED_TAGS: &[&str] = &[
    "a", "area", "br", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option", "p",
    "path", "source", "td", "th", "tr", "wbr",
];

pub fn from_html(html: &str) -> io::Result<String> {
    if is_too_deep(html) {
        return Err(io::Error::other(format!("it nests its HTML over {MAX_NESTING} deep")));
    }
    let options = Options {
        pad_table_cells: false,
        nesting_depth_limit: NestingDepthLimit::Error(2 * MAX_NESTING),
        ..Options::default()
    };
    let bounded = |handlers: &dyn Handlers, element: &Element| {
        let block = handlers.fallback(element)?;
        Some(if block.content.len() > MAX_BLOCK_BYTES { left_out() } else { block })
    };
    let table = |handlers: &dyn Handlers, element: &Element| {
        let (mut count, mut widest) = (0, 0);
        for section in &element.node.children() {
            for row in &section.children() {
                (count, widest) = (count + 1, row.children().len().max(widest));
            }
        }
        if count * widest > MAX_TABLE_CELLS { Some(left_out()) } else { handlers.fallback(element) }
    };
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(UNSEEN_TAGS.into());
    let converter = converter.add_handler(vec!["blockquote", "li"], bounded);
    Ok(without_inline_data(&converter.add_handler(vec!["table"], table).build().convert(html)?))
}

fn left_out() -> htmd::element_handler::HandlerResult {
    "\n\n[A block is left out, since it is too large.]\n\n".to_owned().into()
}

/// An estimate, made before any parser sees the text.
fn is_too_deep(html: &str) -> bool {
    let (mut open, mut depth) = (HashMap::<String, usize>::new(), 0);
    for tag in html.split('<').skip(1) {
        let closed = tag.strip_prefix('/');
        let name = closed.unwrap_or(tag).split(['>', '/', ' ', '\t', '\r', '\n']).next();
        let name = name.unwrap_or_default().to_ascii_lowercase();
        let is_name = name.starts_with(|it: char| it.is_ascii_alphabetic());
        if !is_name || UNNESTED_TAGS.contains(&name.as_str()) {
            continue;
        }
        let count = open.entry(name).or_default();
        match closed {
            None => (*count, depth) = (*count + 1, depth + usize::from(*count >= STRAY_TAGS)),
            Some(_) if *count > 0 => {
                (*count, depth) = (*count - 1, depth - usize::from(*count > STRAY_TAGS))
            }
            Some(_) => {}
        }
        if depth > MAX_NESTING {
            return true;
        }
    }
    false
}

/// An inline image can fill several pages.
fn without_inline_data(markdown: &str) -> String {
    let mut parts = markdown.split("](data:");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        text += "](data:";
        text += &part[part.find(')').unwrap_or(0)..];
    }
    text
}
