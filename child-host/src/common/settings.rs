//! Other programs' settings, such as git's and npm's, which a run or a checkout may have written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 4 << 20;

/// The start of a regular file's text. A FIFO or a device in its place is not opened.
pub fn read_settings(file: &Path) -> Option<String> {
    let file = file.is_file().then(|| File::open(file).ok())??;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}
