//! Walks a tree in parallel, and keeps the first lines in the order of their paths.
//!
//! So a result does not depend on which thread was quicker, and takes bounded memory.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use brood_protocol::ToolOutput;
use brood_protocol::snapshot::Confinement;
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::Failure;
use crate::common::Reach;
use crate::common::git::DotGit;

const DEFAULT_LINES: usize = 500;
const MAX_LINES: usize = 100_000;

/// Without a slash it matches a name at any depth, and with one a path.
pub struct Glob {
    matcher: GlobMatcher,
    by_name: bool,
    excludes: bool,
}

impl Glob {
    pub fn new(argument: &str, text: &str) -> Result<Option<Self>, Failure> {
        if text.is_empty() {
            return Ok(None);
        }
        let (excludes, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let text = text.trim_end_matches('/');
        let glob = GlobBuilder::new(text.trim_start_matches("./")).literal_separator(true).build();
        let glob =
            glob.map_err(|error| Failure::new(format!("Bad argument `{argument}`: {error}.")))?;
        Ok(Some(Self { matcher: glob.compile_matcher(), by_name: !text.contains('/'), excludes }))
    }

    /// Models write a path from where they search, from the working directory, or in full.
    fn admits(&self, entry: &DirEntry, root: &Path, shown: &Path) -> bool {
        let matches = if self.by_name {
            self.matcher.is_match(entry.file_name())
        } else {
            let below = entry.path().strip_prefix(root).unwrap_or(shown);
            [below, shown, entry.path()].iter().any(|path| self.matcher.is_match(path))
        };
        matches != self.excludes
    }
}

pub struct Walk<'a> {
    reach: Reach<'a>,
    root: PathBuf,
    glob: Option<Glob>,
    pub limit: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        reach: Reach<'a>,
        path: &str,
        glob: Option<Glob>,
        limit: usize,
    ) -> Result<Self, Failure> {
        let cannot = Failure::cannot("search", path);
        let root = reach.readable(path.as_ref()).map_err(cannot)?;
        if !root.is_dir() {
            reach.open(&root).map_err(cannot)?;
        }
        let limit = if limit == 0 { DEFAULT_LINES } else { limit.min(MAX_LINES) };
        Ok(Self { reach, root, glob, limit })
    }

    /// Each thread makes a visitor, which gives the lines for an entry and its path as shown.
    pub fn collect<Visitor>(&self, visitor: impl Fn() -> Visitor) -> ToolOutput
    where
        Visitor: FnMut(&DirEntry, &Path) -> io::Result<Vec<String>> + Send,
    {
        let found = Mutex::new(Found { limit: self.limit, ..Found::default() });
        self.builder().build_parallel().run(|| {
            let (mut visit, found) = (visitor(), &found);
            Box::new(move |entry| {
                match entry {
                    Ok(entry) => return self.visit(&entry, &mut visit, found),
                    Err(error) => found.lock().skip(error.to_string()),
                }
                WalkState::Continue
            })
        });
        found.into_inner().into_output()
    }

    fn builder(&self) -> WalkBuilder {
        let below = |path: &&PathBuf| path.starts_with(&self.root);
        let hidden: Vec<_> = self.reach.0.hidden.iter().filter(below).cloned().collect();
        let mut builder = WalkBuilder::new(&self.root);
        builder.hidden(false).git_global(false).current_dir(&self.reach.0.cwd);
        let around = self.directories_around();
        let is_checkout = |directory: &&Path| DotGit::of(directory) != DotGit::Absent;
        let in_repository = around.iter().any(is_checkout);
        // Outside a repository, a .gitignore still says what is not worth searching. The walker
        // would then obey each one up to `/`, so those above the root are read here.
        builder.require_git(in_repository).parents(in_repository);
        let above = around.iter().skip(1).filter(|_| !in_repository);
        let files = above.flat_map(|it| [".ignore", ".gitignore"].map(|name| it.join(name)));
        let rules: Vec<_> =
            files.filter(|it| it.is_file()).map(|it| Gitignore::new(it).0).collect();
        builder.filter_entry(move |entry| {
            let is_directory = entry.file_type().is_some_and(|kind| kind.is_dir());
            let mut verdicts = rules.iter().map(|it| it.matched(entry.path(), is_directory));
            entry.file_name() != ".git"
                && !hidden.iter().any(|path| path == entry.path())
                && !verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
        });
        builder
    }

    /// The root and the directories above it that the run was given, nearest first.
    fn directories_around(&self) -> Vec<&Path> {
        let Confinement { workspace, read, write, .. } = self.reach.0;
        let is_given = |path: &&Path| {
            read.iter().chain(write).chain([workspace]).any(|it| path.starts_with(it))
        };
        let in_workspace = self.root.starts_with(workspace);
        let around = self.root.ancestors().take_while(is_given);
        around.take_while(|it| !in_workspace || it.starts_with(workspace)).collect()
    }

    fn visit(
        &self,
        entry: &DirEntry,
        visit: impl FnOnce(&DirEntry, &Path) -> io::Result<Vec<String>>,
        found: &Mutex<Found>,
    ) -> WalkState {
        let path = entry.path();
        if found.lock().is_past_limit(path) {
            return WalkState::Skip;
        }
        let shown = path.strip_prefix(&self.reach.0.cwd).unwrap_or(path);
        let is_top = entry.depth() == 0 && entry.file_type().is_some_and(|kind| kind.is_dir());
        if !is_top && self.glob.as_ref().is_none_or(|glob| glob.admits(entry, &self.root, shown)) {
            match visit(entry, shown) {
                Ok(lines) if lines.is_empty() => {}
                Ok(lines) => found.lock().add(path, lines),
                Err(error) => found.lock().skip(format!("{}: {error}", shown.display())),
            }
        }
        WalkState::Continue
    }
}

#[derive(Default)]
struct Found {
    limit: usize,
    /// The fewest first paths that have more than `limit` lines, or else all.
    by_path: BTreeMap<PathBuf, Vec<String>>,
    lines: usize,
    /// The first in sorted order of the reasons why something was not searched.
    skipped: Option<String>,
}

impl Found {
    fn is_past_limit(&self, path: &Path) -> bool {
        self.lines > self.limit && self.by_path.last_key_value().is_some_and(|last| path > last.0)
    }

    fn add(&mut self, path: &Path, lines: Vec<String>) {
        self.lines += lines.len();
        self.by_path.insert(path.into(), lines);
        while let Some(last) = self.by_path.last_entry()
            && self.lines - last.get().len() > self.limit
        {
            self.lines -= last.remove().len();
        }
    }

    fn skip(&mut self, reason: String) {
        self.skipped = self.skipped.take().into_iter().chain([reason]).min();
    }

    fn into_output(self) -> ToolOutput {
        let mut lines: Vec<_> = self.by_path.into_values().flatten().take(self.limit).collect();
        if lines.is_empty() {
            lines.push("[No matches.]".into());
        }
        if self.lines > self.limit {
            let limit = self.limit;
            lines.push(format!(
                "[These are the first {limit}. Narrow the search or raise `limit`.]"
            ));
        } else if let Some(reason) = self.skipped {
            lines.push(format!("[Not everything could be searched, such as {reason}]"));
        }
        ToolOutput::text(lines.join("\n"))
    }
}
