//! Diffs for a terminal.

use brood_protocol::api::{DiffLine, DiffLineKind, FileDiff};
use console::Style;

use super::text;

/// Whether lines are coloured.
#[derive(Clone, Copy)]
pub enum Colour {
    Never,
    ForStdout,
    ForStderr,
}

/// The path, and then each line behind its sign, so that no line can pass for anything else.
pub fn draw(FileDiff { path, is_whole_file, lines }: &FileDiff, colour: Colour) -> Vec<String> {
    let plain = match colour {
        Colour::Never => Style::new().force_styling(false),
        Colour::ForStdout => Style::new().for_stdout(),
        Colour::ForStderr => Style::new().for_stderr(),
    };
    let line = |DiffLine { kind, parts }: &DiffLine| {
        let (sign, style) = match kind {
            DiffLineKind::Same => (" ", plain.clone()),
            DiffLineKind::Removed => ("-", plain.clone().red()),
            DiffLineKind::Added => ("+", plain.clone().green()),
            DiffLineKind::Note => ("\\ ", plain.clone().dim()),
        };
        let parts = parts.iter().enumerate().map(|(index, part)| {
            let style = if index == 1 { style.clone().reverse() } else { style.clone() };
            let stretches: Vec<_> = part.split('\t').map(text::line).collect();
            style.apply_to(stretches.join("\t")).to_string()
        });
        format!("{}{}", style.apply_to(sign), parts.collect::<String>())
    };
    let whole = if *is_whole_file { " (the whole file)" } else { "" };
    let heading = plain.clone().bold().apply_to(format!("path: {}{whole}", text::line(path)));
    [heading.to_string()].into_iter().chain(lines.iter().map(line)).collect()
}
