//! Text for a terminal. What a model or a tool wrote is shown, and never acted on.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Usage};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::markdown;

/// Writes bytes to stdout: exactly as they are to a pipe or a file, and as text to a terminal.
pub fn print_bytes(bytes: &[u8]) -> Result<(), Error> {
    if io::stdout().is_terminal() {
        return write(lines(&String::from_utf8_lossy(bytes)).as_bytes());
    }
    write(bytes)
}

/// Writes a line to stdout.
pub fn print(line: impl Display) -> Result<(), Error> {
    write(format!("{line}\n").as_bytes())
}

fn write(bytes: &[u8]) -> Result<(), Error> {
    io::stdout().write_all(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ErrorCode::Disconnected.with(""),
        _ => ErrorCode::Internal.with(format!("cannot write to stdout: {error}")),
    })
}

pub fn print_json(value: &impl Serialize) -> Result<(), Error> {
    print(serde_json::to_string(value).map_err(|error| ErrorCode::Internal.with(error))?)
}

/// Writes a run's answer: exactly as it is to a pipe or a file, and rendered to a terminal.
pub fn print_answer(answer: &str) -> Result<(), Error> {
    let answer = answer.strip_suffix('\n').unwrap_or(answer);
    if io::stdout().is_terminal() { print(markdown::draw(answer)) } else { print(answer) }
}

/// Writes a line to stderr, if anything still reads it.
pub fn tell(line: impl Display) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

/// `text` with its line breaks and tabs, and every other control character spelled out.
pub fn lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// `text` on one line.
pub fn line(text: &str) -> String {
    escape(text, &[])
}

/// The start of `text`, on one line of at most `width` columns.
pub fn brief(text: &str, width: usize) -> String {
    let start = &text[..text.floor_char_boundary(width * 4)];
    console::truncate_str(&line(&start.trim().replace('\t', " ")), width, "…").into_owned()
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut follows_ascii = true;
    for character in text.chars() {
        // These reorder or hide the text around them.
        let disguises = matches!(
            character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
        );
        // Emoji and some scripts need the joiners, and no command does.
        let disguises = disguises || follows_ascii && matches!(character, '\u{200c}' | '\u{200d}');
        follows_ascii = character.is_ascii();
        if (character.is_control() || disguises) && !kept.contains(&character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A duration in its largest unit.
pub fn age(age: Duration) -> String {
    match age.as_secs() {
        0 => format!("{}ms", age.as_millis()),
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The tokens that count against a budget, and their cost if it is known.
pub fn spend(usage: &Usage) -> String {
    let tokens = match usage.budgeted_tokens() {
        tokens @ ..10_000 => format!("{tokens} tokens"),
        tokens => format!("{}k tokens", tokens / 1000),
    };
    usage.cost.map_or_else(|| tokens.clone(), |cost| format!("{tokens}, ${cost:.4}"))
}

/// A model, after the runner that uses it if there is one.
pub fn runs_on(runner: &Option<String>, cluster: &Option<String>, model: &str) -> String {
    let engine = match runner {
        Some(runner) if model.is_empty() => runner.clone(),
        Some(runner) => format!("{runner} on {model}"),
        None => model.into(),
    };
    match cluster {
        Some(cluster) => format!("{engine} in cluster {cluster}").trim_start().into(),
        None => engine,
    }
}

/// Rows with their columns lined up.
pub fn table<R: AsRef<[String]>>(rows: &[R]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.as_ref().get(column));
        cells.map(|cell| console::measure_text_width(cell)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let row = |row: &R| {
        let cells =
            row.as_ref().iter().zip(&widths).map(|(cell, &width)| {
                console::pad_str(cell, width, console::Alignment::Left, None)
            });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(row).collect::<Vec<_>>().join("\n")
}

/// The value that has this name on the wire, in any letter case.
pub fn named<T: DeserializeOwned>(name: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(name.to_lowercase().into())
}

/// The name that a value has on the wire, such as `end_turn`.
pub fn name(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|name| name.as_str().map(Into::into))
        .unwrap_or_default()
}
