//! The existing paths that the user's deny rules close to a shell.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::{fs, io};

use brood_protocol::snapshot::Confinement;

use crate::common::PathPatterns;
use crate::common::git::Index;

/// The most entries of a workspace that are looked at, nearest first.
const MAX_ENTRIES: usize = 200_000;

/// Each takes a mount.
const MAX_PATHS: usize = 2000;

/// Folders of these names, or with one of these files, hold what tools made or fetched.
const UNSEARCHED: [&str; 2] = [".git", "node_modules"];
const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// What a shell may not read. A tracked file stays open: git's history holds it anyway, and with a
/// mask over it git could neither commit nor stash.
pub fn unreadable(confinement: &Confinement) -> io::Result<Vec<PathBuf>> {
    let Confinement { workspace, unreadable, .. } = confinement;
    let index = LazyCell::new(|| Index::of(workspace));
    let mut paths = find(unreadable, confinement)?;
    paths.retain(|path| !path.strip_prefix(workspace).is_ok_and(|it| index.has(it)));
    Ok(paths)
}

/// The real paths that `patterns` cover. A folder stands for all that is in it.
pub fn find(patterns: &[String], confinement: &Confinement) -> io::Result<Vec<PathBuf>> {
    let Confinement { workspace, cwd, scratch, .. } = confinement;
    let patterns: Vec<String> =
        patterns.iter().map(|it| it.strip_suffix("/**").unwrap_or(it).into()).collect();
    let mut found: Vec<_> =
        patterns.iter().map(PathBuf::from).filter(|it| it.is_absolute()).collect();
    let (matcher, mut budget) = (PathPatterns::widely(&patterns), MAX_ENTRIES);
    let mut folders = VecDeque::from_iter((!patterns.is_empty()).then(|| workspace.clone()));
    while let Some(folder) = folders.pop_front() {
        let entries: Vec<_> =
            fs::read_dir(&folder).into_iter().flatten().flatten().take(budget).collect();
        budget -= entries.len();
        if folder != *workspace
            && entries.iter().any(|it| MARKERS.iter().any(|name| it.file_name() == *name))
        {
            continue;
        }
        for entry in entries {
            let path = entry.path();
            if matcher.cover(path.strip_prefix(workspace).unwrap_or(&path))
                && !cwd.starts_with(&path)
            {
                found.push(path);
            } else if entry.file_type().is_ok_and(|it| it.is_dir())
                && !UNSEARCHED.iter().any(|it| path.ends_with(it))
            {
                folders.push_back(path);
            }
        }
    }
    // No command could start without these two.
    let is_needed = |path: &Path| cwd.starts_with(path) || scratch.starts_with(path);
    let mut found: Vec<_> =
        found.iter().flat_map(fs::canonicalize).filter(|it| !is_needed(it)).collect();
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    if found.len() > MAX_PATHS {
        return Err(io::Error::other(format!(
            "the deny rules cover over {MAX_PATHS} separate paths; deny their folders instead"
        )));
    }
    Ok(found)
}
