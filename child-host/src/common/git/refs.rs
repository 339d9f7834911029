//! The commits that a repository's refs name.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::Path;

use nix::fcntl::OFlag;

use super::reftable;
use crate::common::read_settings;
use crate::os::files;

/// Refs come first in a table, and this holds a few hundred thousand.
const MAX_TABLE_BYTES: u64 = 16 << 20;

/// Runs' branches hold what runs wrote.
const RUNS_BRANCHES: &str = "refs/heads/brood/";

/// The ids in `HEAD`, the refs and the stash.
pub fn tips(own: &Path, common: &Path) -> Vec<String> {
    let mut files =
        vec![own.join("HEAD"), common.join("packed-refs"), common.join("logs/refs/stash")];
    let mut directories = vec![common.join("refs")];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|it| it.is_dir()) {
                files.push(entry.path());
            } else if entry.path() != common.join(RUNS_BRANCHES) {
                directories.push(entry.path());
            }
        }
    }
    let is_id = |word: &&str| {
        [40, 64].contains(&word.len()) && word.bytes().all(|it| it.is_ascii_hexdigit())
    };
    let mut tips = BTreeSet::new();
    for text in files.iter().filter_map(|file| read_settings(file)) {
        let lines = text.lines().filter(|line| !line.contains(RUNS_BRANCHES));
        tips.extend(lines.flat_map(|it| it.split(' ').take(2)).filter(is_id).map(String::from));
    }
    let tables =
        [own, common].into_iter().flat_map(|it| fs::read_dir(it.join("reftable"))).flatten();
    for table in tables.flatten().filter_map(|it| read_table(&it.path())) {
        let users = reftable::refs(&table)
            .into_iter()
            .filter(|it| !it.0.starts_with(RUNS_BRANCHES.as_bytes()));
        tips.extend(users.map(|(_, id)| id.iter().map(|byte| format!("{byte:02x}")).collect()));
    }
    tips.into_iter().collect()
}

fn read_table(path: &Path) -> Option<Vec<u8>> {
    let mut table = Vec::new();
    files::open_regular(path, OFlag::O_RDONLY)
        .ok()?
        .take(MAX_TABLE_BYTES)
        .read_to_end(&mut table)
        .ok()?;
    table.starts_with(b"REFT").then_some(table)
}

/// Whether a change to `path` could change what [`tips`] gives.
pub fn can_move_refs(common: &Path, path: &Path) -> bool {
    path.strip_prefix(common).is_ok_and(|inside| {
        inside.iter().any(|name| {
            ["refs", "reftable", "logs", "packed-refs", "HEAD"].iter().any(|it| name == *it)
        })
    })
}
