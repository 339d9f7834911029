//! `grep` and `find`, on ripgrep's crates.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use brood_protocol::ToolOutput;
use grep_matcher::Matcher;
use grep_regex::{ErrorKind, RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use serde::Deserialize;

use super::line_endings::Unified;
use super::skipped::{Rule, Skip};
use super::walk::{Glob, Walk};
use super::{Action, Builtin, Failure, Files, arguments, text};
use crate::os::files;

const SHOWN_LINE_BYTES: usize = 400;

/// The most that is held at once: a line, or with `multiline` a file.
const MAX_SEARCHED_BYTES: usize = 64 << 20;

pub static GREP: Builtin = Builtin {
    name: "grep",
    description: "Searches text files for a ripgrep regex and returns path:line:text.",
    schema: r#"{"type":"object","properties":{
        "pattern":{"type":"string"},
        "path":{"type":"string"},
        "glob":{"type":"string","description":"Such as *.rs. A leading ! excludes."},
        "ignore_case":{"type":"boolean"},
        "literal":{"type":"boolean"},
        "multiline":{"type":"boolean","description":"Let . and \n span lines."},
        "include_ignored":{"type":"boolean","description":"Also what .gitignore names."},
        "context":{"type":"integer","description":"Lines around each match."},
        "files_only":{"type":"boolean"},
        "limit":{"type":"integer","description":"Default 500 lines."}
    },"required":["pattern"]}"#,
    action: Action::Look(grep),
};

pub static FIND: Builtin = Builtin {
    name: "find",
    description: "Finds paths by glob. *.rs matches names at any depth, and src/**/*.rs paths.",
    schema: r#"{"type":"object","properties":{
        "pattern":{"type":"string"},
        "path":{"type":"string"},
        "include_ignored":{"type":"boolean","description":"Also what .gitignore names."},
        "limit":{"type":"integer","description":"Default 500."}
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
    multiline: bool,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    files_only: bool,
    #[serde(default)]
    limit: usize,
    #[serde(default)]
    include_ignored: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Find {
    pattern: String,
    #[serde(default = "arguments::here")]
    path: String,
    #[serde(default)]
    limit: usize,
    #[serde(default)]
    include_ignored: bool,
}

fn find(Files { reach, .. }: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let Find { pattern, path, limit, include_ignored } = arguments::parse(arguments)?;
    let walk = Walk::new(reach, &path, Glob::new("pattern", &pattern)?, limit, include_ignored)?;
    Ok(walk.collect(|| {
        |entry: &DirEntry, _: &Path| {
            // The walk goes by names, so this confirms that no symlink was swapped in on the way.
            files::locate(entry.path())?;
            Ok(vec![walk.name(entry)])
        }
    }))
}

fn grep(files: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let grep: Grep = arguments::parse(arguments)?;
    let matcher = grep.matcher()?;
    let glob = Glob::new("glob", &grep.glob)?;
    let walk = Walk::new(files.reach, &grep.path, glob, grep.limit, grep.include_ignored)?;
    let Grep { files_only, multiline, .. } = grep;
    let limit = walk.limit;
    let is_unsearched = &files.unsearched();
    Ok(walk.collect(|| {
        let matcher = matcher.clone();
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_SEARCHED_BYTES))
            .multi_line(multiline)
            .before_context(grep.context.min(limit / 2))
            .after_context(grep.context.min(limit))
            .build();
        move |entry: &DirEntry, shown: &Path| {
            match entry.file_type() {
                Some(kind) if kind.is_dir() => return Ok(Vec::new()),
                Some(kind) if kind.is_symlink() => return Err(Skip::By(Rule::Link)),
                _ if is_unsearched(entry.path()) => return Err(Skip::By(Rule::Restricted)),
                Some(kind) if kind.is_file() => {}
                _ => return Err(Skip::By(Rule::Binary)),
            }
            let mut hits = Hits {
                matcher: &matcher,
                shown,
                files_only,
                limit,
                lines: Vec::new(),
                is_binary: false,
            };
            let file = files::open_to_read(entry.path())?;
            if multiline {
                searcher.search_slice(&matcher, &Unified::new(&whole(file)?).bytes, &mut hits)?;
            } else {
                searcher.search_file(&matcher, &file, &mut hits)?;
            }
            if hits.is_binary { Err(Skip::By(Rule::Binary)) } else { Ok(hits.lines) }
        }
    }))
}

impl Grep {
    fn matcher(&self) -> Result<RegexMatcher, Failure> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case).fixed_strings(self.literal).multi_line(true);
        if self.multiline {
            builder.dot_matches_new_line(true);
        } else {
            builder.crlf(true).line_terminator(Some(b'\n'));
        }
        builder.build(&self.pattern).map_err(|error| {
            Failure::new(match error.kind() {
                ErrorKind::NotAllowed(_) => "`pattern` spans lines, so set `multiline`.".into(),
                _ => format!("Bad argument `pattern`: {error}\nSet `literal` for plain text."),
            })
        })
    }
}

/// A match that spans lines can be anywhere, so it needs all of a file at once.
fn whole(file: File) -> Result<Vec<u8>, Skip> {
    let mut content = Vec::new();
    file.take(MAX_SEARCHED_BYTES as u64 + 1).read_to_end(&mut content)?;
    if content.len() > MAX_SEARCHED_BYTES {
        return Err(io::Error::other("it is over 64 MiB, so search it without `multiline`").into());
    }
    Ok(content)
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
        for (line, number) in hit.lines().zip(hit.line_number().unwrap_or_default()..) {
            if !self.push(':', Some(number), line) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.files_only || self.push('-', line.line_number(), line.bytes()))
    }
}
