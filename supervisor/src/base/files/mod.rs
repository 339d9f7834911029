//! The user's text files: finding and reading them, and editing them safely.

mod edit;
pub mod frontmatter;
pub mod json_patch;
mod real_paths;
mod scan;
mod settings;
pub mod toml_patch;
mod yaml_cost;

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use encoding_rs_io::DecodeReaderBytesBuilder;
use nix::fcntl::OFlag;
use ring::digest::{Context, SHA256};

pub use self::edit::{Edit, stale};
pub use self::real_paths::RealPaths;
pub use self::scan::Scan;
pub use self::settings::lenient_json;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Claude Code keeps its history beside its settings, so that file grows without end.
const MAX_CLAUDE_JSON_BYTES: u64 = 256 << 20;

/// Fewer are read sooner than a thread pays for itself.
const FILES_PER_THREAD: usize = 32;

/// What is wrong with a file, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct Fault {
    pub line: usize,
    pub reason: String,
}

impl Fault {
    /// At the line of `text` that holds the byte `offset`.
    pub fn at(text: &str, offset: usize, reason: impl ToString) -> Self {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Self { line, reason: reason.to_string() }
    }
}

/// A file's text, with no byte order mark and with Unix line ends.
pub fn read(path: &Path) -> io::Result<String> {
    decode(&read_bytes(path, max_bytes(path))?)
}

/// Reads each of `paths`, on several cores if there are many.
pub fn read_each<T: Send>(
    paths: Vec<PathBuf>,
    read: impl Fn(&Path) -> T + Sync,
) -> impl Iterator<Item = (PathBuf, T)> {
    let read_all = |paths: &[PathBuf]| paths.iter().map(|path| read(path)).collect::<Vec<_>>();
    let results = if paths.len() < 2 * FILES_PER_THREAD {
        read_all(&paths)
    } else {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            let shares = paths.chunks(paths.len().div_ceil(cores).max(FILES_PER_THREAD));
            let threads: Vec<_> = shares.map(|share| scope.spawn(|| read_all(share))).collect();
            threads
                .into_iter()
                .flat_map(|it| it.join().unwrap_or_else(|cause| resume_unwind(cause)))
                .collect()
        })
    };
    paths.into_iter().zip(results)
}

fn max_bytes(path: &Path) -> u64 {
    if path.ends_with(".claude.json") { MAX_CLAUDE_JSON_BYTES } else { MAX_FILE_BYTES }
}

fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open(path)?;
    if size > limit {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", limit >> 20)));
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a regular file, and gives its size. A FIFO in its place holds nothing up.
pub fn open(path: &Path) -> io::Result<(File, u64)> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, metadata.len()))
}

pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let mut text = String::with_capacity(bytes.len() + 1);
    let mut decoder =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let not_text = |_| io::Error::other("it is not UTF-8 text; save it as UTF-8");
    decoder.read_to_string(&mut text).map_err(not_text)?;
    Ok(with_unix_line_ends(text))
}

pub fn with_unix_line_ends(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

/// Removes a tree that a run has worked in, whatever modes its directories have.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    fs::remove_dir_all(root).or_else(|_| {
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            if path.symlink_metadata()?.is_dir() {
                fs::set_permissions(&path, Permissions::from_mode(0o700))?;
                pending.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
            }
        }
        fs::remove_dir_all(root)
    })
}

/// SHA-256 in hexadecimal, over parts that cannot run into each other.
pub fn digest<Part: AsRef<[u8]>>(parts: impl IntoIterator<Item = Part>) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&part.as_ref().len().to_le_bytes());
        context.update(part.as_ref());
    }
    context.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether two keys or names differ only in letter case, `_` and `-`.
pub fn same_word(one: &str, other: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes().filter(|it| !b"_-".contains(it)).map(|it| it.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
