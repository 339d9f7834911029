//! Changing one key of a Markdown file's frontmatter, and no other byte.
//!
//! This works on lines, because many role files are not YAML as a whole.

use serde_json::Value;

use super::keys::{self, Key};
use super::values;
use crate::base::files::frontmatter::{Document, mapping};
use crate::base::files::{Fault, with_unix_line_ends};
use crate::resources::Selection;

/// Sets `key`, or with null removes it. The new value is laid out like the old one.
pub fn set(text: &str, key: &str, value: &Value) -> Result<String, Fault> {
    let document = Document::split(text)?;
    let block = document.blocks(keys::matters).into_iter().find(|block| block.key == key);
    let span = block.map_or(document.yaml.end..document.yaml.end, |block| block.span);
    let lines =
        if value.is_null() { String::new() } else { render(key, value, &text[span.clone()]) };
    Ok([&text[..span.start], &lines, &text[span.end..]].concat())
}

pub fn set_body(text: &str, body: &str) -> Result<String, Fault> {
    let old = Document::split(text)?.body;
    let head = text[..text.len() - old.len()].trim_end_matches('\n');
    let gap = &old[..old.len() - old.trim_start_matches('\n').len()];
    Ok(format!("{head}\n{gap}{}\n", with_unix_line_ends(body.trim().into())))
}

fn render(key: &str, value: &Value, old: &str) -> String {
    let mut lines = old.lines();
    let (first, comment) = split_comment(lines.next().unwrap_or_default());
    let inline = first.split_once(':').unwrap_or_default().1.trim();
    let below: Vec<_> = lines.collect();
    let is_block = inline.is_empty() && !below.is_empty();
    let is_text = inline.starts_with(['|', '>', '"', '\'']);

    let items: Vec<_> = match value {
        Value::Array(items) if is_block => {
            items.iter().map(|it| format!("- {}", flow(it))).collect()
        }
        Value::Object(map) if is_block => map.iter().map(|(key, it)| entry(key, it)).collect(),
        _ => Vec::new(),
    };
    if let Some(sample) = below.iter().find(|line| !is_remark(line)).filter(|_| !items.is_empty()) {
        let indent = &sample[..sample.len() - sample.trim_start().len()];
        let indent = if indent.is_empty() && value.is_object() { "  " } else { indent };
        let items: String = items.iter().map(|item| item_lines(item, indent, &below)).collect();
        let lost = lost_comments(&below, &items);
        return format!("{key}:{comment}\n{items}{lost}");
    }
    let was_csv = !inline.is_empty()
        && !inline.starts_with(['[', '{'])
        && !matches!(inline, "true" | "false");
    let written = match with_commas(key, value).filter(|_| was_csv) {
        Some(names) => scalar(&names, false),
        None => value.as_str().map_or_else(|| flow(value), |text| scalar(text, false)),
    };
    let lost = if is_text { String::new() } else { lost_comments(&below, "") };
    format!("{key}: {written}{comment}\n{lost}")
}

/// A list as names with commas between, if that means the same. `skills: all` is not `[all]`.
fn with_commas(key: &str, list: &Value) -> Option<String> {
    let names: Vec<String> = serde_json::from_value(list.clone()).ok()?;
    let text = names.join(", ");
    let is_same = !names.is_empty()
        && Key::of(key) != Some(Key::Model)
        && values::selection(&text.as_str().into()) == Ok(Selection::Named(names));
    is_same.then_some(text)
}

/// The comments of `old` that are not in `kept`, each on a line of its own.
fn lost_comments(old: &[&str], kept: &str) -> String {
    let comments =
        old.iter().map(|line| if is_remark(line) { line } else { split_comment(line).1 });
    comments.filter(|it| !kept.contains(it.trim())).map(|it| format!("{it}\n")).collect()
}

/// An item that was there before keeps its line and the comments above it.
fn item_lines(item: &str, indent: &str, old: &[&str]) -> String {
    let Some(at) = old.iter().position(|line| split_comment(line).0.trim() == item) else {
        return format!("{indent}{item}\n");
    };
    let remarks = old[..at].iter().rev().take_while(|line| is_remark(line)).count();
    old[at - remarks..=at].iter().map(|line| format!("{line}\n")).collect()
}

fn is_remark(line: &str) -> bool {
    line.trim_start().starts_with('#') || line.trim().is_empty()
}

/// A `#` begins a comment if the line means the same without it.
fn split_comment(line: &str) -> (&str, &str) {
    let meaning = |text: &str| yaml_serde::from_str::<yaml_serde::Value>(text).ok();
    let mut cuts = line.match_indices(" #").map(|(at, _)| line[..at].trim_end().len()).take(16);
    let cut = cuts.find(|&at| meaning(&line[..at]).is_some_and(|it| Some(it) == meaning(line)));
    line.split_at(cut.unwrap_or(line.len()))
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text, true),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            format!(
                "{{{}}}",
                map.iter().map(|(key, it)| entry(key, it)).collect::<Vec<_>>().join(", ")
            )
        }
        other => other.to_string(),
    }
}

fn entry(key: &str, value: &Value) -> String {
    format!("{}: {}", scalar(key, true), flow(value))
}

/// Bare if it reads back as itself, and else quoted.
fn scalar(text: &str, in_flow: bool) -> String {
    let is_safe = !text.contains(|it: char| it.is_control() || in_flow && ",[]{}".contains(it));
    if is_safe
        && mapping(&format!("key: {text}"))
            .is_ok_and(|read| read.get("key").is_some_and(|it| it == text))
    {
        return text.into();
    }
    // JSON leaves these as they are, but to YAML they break the line or are no text at all.
    let escaped = |it: char| match it {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(it))
        }
        _ => it.into(),
    };
    Value::from(text).to_string().chars().map(escaped).collect()
}
