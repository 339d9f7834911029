//! Walks a tree in parallel, and keeps the first lines in the order of their paths.
//!
//! So a result does not depend on which thread was quicker, and takes bounded memory.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use brood_protocol::ToolOutput;
use brood_protocol::snapshot::Confinement;
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::Failure;
use super::layers::Layers;
use super::skipped::{Rule, Skip, Skipped};
use crate::common::git::DotGit;
use crate::common::{Reach, oversized_ignore_file};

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
    layers: Layers,
    glob: Option<Glob>,
    pub limit: usize,
    include_ignored: bool,
    hasher: RandomState,
}

impl<'a> Walk<'a> {
    pub fn new(
        reach: Reach<'a>,
        path: &str,
        glob: Option<Glob>,
        limit: usize,
        include_ignored: bool,
    ) -> Result<Self, Failure> {
        let cannot = Failure::cannot("search", path);
        let layers = Layers::of(reach, path).map_err(cannot)?;
        if !layers.top.is_dir() {
            reach.open(&layers.top).map_err(cannot)?;
        }
        let limit = if limit == 0 { DEFAULT_LINES } else { limit.min(MAX_LINES) };
        let walk = Self { reach, layers, glob, limit, include_ignored, hasher: RandomState::new() };
        let around = walk.directories_around().into_iter().chain(walk.layers.below.as_deref());
        match around.filter(|_| !include_ignored).find_map(oversized_ignore_file) {
            Some(file) => Err(Failure::new(too_large(&file))),
            None => Ok(walk),
        }
    }

    /// Each thread makes a visitor, which gives the lines for an entry and its path as shown.
    pub fn collect<Visitor>(&self, visitor: impl Fn() -> Visitor) -> ToolOutput
    where
        Visitor: FnMut(&DirEntry, &Path) -> Result<Vec<String>, Skip> + Send,
    {
        let found = Mutex::new(Found { limit: self.limit, ..Found::default() });
        let oversized = Arc::default();
        self.builder(Arc::clone(&oversized)).build_parallel().run(|| {
            let (mut visit, found) = (visitor(), &found);
            Box::new(move |entry| {
                match entry {
                    Ok(entry) => return self.visit(&entry, &mut visit, found),
                    Err(error) => found.lock().skipped.add_failure(error.to_string()),
                }
                WalkState::Continue
            })
        });
        let mut found = found.into_inner();
        if let Some(file) = oversized.get() {
            found.skipped.add_failure(too_large(file));
        }
        if found.lines == 0 {
            self.note_unvisited(&mut found);
        }
        found.into_output()
    }

    /// The walker does not say what it leaves out, so this walks again without its rules.
    fn note_unvisited(&self, found: &mut Found) {
        let Found { visited, skipped, .. } = found;
        let skipped = Mutex::new(skipped);
        self.walk_of_all().standard_filters(false).build_parallel().run(|| {
            Box::new(|entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let path = entry.path();
                if visited.contains(&self.hasher.hash_one(path)) {
                    return WalkState::Continue;
                }
                let is_hidden = self.reach.0.hidden.iter().any(|it| it == path);
                let rule = if is_hidden { Rule::Restricted } else { Rule::Ignored };
                if entry.file_name() != ".git" && (is_directory(&entry) || self.admits(&entry)) {
                    skipped.lock().add(self.name(&entry), Skip::By(rule));
                }
                WalkState::Skip
            })
        });
    }

    fn admits(&self, entry: &DirEntry) -> bool {
        let root = self.layers.below.as_ref().filter(|it| entry.path().starts_with(it));
        let root = root.unwrap_or(&self.layers.top);
        self.glob.as_ref().is_none_or(|glob| glob.admits(entry, root, self.shown(entry)))
    }

    fn shown<'e>(&self, entry: &'e DirEntry) -> &'e Path {
        entry.path().strip_prefix(&self.reach.0.cwd).unwrap_or(entry.path())
    }

    /// The entry's path as a model is shown it, with a slash after a directory.
    pub fn name(&self, entry: &DirEntry) -> String {
        format!("{}{}", self.shown(entry).display(), if is_directory(entry) { "/" } else { "" })
    }

    fn walk_of_all(&self) -> WalkBuilder {
        let mut builder = WalkBuilder::new(&self.layers.top);
        if let Some(below) = &self.layers.below {
            builder.add(below);
        }
        builder
    }

    /// It passes over each directory whose ignore file is too large, and notes one in `oversized`.
    fn builder(&self, oversized: Arc<OnceLock<PathBuf>>) -> WalkBuilder {
        let below = |path: &&PathBuf| self.layers.roots().any(|root| path.starts_with(root));
        let hidden: Vec<_> = self.reach.0.hidden.iter().filter(below).cloned().collect();
        let (mut builder, layers) = (self.walk_of_all(), self.layers.clone());
        builder.standard_filters(!self.include_ignored);
        builder.hidden(false).git_global(false).current_dir(&self.reach.0.cwd);
        let around = self.directories_around();
        let is_checkout = |directory: &&Path| DotGit::of(directory) != DotGit::Absent;
        let in_repository = around.iter().any(is_checkout);
        // Outside a repository, a .gitignore still says what is not worth searching. The walker
        // would then obey each one up to `/`, so those above the root are read here.
        builder.require_git(in_repository).parents(in_repository && !self.include_ignored);
        let above = around.iter().skip(1).filter(|_| !in_repository && !self.include_ignored);
        let files = above.flat_map(|it| [".ignore", ".gitignore"].map(|name| it.join(name)));
        let rules: Vec<_> =
            files.filter(|it| it.is_file()).map(|it| Gitignore::new(it).0).collect();
        let obeys_files = !self.include_ignored;
        builder.filter_entry(move |entry| {
            let too_large = || oversized_ignore_file(entry.path()).map(|file| oversized.set(file));
            let mut verdicts = rules.iter().map(|it| it.matched(entry.path(), is_directory(entry)));
            let is_wanted = entry.file_name() != ".git"
                && !hidden.iter().any(|path| path == entry.path())
                && !layers.hide(entry.path())
                && !verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore());
            is_wanted && !(obeys_files && is_directory(entry) && too_large().is_some())
        });
        builder
    }

    /// The root and the directories above it that the run was given, nearest first.
    fn directories_around(&self) -> Vec<&Path> {
        let Confinement { workspace, read, write, .. } = self.reach.0;
        let is_given = |path: &&Path| {
            read.iter().chain(write).chain([workspace]).any(|it| path.starts_with(it))
        };
        let in_workspace = self.layers.top.starts_with(workspace);
        let around = self.layers.top.ancestors().take_while(is_given);
        around.take_while(|it| !in_workspace || it.starts_with(workspace)).collect()
    }

    fn visit(
        &self,
        entry: &DirEntry,
        visit: impl FnOnce(&DirEntry, &Path) -> Result<Vec<String>, Skip>,
        found: &Mutex<Found>,
    ) -> WalkState {
        let path = entry.path();
        if !found.lock().enter(path, self.hasher.hash_one(path)) {
            return WalkState::Skip;
        }
        if entry.error().is_some_and(loses_every_pattern) {
            found.lock().unobeyed.insert(path.into());
        }
        let lines = match (entry.depth(), self.admits(entry)) {
            (0, _) if is_directory(entry) => Ok(Vec::new()),
            _ if self.reach.0.borrowed.iter().any(|it| it.target == path) => {
                Err(Skip::By(Rule::Link))
            }
            (_, true) => visit(entry, self.shown(entry)),
            (0, false) => Err(Skip::By(Rule::Glob)),
            // What the glob asks for may lie behind it.
            (_, false) if entry.path_is_symlink() && path.is_dir() => Err(Skip::By(Rule::Link)),
            (_, false) => Ok(Vec::new()),
        };
        match lines {
            Ok(lines) if lines.is_empty() => {}
            Ok(lines) => found.lock().add(path, lines),
            Err(skip) => found.lock().skipped.add(self.name(entry), skip),
        }
        WalkState::Continue
    }
}

fn too_large(file: &Path) -> String {
    format!("{} is over 1 MiB. Set `include_ignored` to search without it.", file.display())
}

/// Whether an ignore file's patterns were too many to compile. A single bad one is only left out.
fn loses_every_pattern(error: &ignore::Error) -> bool {
    match error {
        ignore::Error::Partial(errors) => errors.iter().any(loses_every_pattern),
        other => matches!(other, ignore::Error::Glob { glob: None, .. }),
    }
}

fn is_directory(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

#[derive(Default)]
struct Found {
    limit: usize,
    /// The fewest first paths that have more than `limit` lines, or else all.
    by_path: BTreeMap<PathBuf, Vec<String>>,
    lines: usize,
    /// Hashes of the paths that the walk came to, for as long as it has found nothing.
    visited: HashSet<u64>,
    skipped: Skipped,
    /// The directories whose ignore files could not be compiled.
    unobeyed: BTreeSet<PathBuf>,
}

impl Found {
    /// Notes a visit, and says whether the path could still be among the first.
    fn enter(&mut self, path: &Path, hash: u64) -> bool {
        if self.lines == 0 {
            self.visited.insert(hash);
        }
        self.lines <= self.limit || self.by_path.last_key_value().is_none_or(|last| path <= last.0)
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

    fn into_output(self) -> ToolOutput {
        let mut lines: Vec<_> = self.by_path.into_values().flatten().take(self.limit).collect();
        if lines.is_empty() {
            lines = self.skipped.explain_nothing();
        } else if self.lines > self.limit {
            let limit = self.limit;
            lines.push(format!(
                "[These are the first {limit}. Narrow the search or raise `limit`.]"
            ));
        } else {
            lines.extend(self.skipped.failure_note());
        }
        lines.extend(self.unobeyed.first().map(|it| {
            format!(
                "[An ignore file in {} has too many wildcards, and was not obeyed.]",
                it.display()
            )
        }));
        ToolOutput::text(lines.join("\n"))
    }
}
