//! `read`: a page of a text file, or an image.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use brood_protocol::ToolOutput;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;

use super::seen::{self, Position, Version, WHOLE_FILE};
use super::text::is_binary;
use super::{Action, Builtin, Failure, Files, arguments, output};
use crate::common::images::{image, image_type};

const DEFAULT_LINES: usize = 2000;

/// A page says how to go on, so it must never be long enough to be cut.
const PAGE_BYTES: usize = output::MAX_BYTES - 256;

/// A file that is binary this near its start is refused, whichever page is asked for.
const SAMPLE_BYTES: u64 = 64 << 10;

/// How far into a file a page may begin.
const MAX_SKIPPED_BYTES: u64 = 4 << 30;

pub const FILE_GOES_ON: &str = "[The file goes on.";
pub const LINE_GOES_ON: &str = "[The line goes on.";

pub static READ: Builtin = Builtin {
    name: "read",
    description: "Reads a text file, with line numbers, or a PNG, JPEG, GIF or WebP image.",
    schema: r#"{"type":"object","properties":{
        "path":{"type":"string"},
        "offset":{"type":"integer","description":"The first line, from 1."},
        "limit":{"type":"integer","description":"How many lines. Default 2000."},
        "column":{"type":"integer","description":"To go on within a long line."}
    },"required":["path"]}"#,
    action: Action::Look(read),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    pub path: String,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    limit: usize,
    /// Counts bytes, from 1.
    #[serde(default)]
    column: usize,
}

fn read(files: Files<'_>, arguments: &str) -> Result<ToolOutput, Failure> {
    let arguments: Arguments = arguments::parse(arguments)?;
    let read = || {
        let (file, real) = files.reach.open(arguments.path.as_ref())?;
        // Taken first, so that a change during the read counts as unseen.
        let version = Version::of(&file)?;
        let (output, part) = show(file, &arguments)?;
        files.seen.record_read(files.reader, seen::Read { real, version, part });
        Ok(output)
    };
    read().map_err(Failure::cannot("read", &arguments.path))
}

/// What the model is shown, and which part of the file that is.
pub fn show(file: impl Read, arguments: &Arguments) -> io::Result<(ToolOutput, Range<Position>)> {
    let mut file = BufReader::new(file);
    if let Some(media_type) = image_type(file.fill_buf()?) {
        return Ok((image(file, media_type)?, WHOLE_FILE));
    }
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    check_text(&sample)?;
    let (page, part) = page(BufReader::new(sample.chain(text)), arguments)?;
    Ok((ToolOutput::text(page), part))
}

fn check_text(bytes: &[u8]) -> io::Result<()> {
    if is_binary(bytes) {
        return Err(io::Error::other("it is a binary file, and not an image that models take"));
    }
    Ok(())
}

fn page(mut text: impl BufRead, arguments: &Arguments) -> io::Result<(String, Range<Position>)> {
    let (first, column) = (arguments.offset.max(1), arguments.column.max(1));
    let limit = if arguments.limit == 0 { DEFAULT_LINES } else { arguments.limit };
    skip(&mut text, first, column)?;

    let (mut page, mut line, mut is_utf8) = (String::new(), Vec::new(), true);
    let mut next = None;
    for number in first.. {
        line.clear();
        if text.by_ref().take(PAGE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let content = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
        let shown = format!("{number}\t{}\n", String::from_utf8_lossy(content));
        let fits = number - first < limit && page.len() + shown.len() <= PAGE_BYTES;
        if !fits && !page.is_empty() {
            next = Some((number, 1));
            break;
        }
        check_text(content)?;
        if fits {
            is_utf8 &= str::from_utf8(content).is_ok();
            page += &shown;
        } else {
            let part = start_of(content);
            is_utf8 &= str::from_utf8(part).is_ok();
            page = format!("{number}\t{}\n", String::from_utf8_lossy(part));
            next = Some((number, column + part.len()));
            break;
        }
    }
    if !is_utf8 {
        page += "[The file is not UTF-8. \u{fffd} stands for bytes in another encoding.]\n";
    }
    page += &match next {
        None if page.is_empty() => "[The file is empty.]".into(),
        None => String::new(),
        Some((line, 1)) => format!("{FILE_GOES_ON} Continue with offset={line}.]"),
        Some((line, column)) => {
            format!("{LINE_GOES_ON} Continue with offset={line} and column={column}.]")
        }
    };
    Ok((page, (first, column)..next.unwrap_or(WHOLE_FILE.end)))
}

/// Moves to a line and column, in bounded memory and time.
fn skip(text: impl BufRead, line: usize, column: usize) -> io::Result<()> {
    let mut text = text.take(MAX_SKIPPED_BYTES);
    let mut lines = 0;
    while lines + 1 < line && text.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    let mut within = text.by_ref().take(column as u64 - 1);
    within.skip_until(b'\n')?;
    if within.limit() > 0 {
        Err(io::Error::other(format!("line {line} ends before column {column}")))
    } else if text.limit() == 0 {
        Err(io::Error::other("`offset` is over 4 GiB into the file"))
    } else if line > 1 && text.fill_buf()?.is_empty() {
        Err(io::Error::other(format!("`offset` is {line}, but the last line is {lines}")))
    } else {
        Ok(())
    }
}

/// As much of a line as fits a page.
fn start_of(line: &[u8]) -> &[u8] {
    // A byte that is not UTF-8 is shown as three.
    let end = line.len().min(PAGE_BYTES / 3);
    let starts_character = |&end: &usize| line.get(end).is_none_or(|byte| byte & 0xc0 != 0x80);
    let end = (end.saturating_sub(3)..=end).rfind(starts_character).unwrap_or(end);
    &line[..end]
}
