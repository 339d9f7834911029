//! HTML as Markdown, in bounded time and memory.

use std::collections::HashMap;
use std::io;

use htmd::element_handler::Handlers;
use htmd::node::Node;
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

const MAX_SPAN: usize = 200;
const MAX_CELL_BYTES: usize = 2000;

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
        bare_pre_as_code_block: true,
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
        if count * widest > MAX_TABLE_CELLS {
            return Some(left_out());
        }
        uneven_table(handlers, element).map(Into::into).or_else(|| handlers.fallback(element))
    };
    // Without their tags, `2<sup>10</sup>` would read as 210, and a struck price as the price.
    let tagged = |handlers: &dyn Handlers, &Element { node, tag, context, .. }: &Element| {
        Some(format!("<{tag}>{}</{tag}>", handlers.walk_children_content(node, context)).into())
    };
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(UNSEEN_TAGS.into());
    let converter = converter.add_handler(vec!["del", "s", "strike", "sub", "sup"], tagged);
    let converter = converter.add_handler(vec!["blockquote", "li"], bounded);
    let converter = converter.add_handler(vec!["table"], table).build();
    let tree = converter.html_to_tree(html)?;
    Ok(pointers(&tree.root()) + &without_inline_data(&converter.convert(&tree)?))
}

/// Where the page's head sends a browser, since the head is not shown.
fn pointers(page: &Node<'_>) -> String {
    let attribute = |node: Node<'_>, name| node.attr(name).map(|it| it.to_string());
    let is_refresh =
        |it: &Node<'_>| it.attr("http-equiv").is_some_and(|it| it.eq_ignore_ascii_case("refresh"));
    let refresh = page.find(is_refresh).and_then(|it| attribute(it, "content"));
    let next = refresh.as_ref().and_then(|it| it.split_once('='));
    let next =
        next.map(|(_, url)| format!("[It redirects to {}]\n", url.trim_matches([' ', '\''])));
    let base = page.find(|it| it.tag_name() == Some("base")).and_then(|it| attribute(it, "href"));
    next.into_iter().chain(base.map(|url| format!("[Its links are relative to {url}]\n"))).collect()
}

/// A table with no heading or with cells that span, as a grid in which such a cell is repeated.
/// One that lays a page out, with other tables or long cells, gives `None`.
fn uneven_table(
    handlers: &dyn Handlers,
    &Element { node, context, .. }: &Element,
) -> Option<String> {
    let has =
        |wanted: fn(&Node<'_>) -> bool| node.children().iter().any(|it| it.find(wanted).is_some());
    let spans = has(|it| it.attr("colspan").is_some() || it.attr("rowspan").is_some());
    if has(|it| it.tag_name() == Some("table")) || (has(|it| it.tag_name() == Some("th")) && !spans)
    {
        return None;
    }
    // For each column, its text and how many more rows have it.
    let (mut columns, mut text) = (Vec::<(String, usize)>::new(), "\n\n".to_owned());
    for section in &node.children() {
        if section.tag_name() == Some("caption") {
            text += &(handlers.walk_children_content(&section, context) + "\n\n");
        }
        for row in section.children().iter().filter(|it| it.tag_name() == Some("tr")) {
            let mut at = 0;
            for cell in
                row.children().iter().filter(|it| matches!(it.tag_name(), Some("td" | "th")))
            {
                let span = |name| {
                    cell.attr(name).and_then(|it| it.parse().ok()).unwrap_or(1).clamp(1, MAX_SPAN)
                };
                let content = Some(handlers.walk_children_content(&cell, context))
                    .filter(|it| it.len() < MAX_CELL_BYTES)?;
                let content =
                    Vec::from_iter(content.split_whitespace()).join(" ").replace('|', "\\|");
                at += columns.iter().skip(at).take_while(|it| it.1 > 0).count();
                let end = Some(at + span("colspan")).filter(|it| *it <= MAX_SPAN)?;
                columns.resize(columns.len().max(end), Default::default());
                columns[at..end].fill((content, span("rowspan")));
                at = end;
            }
            for (content, rows) in &mut columns {
                text.extend(["| ", if *rows > 0 { content } else { "" }, " "]);
                *rows = rows.saturating_sub(1);
            }
            text += "|\n";
            if text.len() > MAX_BLOCK_BYTES {
                return None;
            }
        }
    }
    Some(text + "\n")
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

#[cfg(test)]
mod tests {
    use super::from_html;

    #[test]
    fn keeps_the_markup_that_changes_a_fact() {
        let html = "2<sup>10</sup> for <del>20</del> 10";
        assert_eq!(from_html(html).unwrap(), html);
    }

    #[test]
    fn tells_where_the_head_leads_and_keeps_preformatted_text() {
        let html =
            "<meta http-equiv=Refresh content='0; URL=/new?a=b'><base href=/v2/><pre>a\n  b</pre>";
        let shown =
            "[It redirects to /new?a=b]\n[Its links are relative to /v2/]\n```\na\n  b\n```";
        assert_eq!(from_html(html).unwrap(), shown);
    }

    #[test]
    fn each_cell_stays_under_its_heading() {
        let html =
            "<table><tr><th>A<th colspan=2>B<tr><td rowspan=2>1<td><td>2<tr><td>3<td>4</table>";
        assert_eq!(from_html(html).unwrap(), "| A | B | B |\n| 1 |  | 2 |\n| 1 | 3 | 4 |");
        assert_eq!(from_html("<table><tr><td><td>x</table>").unwrap(), "|  | x |");
    }
}
