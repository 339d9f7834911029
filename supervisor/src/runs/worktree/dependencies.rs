//! Makes a new worktree ready to build: submodules, installed packages and `.worktreeinclude`.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use brood_child_host::common::read_settings;
use brood_protocol::api::Error;
use brood_protocol::keeper::Environment;
use brood_protocol::snapshot::{Borrowed, Confinement};
use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;

use super::git::Git;
use super::mirror::{Mirror, is_untouched};
use super::repository::{Checkout, Repository};
use crate::base::panics;

/// Where package managers install. Build output is not lent, since it is the user's code.
const PACKAGE_DIRECTORIES: [&str; 5] =
    ["node_modules", "bower_components", "vendor", "vendor/bundle", ".yarn/cache"];

/// Variables that may name a place in the user's checkout, such as its active environment.
const PATH_VARIABLES: [&str; 5] =
    ["LD_LIBRARY_PATH", "PATH", "PKG_CONFIG_PATH", "PYTHONPATH", "VIRTUAL_ENV"];

/// What the runs in a worktree use of the user's checkout.
#[derive(Clone, Default)]
pub struct Loan {
    source: PathBuf,
    target: PathBuf,
    /// Directories that links in the worktree lead to.
    linked: Vec<PathBuf>,
    borrowed: Vec<Borrowed>,
    /// A run has worked with the packages, so a directory of them that is gone was removed on purpose.
    pub has_own_layout: bool,
    /// What could not be provided, in words.
    pub problems: Vec<String>,
}

impl Loan {
    pub fn new(source: &Checkout, target: &Path) -> Self {
        Self { source: source.root.clone(), target: target.into(), ..Self::default() }
    }

    pub fn extend_confinement(&self, confinement: &mut Confinement) {
        confinement.read.extend_from_slice(&self.linked);
        confinement.read.extend(self.borrowed.iter().map(|it| it.source.clone()));
        confinement.borrowed.extend_from_slice(&self.borrowed);
    }

    /// Points a shell's variables at the worktree.
    pub fn retarget(&self, environment: &mut Environment) {
        let moved = |path: PathBuf| {
            let inside = path.strip_prefix(&self.source).ok().map(|it| self.target.join(it));
            inside.filter(|it| self.has(it)).unwrap_or(path)
        };
        let active = environment.get("VIRTUAL_ENV").map(Path::new);
        let outside = active.filter(|it| !it.starts_with(&self.source));
        let editable = outside.map(|it| editable_roots(it, &self.source)).unwrap_or_default();
        if !editable.is_empty() {
            let given = environment.get("PYTHONPATH").into_iter().flat_map(env::split_paths);
            let all = env::join_paths(given.chain(editable));
            environment.0.retain(|(name, _)| name != "PYTHONPATH");
            environment.0.extend(all.map(|value| ("PYTHONPATH".into(), value)));
        }
        for (name, value) in &mut environment.0 {
            if PATH_VARIABLES.iter().any(|it| name == it)
                && let Ok(paths) = env::join_paths(env::split_paths(value).map(moved))
            {
                *value = paths;
            }
        }
    }

    fn has(&self, path: &Path) -> bool {
        path.exists() || self.borrowed.iter().any(|it| path.starts_with(&it.target))
    }

    /// Clones each submodule that `source` has checked out. The clones share its objects.
    pub async fn add_submodules(&mut self, git: &Git, source: &Checkout, commit: &str) {
        let mut pending = vec![(source.clone(), self.target.clone(), commit.to_owned())];
        while let Some((source, root, commit)) = pending.pop() {
            if !root.join(".gitmodules").is_file() {
                continue;
            }
            let listed =
                async { Repository::bare(git, &source.git.common)?.submodules(&commit).await };
            let listed = listed.await.inspect_err(|error| self.problems.push(error.to_string()));
            for (path, commit) in listed.unwrap_or_default() {
                let Some(source) = source.submodule(&path) else { continue };
                let root = root.join(&path);
                self.linked.push(source.git.common.join("objects"));
                match clone(git, &source, &root, &commit).await {
                    Ok(()) => pending.push((source, root, commit)),
                    Err(error) => self.problems.push(format!("{}: {error}", path.display())),
                }
            }
        }
    }

    /// Takes over the packages of the worktree at `base`, which has these `ignored` paths, if its
    /// run has changed any.
    pub async fn add_installed(
        mut self,
        git: &Git,
        base: PathBuf,
        ignored: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        let git = git.clone().reading(&base);
        panics::blocking(move || {
            let directories = package_directories(&base, &ignored);
            if directories.iter().all(|path| is_untouched(&self.source, &base, path)) {
                return self;
            }
            self.has_own_layout = true;
            let mirror = Mirror { source: &base, target: &self.target, reach: git.reach() };
            for path in directories {
                let copied = mirror.copy_packages(&path);
                self.problems
                    .extend(copied.err().map(|error| format!("{}: {error}", path.display())));
            }
            self
        })
        .await
    }

    /// Provides packages and included files from among the source's `ignored` paths. What the
    /// worktree has already stays.
    pub async fn add_ignored(mut self, git: &Git, ignored: Vec<PathBuf>) -> Result<Self, Error> {
        let directories = package_directories(&self.source, &ignored);
        let is_for_node = |path: &Path| path.ends_with("node_modules");
        // Node finds a package's own imports from its real path, so an overlay serves it best.
        let can_overlay =
            directories.iter().any(|it| is_for_node(it)) && git.has_namespaces().await;
        let git = git.clone().reading(&self.source);
        panics::blocking(move || {
            let (source, target) = (self.source.clone(), self.target.clone());
            let mirror = Mirror { source: &source, target: &target, reach: git.reach() };
            for path in &directories {
                let lent = self.lend(&mirror, path, can_overlay && is_for_node(path));
                self.problems
                    .extend(lent.err().map(|error| format!("{}: {error}", path.display())));
            }
            for path in included(&source, &ignored, &directories) {
                let copied = mirror.copy(&path);
                self.problems
                    .extend(copied.err().map(|error| format!("{}: {error}", path.display())));
            }
            self
        })
        .await
    }

    fn lend(&mut self, mirror: &Mirror<'_>, path: &Path, as_overlay: bool) -> io::Result<()> {
        let target = self.target.join(path);
        // The commit may not have the package that these belong to.
        if !target.parent().is_some_and(Path::is_dir) && path.ends_with("node_modules") {
            return Ok(());
        }
        // The top one comes back, since an install makes that anew and does not remove it.
        if self.has_own_layout && !target.exists() && path.iter().count() > 1 {
            return Ok(());
        }
        // The user's directory may be a symlink, which a run could have pointed anywhere.
        let source = self.source.join(path).canonicalize()?;
        if !source.starts_with(&self.source) {
            return Err(io::Error::other("it is a symlink that leads out of the checkout"));
        }
        mirror.make_directory(path)?;
        let is_empty = fs::read_dir(&target)?.next().is_none();
        if as_overlay && (is_empty || target.join(Borrowed::LAYERS).exists()) {
            mirror.make_directory(&path.join(Borrowed::LAYERS).join(Borrowed::CHANGES))?;
            self.borrowed.push(Borrowed { source, target });
            return Ok(());
        }
        self.linked.push(source);
        if is_empty { mirror.link_packages(path) } else { Ok(()) }
    }
}

async fn clone(git: &Git, source: &Checkout, root: &Path, commit: &str) -> Result<(), Error> {
    if root.join(".git").exists() {
        return Ok(());
    }
    let git = git.at(root).reading(&source.git.common).writing(root);
    // A clone without its commit would pass for a submodule whose files were all removed.
    Repository::bare(&git, &source.git.common)?.tree_of(commit).await?;
    let args = ["clone", "-q", "--shared", "--no-checkout", "--template="].map(Path::new);
    git.run(&[&args[..], &[&source.git.common, root]].concat()).await?;
    git.run(&["checkout", "-q", "--detach", commit]).await.map(drop)
}

fn package_directories(source: &Path, ignored: &[PathBuf]) -> BTreeSet<PathBuf> {
    let holds_packages = |path: &&Path| {
        let real = source.join(path);
        PACKAGE_DIRECTORIES.iter().any(|name| path.ends_with(name)) && real.is_dir()
            || real.join("pyvenv.cfg").is_file()
    };
    // A virtual environment can ignore itself, and git then lists what is in it.
    let candidates = ignored
        .iter()
        .flat_map(|path| [Some(&**path), path.parent().filter(|_| path.ends_with("pyvenv.cfg"))]);
    let named = candidates.flatten().filter(|path| path.file_name().is_some());
    named.filter(holds_packages).map(|path| path.components().collect()).collect()
}

/// The ignored files that `.worktreeinclude` names, apart from those in `lent` directories.
fn included(source: &Path, ignored: &[PathBuf], lent: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let Some(text) = read_settings(&source.join(".worktreeinclude")) else { return Vec::new() };
    let mut patterns = GitignoreBuilder::new(source);
    for line in text.trim_start_matches('\u{feff}').lines() {
        // As in git, a line that is no pattern matches nothing.
        patterns.add_line(None, line).ok();
    }
    let Ok(patterns) = patterns.build() else { return Vec::new() };
    let mut files = Vec::new();
    for path in ignored.iter().filter(|path| !path.ancestors().any(|it| lent.contains(it))) {
        let root: PathBuf = source.join(path).components().collect();
        let mut found = vec![root.clone()];
        if root.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            let mut walk = WalkBuilder::new(root);
            // Other agents keep whole checkouts in ignored directories.
            walk.standard_filters(false).filter_entry(|it| !it.path().join(".git").exists());
            let entries = walk.build().flatten();
            let is_file = |it: &ignore::DirEntry| it.file_type().is_some_and(|it| !it.is_dir());
            found = entries.filter(is_file).map(ignore::DirEntry::into_path).collect();
        }
        found.retain(|file| patterns.matched_path_or_any_parents(file, false).is_ignore());
        files.extend(found.iter().filter_map(|it| it.strip_prefix(source).ok()).map(Into::into));
    }
    files
}

/// The directories of `project` from which a virtual environment imports editable packages.
fn editable_roots(environment: &Path, project: &Path) -> Vec<PathBuf> {
    let list = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten();
    let files = list(environment.join("lib")).flat_map(|it| list(it.path().join("site-packages")));
    let mut roots = BTreeSet::new();
    for file in files {
        let name = file.file_name();
        let is_list = name.as_bytes().ends_with(b".pth");
        if !is_list && !name.as_bytes().starts_with(b"__editable__") {
            continue;
        }
        let text = read_settings(&file.path()).unwrap_or_default();
        // A list has a directory on each line. A finder has each package's own path in quotes.
        let paths = text.split(['\n', '\'']).map(Path::new).filter(|it| it.starts_with(project));
        let root =
            |path: &'_ Path| if is_list { Some(path) } else { path.parent() }.map(PathBuf::from);
        roots.extend(paths.filter_map(root).filter(|root| root.starts_with(project)));
    }
    roots.into_iter().collect()
}
