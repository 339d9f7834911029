//! Makes a Pod as it was before its first run, so that it can serve another.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::files;

/// The processes that a Pod has without a run.
#[derive(Clone)]
pub struct Baseline(BTreeSet<u32>);

impl Baseline {
    pub fn take() -> io::Result<Self> {
        let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
        Ok(Self(names.filter_map(|name| name.to_str()?.parse().ok()).collect()))
    }

    /// Empties `volumes`. It fails if a process or a file is left.
    pub fn restore(&self, volumes: &[PathBuf]) -> io::Result<()> {
        if !Self::take()?.0.is_subset(&self.0) {
            return Err(io::Error::other("a process is left"));
        }
        let mounts = mount_points(&fs::read_to_string("/proc/self/mounts")?);
        for volume in volumes {
            let volume = volume.canonicalize()?;
            // Something of the user's, such as a shared cache, may be mounted inside it.
            if !mounts.iter().filter(|it| it.starts_with(&volume)).eq([&volume]) {
                return Err(io::Error::other("a volume is not brood's alone"));
            }
            empty(&volume)?;
        }
        Ok(())
    }
}

fn empty(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        match entry? {
            entry if entry.file_type()?.is_dir() => files::remove_tree(&entry.path())?,
            entry => fs::remove_file(entry.path())?,
        }
    }
    Ok(())
}

fn mount_points(table: &str) -> Vec<PathBuf> {
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    let unescape = |point: &str| {
        escapes.iter().fold(point.to_owned(), |point, (code, plain)| point.replace(code, plain))
    };
    points.map(unescape).map(PathBuf::from).collect()
}
