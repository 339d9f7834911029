//! `grep` and `find`, on ripgrep's crates.

use std::io;
use std::path::Path;

use brood_protocol::ToolOutput;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use serde::Deserialize;

use super::walk::{Glob, Walk};
use super::{Action, Builtin, Failure, Files, arguments, text};
use crate::common::PathPatterns;
use crate::os::files;

const SHOWN_LINE_BYTES: usize = 400;
const MAX_SEARCHED_LINE_BYTES: usize = 64 << 20;

pub static GREP: Builtin = Builtin {
    name: "grep",
    description: "Searches files for a regular expression (ripgrep's syntax) and returns \
        path:line:text. Skips binary files and what .gitignore names.",
    schema: r#"{"type":"object","properties":{
        "pattern":{"type":"string"},
        "path":{"type":"string","description":"A file or directory. Default: the working directory."},
        "glob":{"type":"string","description":"Only files that match, such as *.rs. A leading ! excludes."},
        "ignore_case":{"type":"boolean"},
        "literal":{"type":"boolean","description":"Take the pattern as plain text."},
        "context":{"type":"integer","description":"Lines to show around each match."},
        "files_only":{"type":"boolean","description":"Return only the paths."},
        "limit":{"type":"integer","description":"Most lines to return. Default 500."}
    },"required":["pattern"]}"#,
    action: Action::Look(grep),
};

pub static FIND: Builtin = Builtin {
    name: "find",
    description: "Finds files and directories by glob. *.rs matches names at any depth, and \
        src/**/*.rs matches paths. Skips what .gitignore names.",
    schema: r#"{"type":"object","properties":{
        "pattern":{"type":"string"},
        "path":{"type":"string","description":"Where to look. Default: the working directory."},
        "limit":{"type":"integer","description":"Most paths to return. Default 500."}
    },"required":["pattern"]}"#,
    action: Action::Look(find),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Grep {
    pattern: String,
    #[serde(default = "arguments::here")]
    path: String,
    #[serde(default)]
    glob: String,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    files_only: bool,
    #[serde(default)]
    limit: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Find {
    pattern: String,
    #[serde(default = "arguments::here")]
    path: String,
    #[serde(default)]
    limit: usize,
}

fn find(Files { reach, .. }: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let Find { pattern, path, limit } = arguments::parse(arguments)?;
    let walk = Walk::new(reach, &path, Glob::new("pattern", &pattern)?, limit)?;
    Ok(walk.collect(|| {
        |entry: &DirEntry, shown: &Path| {
            // The walk goes by names, so this confirms that no symlink was swapped in on the way.
            files::locate(entry.path())?;
            let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
            Ok(vec![format!("{}{slash}", shown.display())])
        }
    }))
}

fn grep(Files { reach, .. }: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let grep: Grep = arguments::parse(arguments)?;
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(grep.ignore_case)
        .fixed_strings(grep.literal)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&grep.pattern)
        .map_err(|error| {
            Failure::new(format!("Bad argument `pattern`: {error}\nSet `literal` for plain text."))
        })?;
    let walk = Walk::new(reach, &grep.path, Glob::new("glob", &grep.glob)?, grep.limit)?;
    let (limit, files_only) = (walk.limit, grep.files_only);
    let unsearched = PathPatterns::widely(&reach.0.unsearched);
    let is_searched =
        &|path: &Path| !unsearched.cover(path.strip_prefix(&reach.0.workspace).unwrap_or(path));
    Ok(walk.collect(|| {
        let matcher = matcher.clone();
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_SEARCHED_LINE_BYTES))
            .before_context(grep.context.min(limit / 2))
            .after_context(grep.context.min(limit))
            .build();
        move |entry: &DirEntry, shown: &Path| {
            let mut hits = Hits {
                matcher: &matcher,
                shown,
                files_only,
                limit,
                lines: Vec::new(),
                is_binary: false,
            };
            if entry.file_type().is_some_and(|kind| kind.is_file()) && is_searched(entry.path()) {
                searcher.search_file(&matcher, &files::open_to_read(entry.path())?, &mut hits)?;
            }
            match (hits.is_binary, entry.depth()) {
                (false, _) => Ok(hits.lines),
                // The call named this very file, so "no matches" alone would mislead.
                (true, 0) => Err(io::Error::other("it is a binary file")),
                (true, _) => Ok(Vec::new()),
            }
        }
    }))
}

/// The lines that `grep` shows for one file.
struct Hits<'a> {
    matcher: &'a RegexMatcher,
    shown: &'a Path,
    files_only: bool,
    limit: usize,
    lines: Vec<String>,
    is_binary: bool,
}

impl Hits<'_> {
    /// Says whether more lines are wanted. One past the limit shows that there are more.
    fn push(&mut self, mark: char, number: Option<u64>, line: &[u8]) -> bool {
        let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        self.is_binary |= text::is_binary(line);
        let mut start = 0;
        if line.len() > SHOWN_LINE_BYTES
            && let Ok(Some(found)) = self.matcher.find(line)
        {
            start = found.start().saturating_sub(SHOWN_LINE_BYTES / 4);
        }
        let end = line.len().min(start + SHOWN_LINE_BYTES);
        let cut = |is_cut| if is_cut { "…" } else { "" };
        self.lines.push(format!(
            "{}{mark}{}{mark}{}{}{}",
            self.shown.display(),
            number.unwrap_or_default(),
            cut(start > 0),
            String::from_utf8_lossy(&line[start..end]),
            cut(end < line.len()),
        ));
        self.lines.len() <= self.limit
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, hit: &SinkMatch<'_>) -> io::Result<bool> {
        if self.files_only {
            self.lines = vec![self.shown.display().to_string()];
            return Ok(false);
        }
        Ok(self.push(':', hit.line_number(), hit.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.files_only || self.push('-', line.line_number(), line.bytes()))
    }
}
