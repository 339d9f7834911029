//! `write` and `edit`. Both replace a file in one step, and keep its mode, BOM and line endings.
//!
//! They work on bytes, so whatever an edit does not name stays as it was, UTF-8 or not.

use std::io::{self, ErrorKind, Read};

use brood_protocol::ToolOutput;
use memchr::{memchr, memchr_iter, memmem};
use serde::Deserialize;

use super::{Action, Builtin, Failure, arguments};
use crate::Reach;
use crate::linux::files;

const BOM: &str = "\u{feff}";
const MAX_EDITED_BYTES: usize = 64 << 20;

/// How much of a file `write` looks at to learn its line endings.
const SAMPLE_BYTES: u64 = 64 << 10;

pub static WRITE: Builtin = Builtin {
    name: "write",
    description: "Creates or overwrites a file, and any missing directories above it.",
    schema: r#"{"type":"object","properties":{
        "path":{"type":"string"},
        "content":{"type":"string"}
    },"required":["path","content"]}"#,
    action: Action::Change(write),
};

pub static EDIT: Builtin = Builtin {
    name: "edit",
    description: "Replaces text in a file. old_text must match exactly, without read's line \
        numbers, and only once unless replace_all is true.",
    schema: r#"{"type":"object","properties":{
        "path":{"type":"string"},
        "old_text":{"type":"string"},
        "new_text":{"type":"string"},
        "replace_all":{"type":"boolean"}
    },"required":["path","old_text","new_text"]}"#,
    action: Action::Change(edit),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    path: String,
    content: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    pub path: String,
    pub old_text: String,
    pub new_text: String,
    #[serde(default)]
    pub replace_all: bool,
}

fn write(reach: Reach<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let Write { path, mut content } = arguments::parse(arguments)?;
    let cannot = Failure::cannot("write", &path);
    if path.ends_with('/') {
        return Err(cannot(io::Error::other("it names a directory")));
    }
    let real = reach.writable(path.as_ref()).map_err(cannot)?;
    let (old, sample) = match load(reach, &real, SAMPLE_BYTES) {
        Ok((old, sample)) => (Some(old), sample),
        Err(error) if error.kind() == ErrorKind::NotFound => (None, Vec::new()),
        Err(error) => return Err(cannot(error)),
    };
    let mut endings = memchr_iter(b'\n', &sample).peekable();
    if endings.peek().is_some() && endings.all(|end| sample[..end].ends_with(b"\r")) {
        content = with_crlf(&content);
    }
    if sample.starts_with(BOM.as_bytes()) && !content.starts_with(BOM) {
        content.insert_str(0, BOM);
    }
    files::replace(&real, content.as_bytes(), old.as_ref()).map_err(cannot)?;
    Ok(ToolOutput::text(format!("Wrote {} bytes to {path}.", content.len())))
}

fn edit(reach: Reach<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let edit: Edit = arguments::parse(arguments)?;
    let apply = || {
        let real = reach.writable(edit.path.as_ref())?;
        let (old, bytes) = load(reach, &real, MAX_EDITED_BYTES as u64 + 1)?;
        let (edited, count) = edit.apply(&bytes).map_err(io::Error::other)?;
        files::replace(&real, &edited, Some(&old)).map(|()| count)
    };
    let count = apply().map_err(Failure::cannot("edit", &edit.path))?;
    let plural = if count == 1 { "" } else { "es" };
    Ok(ToolOutput::text(format!("Replaced {count} match{plural} in {}.", edit.path)))
}

fn load(
    reach: Reach<'_>,
    real: &std::path::Path,
    limit: u64,
) -> io::Result<(std::fs::Metadata, Vec<u8>)> {
    let ((file, _), mut bytes) = (reach.open(real)?, Vec::new());
    (&file).take(limit).read_to_end(&mut bytes)?;
    Ok((file.metadata()?, bytes))
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

impl Edit {
    /// The edited file and the number of matches. CRLF and LF match each other.
    pub fn apply(&self, file: &[u8]) -> Result<(Vec<u8>, usize), String> {
        const TOO_LARGE: &str = "files of over 64 MiB are not edited";
        if file.len() > MAX_EDITED_BYTES {
            return Err(TOO_LARGE.into());
        }
        if file.starts_with(b"\xff\xfe") || file.starts_with(b"\xfe\xff") {
            return Err("it is UTF-16. Convert it to UTF-8 first".into());
        }
        let text = Unified::new(file);
        let old = self.old_text.replace("\r\n", "\n");
        let starts = self.matches(&text.bytes, &old)?;

        let (lf, crlf) = (self.new_text.replace("\r\n", "\n"), with_crlf(&self.new_text));
        let (mut edited, mut copied) = (Vec::with_capacity(file.len()), 0);
        let last_ending = memchr::memrchr(b'\n', file);
        let mut ending = memchr(b'\n', file);
        for &start in &starts {
            let (start, end) = (text.original(start), text.original(start + old.len()));
            // New lines end as the line of the match does, or else as the line before it.
            if ending.is_some_and(|ending| ending < start) && last_ending >= Some(start) {
                ending = memchr(b'\n', &file[start..]).map(|distance| start + distance);
            }
            let is_crlf = ending.is_some_and(|ending| file[..ending].ends_with(b"\r"));
            edited.extend(&file[copied..start]);
            edited.extend(if is_crlf { &crlf } else { &lf }.as_bytes());
            copied = end;
            if edited.len() > MAX_EDITED_BYTES {
                return Err(TOO_LARGE.into());
            }
        }
        edited.extend(&file[copied..]);
        Ok((edited, starts.len()))
    }

    fn matches(&self, text: &[u8], old: &str) -> Result<Vec<usize>, String> {
        if old.is_empty() {
            return Err("`old_text` is empty. Use `write` to make a whole file".into());
        }
        let mut starts: Vec<_> = memmem::find_iter(text, old).collect();
        let Some(&first) = starts.first() else { return Err(explain_absence(text, old)) };
        if self.replace_all {
            return Ok(starts);
        }
        if starts.len() == 1 {
            // A second match may overlap the first.
            let next = memmem::find(&text[first + 1..], old.as_bytes());
            starts.extend(next.map(|distance| first + 1 + distance));
        }
        if starts.len() == 1 {
            return Ok(starts);
        }
        let lines: Vec<_> =
            starts.iter().take(10).map(|&at| line_of(text, at).to_string()).collect();
        Err(format!(
            "`old_text` matches {} times, first on lines {}. Include more of the text around it, \
             or set `replace_all`",
            starts.len(),
            lines.join(", ")
        ))
    }
}

fn line_of(text: &[u8], position: usize) -> usize {
    memchr_iter(b'\n', &text[..position]).count() + 1
}

/// Points to the nearest thing to `old`, which is not in `text`.
fn explain_absence(text: &[u8], old: &str) -> String {
    let visible = |bytes: &[u8]| -> Vec<u8> {
        bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
    };
    let first_line = old.trim().lines().next().unwrap_or_default().trim();
    let hint = if first_line.is_empty() {
        String::new()
    } else if let Some(start) = memmem::find(&visible(text), &visible(old.as_bytes())) {
        let mut positions = (0..text.len()).filter(|&at| !text[at].is_ascii_whitespace());
        let line = line_of(text, positions.nth(start).unwrap_or_default());
        format!(" The text at line {line} differs from it only in whitespace.")
    } else if let Some(start) = memmem::find(text, first_line.as_bytes()) {
        format!(" Its first line is at line {}, but what follows differs.", line_of(text, start))
    } else if old.contains('\u{fffd}') {
        " \u{fffd} stands for bytes that are not UTF-8, and cannot be matched.".into()
    } else {
        String::new()
    };
    format!("`old_text` was not found.{hint} Read the file and copy the text exactly")
}

/// A file with LF for each CRLF.
struct Unified {
    bytes: Vec<u8>,
    /// Where in `bytes` an LF has lost its CR.
    shortened: Vec<usize>,
}

impl Unified {
    fn new(file: &[u8]) -> Self {
        let (mut bytes, mut shortened, mut copied) = (Vec::new(), Vec::new(), 0);
        for carriage_return in memmem::find_iter(file, b"\r\n") {
            bytes.extend(&file[copied..carriage_return]);
            shortened.push(bytes.len());
            copied = carriage_return + 1;
        }
        bytes.extend(&file[copied..]);
        Self { bytes, shortened }
    }

    /// The position in the file of a position in `bytes`. It is never between a CR and its LF.
    fn original(&self, position: usize) -> usize {
        position + self.shortened.partition_point(|&at| at < position)
    }
}
