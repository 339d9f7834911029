//! `edit`: replaces text in a file. It works on bytes, so all that it does not name stays as it was.

use std::io;

use brood_protocol::ToolOutput;
use memchr::{memchr, memmem, memrchr};
use nix::errno::Errno;
use serde::Deserialize;

use super::change::{Changed, Current, MAX_FILE_BYTES, TOO_LARGE, change};
use super::line_endings::{self, Ending, Unified};
use super::seen::Extent;
use super::text::{self, line_of};
use super::{Action, Builtin, Failure, Files, arguments, near_miss};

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
pub(super) struct Edit {
    pub path: String,
    pub old_text: String,
    pub new_text: String,
    #[serde(default)]
    pub replace_all: bool,
}

fn edit(files: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let edit: Edit = arguments::parse(arguments)?;
    let mut count = 0;
    let decide = |current: Option<Current<'_>>| {
        let old = current.ok_or(io::Error::from(Errno::ENOENT))?.content;
        let (new, matches) = edit.apply(old).map_err(io::Error::other)?;
        if new == old {
            let reason = "`new_text` is the same as `old_text`, or differs only in line endings";
            return Err(io::Error::other(reason));
        }
        count = matches;
        Ok(new)
    };
    let changed = change(files, &edit.path, Extent::Part, decide);
    let Changed { note, .. } = changed.map_err(Failure::cannot("edit", &edit.path))?;
    let plural = if count == 1 { "" } else { "es" };
    Ok(ToolOutput::text(format!("Replaced {count} match{plural} in {}.{note}", edit.path)))
}

impl Edit {
    /// The edited file and the number of matches. CRLF and LF match each other.
    pub fn apply(&self, file: &[u8]) -> Result<(Vec<u8>, usize), String> {
        text::check_changeable(file, &self.new_text)?;
        let text = Unified::new(file);
        let old = self.old_text.replace("\r\n", "\n");
        let starts = self.matches(&text.bytes, &old)?;
        self.check_encoding(&text.bytes, &starts)?;

        let (mut edited, mut copied) = (Vec::with_capacity(file.len()), 0);
        let last_line_end = memrchr(b'\n', file);
        let mut line_end = memchr(b'\n', file);
        for &start in &starts {
            let (start, end) = (text.original(start), text.original(start + old.len()));
            // New lines end as the line of the match does, or else as the file's last whole line.
            if line_end.is_some_and(|line_end| line_end < start) {
                line_end = match last_line_end {
                    Some(last) if last < start => Some(last),
                    _ => memchr(b'\n', &file[start..]).map(|distance| start + distance),
                };
            }
            let ending = line_end.map_or(Ending::Lf, |line_end| Ending::after(&file[..line_end]));
            edited.extend(&file[copied..start]);
            let new = self.new_text.as_bytes();
            edited.extend(line_endings::restore(&file[start..end], new, ending));
            copied = end;
            if edited.len() > MAX_FILE_BYTES {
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
        let Some(&first) = starts.first() else {
            let hint = near_miss::explain(text, old).map(|hint| hint + " ").unwrap_or_default();
            return Err(format!(
                "`old_text` was not found. {hint}Read the file and copy the text exactly"
            ));
        };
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

    /// In a file of unknown encoding, only whole ASCII characters mean what they seem to.
    fn check_encoding(&self, text: &[u8], starts: &[usize]) -> Result<(), String> {
        let Some(line) = text::first_foreign_line(text) else { return Ok(()) };
        if !self.old_text.is_ascii() || !self.new_text.is_ascii() {
            return Err(format!(
                "line {line} is not UTF-8, so text other than ASCII would mix two encodings. Keep \
                 to ASCII, or use a command that knows its encoding"
            ));
        }
        // In Shift JIS, GBK and Big5, a character's second byte can be any from `0` on.
        let may_split =
            |&&start: &&usize| text[start] >= b'0' && !text[start.saturating_sub(1)].is_ascii();
        match starts.iter().find(may_split) {
            Some(&start) => Err(format!(
                "it is not UTF-8, and the match on line {} may begin inside a character. Begin \
                 `old_text` elsewhere",
                line_of(text, start)
            )),
            None => Ok(()),
        }
    }
}
