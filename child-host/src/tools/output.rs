//! Keeps an output short enough for a model, and the whole of it in a file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use brood_protocol::{Content, ToolOutput};

/// A longer output is cut.
pub const MAX_BYTES: usize = 48 << 10;

/// How much of each end a cut output keeps.
const END_BYTES: usize = 15 << 10;

pub const MIDDLE_IS_CUT: &str = "[The middle is cut.";

pub fn fit(mut output: ToolOutput, scratch: &Path) -> ToolOutput {
    let length: usize = output.content.iter().filter_map(Content::as_text).map(str::len).sum();
    if length > MAX_BYTES {
        let mut spool = Spool::new(scratch);
        spool.push(output.to_text().as_bytes());
        output.content.retain(|part| part.as_text().is_none());
        output.content.insert(0, Content::Text(spool.text()));
    }
    output
}

/// Takes an output of any length in bounded memory.
pub struct Spool<'a> {
    scratch: &'a Path,
    length: u64,
    /// The whole output until it is too long, and then its two ends.
    kept: Vec<u8>,
    file: Option<io::Result<(File, PathBuf)>>,
}

impl<'a> Spool<'a> {
    pub fn new(scratch: &'a Path) -> Self {
        Self { scratch, length: 0, kept: Vec::new(), file: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.kept.extend(bytes);
        // This leaves room for what a tool adds, so that no output is cut twice.
        if self.length <= (MAX_BYTES - 2048) as u64 {
            return;
        }
        let (file, unsaved) = match self.file.take() {
            Some(file) => (file, bytes),
            None => (create(self.scratch), &self.kept[..]),
        };
        self.file = Some(file.and_then(|mut file| file.0.write_all(unsaved).map(|()| file)));
        self.kept.drain(END_BYTES..self.kept.len() - END_BYTES);
    }

    /// Keeps only the two ends, so that one flood after another cannot fill the disk.
    pub fn discard_file(&mut self) {
        if let Some(Ok((_, path))) = &self.file {
            fs::remove_file(path).ok();
            self.file = Some(Err(io::Error::other("they are too many")));
        }
    }

    /// The output so far.
    pub fn text(&self) -> String {
        let Some(file) = &self.file else { return String::from_utf8_lossy(&self.kept).into() };
        let (head, tail) = self.kept.split_at(END_BYTES);
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        // A cut can split a character, and each byte that is not UTF-8 has grown to three.
        let head = head[..head.floor_char_boundary(END_BYTES)].trim_end_matches('\u{fffd}');
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(END_BYTES))..];
        let tail = tail.trim_start_matches('\u{fffd}');
        let whole = match file {
            Ok((_, path)) => format!("are in {}", path.display()),
            Err(error) => format!("could not be saved: {error}"),
        };
        format!("{head}\n\n{MIDDLE_IS_CUT} All {} bytes {whole} ]\n\n{tail}", self.length)
    }
}

/// Never opens a name that exists, which a command could have made a symlink.
fn create(scratch: &Path) -> io::Result<(File, PathBuf)> {
    let mut number = 1;
    loop {
        let path = scratch.join(format!("output-{number}.txt"));
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => return Ok((created?, path)),
        }
    }
}
