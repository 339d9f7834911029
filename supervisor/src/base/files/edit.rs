//! Changing a file atomically, and only if nobody else has.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode};
use tempfile::NamedTempFile;

use crate::base::places::{create_directory, unusable};

const MAX_LINKS: usize = 40;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A file as it was when an edit began.
pub struct Edit {
    /// With links followed, so that a link into a dotfiles repository stays a link.
    path: PathBuf,
    max_bytes: u64,
    bytes: Option<Vec<u8>>,
    /// Empty if the file does not exist yet.
    pub text: String,
}

impl Edit {
    pub fn begin(path: &Path) -> Result<Self, Error> {
        let (max_bytes, path) = (super::max_bytes(path), followed(path));
        let bytes = current(&path, max_bytes).map_err(unusable(&path))?;
        let text = super::decode(bytes.as_deref().unwrap_or_default()).map_err(unusable(&path))?;
        Ok(Self { path, max_bytes, bytes, text })
    }

    pub fn exists(&self) -> bool {
        self.bytes.is_some()
    }

    /// Replaces the text. The file keeps its mode, its links, its line ends and its byte order mark.
    pub fn commit(&self, text: &str) -> Result<(), Error> {
        if self.exists() && text == self.text {
            return Ok(());
        }
        let before = self.bytes.as_deref().unwrap_or_default();
        let mark =
            if before.starts_with(BYTE_ORDER_MARK.as_bytes()) { BYTE_ORDER_MARK } else { "" };
        let line_end = if before.windows(2).any(|it| it == b"\r\n") { "\r\n" } else { "\n" };
        let bytes = mark.to_owned() + &text.replace('\n', line_end);
        if bytes.len() as u64 > self.max_bytes {
            let limit = self.max_bytes >> 20;
            return Err(
                ErrorCode::InvalidParams.with(format!("the file would be over {limit} MiB"))
            );
        }

        let folder = self.path.parent().unwrap_or(&self.path);
        create_directory(folder)?;
        let replace = || {
            let metadata = fs::metadata(&self.path).ok();
            // A rename would get past that, since it needs only the folder.
            if metadata.as_ref().is_some_and(|it| it.permissions().readonly()) {
                return Err(io::Error::other("it is read-only, so brood leaves it as it is"));
            }
            let mut draft = NamedTempFile::new_in(folder)?;
            draft.write_all(bytes.as_bytes())?;
            if let Some(metadata) = &metadata {
                draft.as_file().set_permissions(metadata.permissions())?;
            }
            draft.as_file().sync_all()?;
            // brood's other processes take turns between the last look and the rename.
            let turn = File::open(folder)?;
            turn.lock()?;
            if current(&self.path, self.max_bytes)? != self.bytes {
                return Ok(false);
            }
            if metadata.is_some_and(|it| it.nlink() > 1) {
                // A rename would part it from its other names. The draft has shown that there is room.
                drop(draft);
                let mut file = File::options().write(true).open(&self.path)?;
                file.write_all(bytes.as_bytes())?;
                file.set_len(bytes.len() as u64)?;
                file.sync_all()?;
            } else {
                draft.persist(&self.path)?;
            }
            Ok(true)
        };
        let replaced = replace().map_err(unusable(&self.path))?;
        if replaced { Ok(()) } else { Err(stale(self.path.display())) }
    }
}

pub fn stale(what: impl std::fmt::Display) -> Error {
    ErrorCode::Conflict
        .with(format!("{what} has changed since it was read; read it again and retry"))
}

/// Where a link leads, even if nothing is there yet.
fn followed(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        std::iter::successors(Some(path.into()), target).take(MAX_LINKS).last().unwrap_or_default()
    })
}

fn current(path: &Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    match super::read_bytes(path, max_bytes) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}
