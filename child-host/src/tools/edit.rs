//! `edit`: replaces text in a file. It works on bytes, so all that it does not name stays as it was.

use std::borrow::Cow;
use std::io;

use brood_protocol::ToolOutput;
use brood_protocol::link::FileSecret;
use memchr::{memchr, memmem, memrchr};
use nix::errno::Errno;
use serde::Deserialize;

use super::change::{Changed, Current, MAX_FILE_BYTES, TOO_LARGE, change};
use super::line_endings::{self, Ending, Unified};
use super::masks::{Original, has_mask};
use super::seen::Extent;
use super::text::{self, line_of};
use super::{Action, Builtin, Failure, Files, arguments, hunks, near_miss};

pub static EDIT: Builtin = Builtin {
    name: "edit",
    description: "Replaces text in a file. old_text must match exactly, without read's line \
        numbers, and only once unless replace_all is true. Give edits for several, made in order.",
    schema: r#"{"type":"object","properties":{
        "path":{"type":"string"},
        "old_text":{"type":"string"},
        "new_text":{"type":"string"},
        "replace_all":{"type":"boolean"},
        "edits":{"type":"array","items":{"type":"object","properties":{
            "old_text":{"type":"string"},
            "new_text":{"type":"string"},
            "replace_all":{"type":"boolean"}
        },"required":["old_text","new_text"]}}
    },"required":["path"]}"#,
    action: Action::Change(edit),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    path: String,
    old_text: Option<String>,
    new_text: Option<String>,
    replace_all: Option<bool>,
    #[serde(default)]
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Replacement {
    pub old_text: String,
    pub new_text: String,
    pub replace_all: Option<bool>,
}

fn edit(files: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let (path, replacements) = arguments::parse::<Edit>(arguments)?.into_replacements()?;
    let is_shown = files.reach.resolve(path.as_ref()).is_ok_and(|it| !files.unsearched()(&it));
    let (mut count, mut diff) = (0, String::new());
    let decide = |current: Option<Current<'_>>| {
        let old = current.ok_or(io::Error::from(Errno::ENOENT))?.content;
        let (new, matches) =
            apply_all(&replacements, old, files.secrets).map_err(io::Error::other)?;
        count = matches;
        if is_shown {
            diff = hunks::describe(old, &new);
        }
        Ok(new)
    };
    let changed = change(files, &path, Extent::Part, decide);
    let Changed { note, .. } = changed.map_err(Failure::cannot("edit", &path))?;
    let plural = if count == 1 { "" } else { "es" };
    Ok(ToolOutput::text(format!("Replaced {count} match{plural} in {path}.{note}{diff}")))
}

impl Edit {
    fn into_replacements(self) -> Result<(String, Vec<Replacement>), Failure> {
        let Self { path, old_text, new_text, replace_all, mut edits } = self;
        // Some models fill in every argument, with empty text for those that they do not mean.
        let is_blank = [&old_text, &new_text].into_iter().flatten().all(String::is_empty);
        match (old_text, new_text) {
            (Some(old_text), Some(new_text)) if edits.is_empty() => {
                edits.push(Replacement { old_text, new_text, replace_all });
            }
            _ if is_blank && !edits.is_empty() => {
                for edit in &mut edits {
                    edit.replace_all = edit.replace_all.or(replace_all);
                }
            }
            _ => {
                let reason = "Bad arguments: give either `old_text` and `new_text`, or `edits`.";
                return Err(Failure::new(reason.into()));
            }
        }
        Ok((path, edits))
    }
}

/// Makes each replacement in the result of the one before, and counts their matches.
fn apply_all(
    replacements: &[Replacement],
    file: &[u8],
    secrets: &[FileSecret],
) -> Result<(Vec<u8>, usize), String> {
    let (mut content, mut count) = (Cow::Borrowed(file), 0);
    for (replacement, number) in replacements.iter().zip(1..) {
        let explain = |reason: &str| match replacements.len() {
            1 => reason.to_owned(),
            all => format!("no edit was made, since number {number} of {all} failed: {reason}"),
        };
        let unmasked = replacement.unmasked(&content, secrets).map_err(explain)?;
        let replacement = unmasked.as_ref().unwrap_or(replacement);
        let (edited, matches) = replacement.apply(&content).map_err(|it| explain(&it))?;
        if edited == *content {
            let reason = "`new_text` is the same as `old_text`, or differs only in line endings";
            return Err(explain(reason));
        }
        content = Cow::Owned(edited);
        count += matches;
    }
    if *content == *file {
        return Err("the edits undo each other".into());
    }
    Ok((content.into_owned(), count))
}

impl Replacement {
    /// The same with the file's values in place of masks, if it has any.
    fn unmasked(&self, file: &[u8], secrets: &[FileSecret]) -> Result<Option<Self>, &'static str> {
        let original = Original::new(file, secrets);
        if original.cuts_secret(&self.old_text) {
            return Err(
                "`old_text` also matches inside a secret. Include more of the text around it",
            );
        }
        if !has_mask(&self.old_text) && original.is_missed_among_secrets(&self.old_text) {
            return Err("`old_text` was not found. Read the file and copy the text exactly");
        }
        if !has_mask(&self.old_text) && !has_mask(&self.new_text) {
            return Ok(None);
        }
        let (old_text, new_text) = original.restore_edit(&self.old_text, &self.new_text)?;
        Ok(Some(Self { old_text, new_text, replace_all: self.replace_all }))
    }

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
        if self.replace_all == Some(true) {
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
