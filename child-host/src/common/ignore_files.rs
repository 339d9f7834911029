//! The limit on a `.gitignore`, all of whose patterns a walk compiles before it goes on.

use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1 << 20;

/// The ignore file of this directory that is too large to obey, if it has one.
pub fn oversized_ignore_file(directory: &Path) -> Option<PathBuf> {
    let files = [".gitignore", ".ignore", ".git/info/exclude"].map(|name| directory.join(name));
    files.into_iter().find(|file| file.metadata().is_ok_and(|it| it.len() > MAX_BYTES))
}
