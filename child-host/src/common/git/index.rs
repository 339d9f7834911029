//! Which files a checkout tracks.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

use super::DotGit;

const MAX_BYTES: u64 = 256 << 20;

/// The low bits of an entry's flags, which hold the length of its path.
const LENGTH_MASK: u16 = 0xfff;

#[derive(Default)]
pub struct Index(Vec<u8>);

impl Index {
    pub fn of(checkout: &Path) -> Self {
        let DotGit::Names(directory) = DotGit::of(checkout) else { return Self::default() };
        let (path, mut bytes) = (directory.join("index"), Vec::new());
        if let Some(Ok(file)) = path.is_file().then(|| File::open(&path)) {
            file.take(MAX_BYTES).read_to_end(&mut bytes).ok();
        }
        Self(bytes)
    }

    /// An index of version 4 abbreviates its paths, so it seems to have few or none.
    pub fn has(&self, relative: &Path) -> bool {
        let name = relative.as_os_str().as_bytes();
        memmem::find_iter(&self.0, &[name, b"\0"].concat()).any(|at| {
            let flags = self.0[..at].last_chunk().map(|it| u16::from_be_bytes(*it));
            flags.is_some_and(|it| usize::from(it & LENGTH_MASK) == name.len())
        })
    }
}
