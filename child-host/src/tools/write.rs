//! `write`: a whole file, saved the way that the file it replaces was.

use std::io;

use brood_protocol::ToolOutput;
use memchr::memmem;
use serde::Deserialize;

use super::change::{Changed, Current, change};
use super::line_endings::{self, Ending};
use super::masks::{Original, has_mask};
use super::seen::Extent;
use super::text::{self, BOM};
use super::{Action, Builtin, Failure, Files, arguments, output, read};

/// What a model is shown in place of a file's own text, and what each stands for.
const PLACEHOLDERS: [(&str, &str); 3] = [
    (read::FILE_GOES_ON, "the rest of the file"),
    (read::LINE_GOES_ON, "the rest of a line"),
    (output::MIDDLE_IS_CUT, "the middle of an output"),
];

pub static WRITE: Builtin = Builtin {
    name: "write",
    description: "Creates or overwrites a file, and any missing directories above it.",
    schema: r#"{"type":"object","properties":{
        "path":{"type":"string"},
        "content":{"type":"string"}
    },"required":["path","content"]}"#,
    action: Action::Change(write),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    path: String,
    content: String,
}

fn write(files: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let Write { path, content } = arguments::parse(arguments)?;
    let cannot = Failure::cannot("write", &path);
    if path.ends_with('/') {
        return Err(cannot(io::Error::other("it names a directory")));
    }
    let decide = |current: Option<Current<'_>>| {
        let mut content = content.clone();
        if has_mask(&content) {
            let original =
                Original::new(current.as_ref().map_or(&[], |it| it.content), files.secrets);
            content = original.restore(&content).map_err(io::Error::other)?;
        }
        let Some(Current { content: old, unseen }) = current else {
            return Ok(content.into_bytes());
        };
        let new = in_style_of(old, &content).map_err(io::Error::other)?;
        match unseen {
            Some(unseen) if new != old => Err(io::Error::other(unseen)),
            _ => Ok(new),
        }
    };
    let Changed { bytes, note } = change(files, &path, Extent::Whole, decide).map_err(cannot)?;
    Ok(ToolOutput::text(format!("Wrote {bytes} bytes to {path}.{note}")))
}

/// `content` with the byte order mark and line endings of `old`, unless something would be lost.
fn in_style_of(old: &[u8], content: &str) -> Result<Vec<u8>, String> {
    text::check_changeable(old, content)?;
    if let Some(line) = text::first_foreign_line(old) {
        return Err(format!(
            "line {line} is not UTF-8, so its encoding would be lost. Use `edit`, or a command \
             that keeps its encoding"
        ));
    }
    check_not_copied_from_view(old, content)?;
    let (bom, old, content) = match old.strip_prefix(BOM.as_bytes()) {
        Some(old) => (BOM, old, content.strip_prefix(BOM).unwrap_or(content)),
        None => ("", old, content),
    };
    // Where the file has no CRLF to restore, any that the model wrote are meant.
    let body = match memmem::find(old, b"\r\n") {
        Some(_) => &line_endings::restore(old, content.as_bytes(), Ending::CrLf),
        None => content.as_bytes(),
    };
    Ok([bom.as_bytes(), body].concat())
}

/// Refuses content with marks that a tool added when it showed the file.
fn check_not_copied_from_view(old: &[u8], content: &str) -> Result<(), String> {
    for (mark, meaning) in PLACEHOLDERS {
        if content.matches(mark).count() > memmem::find_iter(old, mark).count() {
            return Err(format!(
                "`{mark}` is what you are shown in place of {meaning}, which would be lost. Use \
                 `edit` on the text around it"
            ));
        }
    }
    let is_numbered = |(line, number): (&str, usize)| line.starts_with(&format!("{number}\t"));
    // Lines of `old` with numbers before them, and not a new table whose first column counts.
    let first_line =
        old.strip_prefix(BOM.as_bytes()).unwrap_or(old).split(|it| b"\r\n".contains(it)).next();
    let repeats_first = content.lines().next().and_then(|it| it.strip_prefix("1\t"));
    if !old.is_empty()
        && repeats_first.map(str::as_bytes) == first_line
        && content.lines().zip(1..).all(is_numbered)
    {
        return Err("each line begins with read's line number. Leave those out".into());
    }
    Ok(())
}
