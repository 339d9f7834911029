//! One pass over some files, which remembers what it looked at.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brood_protocol::api::Skipped;

use super::MAX_FILE_BYTES;
use super::settings::Tables;
use crate::base::os::Stamps;

/// In one searched folder and all below it.
const MAX_ENTRIES: usize = 20_000;
const MAX_FOUND_BYTES: u64 = 128 << 20;

/// A larger file is known by its size and time of change.
const MAX_DIGESTED_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Scan {
    pub stamps: Stamps,
    pub skipped: Vec<Skipped>,
    pub(super) tables: Tables,
}

impl Scan {
    /// The text of a file that need not exist.
    pub fn read(&mut self, path: &Path) -> Option<io::Result<String>> {
        if self.stamps.is_missing(path) {
            return None;
        }
        let metadata = fs::metadata(path);
        self.stamps.note(path, metadata.as_ref().ok(), true);
        (!metadata.is_err_and(|error| is_absent(&error))).then(|| super::read(path))
    }

    /// The digest of a regular file, if there is one at `path`.
    pub fn digest(&mut self, path: &Path) -> Option<String> {
        let metadata = fs::metadata(path).ok();
        if metadata.as_ref().is_some_and(Metadata::is_dir) {
            return None;
        }
        self.stamps.note(path, metadata.as_ref(), true);
        let metadata = metadata.filter(Metadata::is_file)?;
        let mut bytes = Vec::new();
        let was_read = metadata.len() <= MAX_DIGESTED_BYTES
            && super::open(path)
                .and_then(|(file, _)| file.take(MAX_DIGESTED_BYTES).read_to_end(&mut bytes))
                .is_ok();
        Some(if was_read {
            super::digest([bytes])
        } else {
            format!("{} {}.{}", metadata.len(), metadata.ctime(), metadata.ctime_nsec())
        })
    }

    /// The files below `root` whose names end in `suffix`, in order of path. Links are followed.
    /// A folder that holds a file named `marker` gives that file alone.
    pub fn find(&mut self, root: &Path, suffix: &str, marker: Option<&str>) -> Vec<PathBuf> {
        if self.stamps.is_missing(root) {
            return Vec::new();
        }
        let (mut found, mut seen, mut budget) = (Vec::new(), HashSet::new(), MAX_ENTRIES);
        let (mut pending, mut found_bytes) = (vec![root.to_owned()], 0);
        while let Some(path) = pending.pop() {
            let (metadata, is_root) = (fs::metadata(&path).ok(), path == root);
            let folder = metadata.as_ref().filter(|it| it.is_dir());
            let is_wanted = folder.is_none() && !is_root && name_ends_with(&path, suffix);
            if is_root || is_wanted || folder.is_some() {
                self.stamps.note(&path, metadata.as_ref(), is_root);
            }
            if is_wanted {
                // A file that is too large alone is never read.
                let bytes = metadata.as_ref().map(Metadata::len).filter(|&it| it <= MAX_FILE_BYTES);
                found_bytes += bytes.unwrap_or(0);
                found.push(path);
            } else if folder.is_some_and(|it| seen.insert((it.dev(), it.ino()))) {
                let entries = list(&path, &mut budget).unwrap_or_else(|error| {
                    self.skip(&path, error);
                    Vec::new()
                });
                let is_marker = |entry: &&PathBuf| {
                    entry
                        .file_name()
                        .zip(marker)
                        .is_some_and(|(name, it)| name.eq_ignore_ascii_case(it))
                };
                match entries.iter().find(is_marker).filter(|_| !is_root) {
                    Some(marked) => pending.push(marked.clone()),
                    None => pending.extend(entries),
                }
            }
        }
        if found_bytes > MAX_FOUND_BYTES {
            let limit = MAX_FOUND_BYTES >> 20;
            self.skip(root, format!("not read: its files are over {limit} MiB in all"));
            return Vec::new();
        }
        found.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        found
    }

    pub fn skip(&mut self, path: &Path, reason: impl ToString) {
        self.skipped.push(Skipped { path: path.into(), reason: reason.to_string() });
    }
}

fn list(folder: &Path, budget: &mut usize) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let too_many =
            || io::Error::other(format!("not searched: the limit is {MAX_ENTRIES} files"));
        *budget = budget.checked_sub(1).ok_or_else(too_many)?;
        let name = entry?.file_name();
        // A name that is not UTF-8 could be given neither to a model nor to a client.
        if name.to_str().is_some_and(|name| !name.starts_with('.') && name != "node_modules") {
            entries.push(folder.join(name));
        }
    }
    Ok(entries)
}

fn name_ends_with(path: &Path, suffix: &str) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    path[path.len().saturating_sub(suffix.len())..].eq_ignore_ascii_case(suffix.as_bytes())
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
