//! Merges work into the files of a checkout: all of it, or none.
//!
//! git merges in memory and writes the results to a staging directory. It may write nothing else in
//! the checkout, so neither can a filter that it runs.

use std::ffi::OsString;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brood_protocol::api::{Error, ErrorCode};

use super::git::{self, Git, failure};
use super::lock;
use super::repository::{Change, Checkout, Repository};
use super::work::Part;
use crate::base::os::transaction::Transaction;
use crate::base::panics;

/// Paths are from the checkout's root. Only `Applied` has changed anything.
pub enum Outcome {
    Applied(Vec<PathBuf>),
    Conflicts(Vec<PathBuf>),
    Protected(Vec<PathBuf>),
}

/// The commits between which the work lies.
pub struct Span {
    pub from: String,
    /// Earlier states of the work, newest first, which the checkout may have already.
    pub stages: Vec<String>,
    pub to: String,
}

/// The user's index, `HEAD` and other uncommitted changes stay as they are.
pub async fn apply(
    git: &Git,
    span: &Span,
    target: &Checkout,
    is_protected: impl Fn(&Path) -> bool + Send + 'static,
) -> Result<Outcome, Error> {
    let _lock = lock::for_applying(target).await?;
    let began = SystemTime::now();
    let merge = Merge::of(git, target, latest_applied(git, span, target).await, &span.to).await?;
    if !merge.conflicts.is_empty() {
        return Ok(Outcome::Conflicts(merge.conflicts));
    }
    let mut paths: Vec<_> = merge.changes().map(|(path, _)| path).collect();
    paths.sort();
    let mut protected = paths.clone();
    let protected = panics::blocking(move || {
        protected.retain(|path| is_protected(path));
        protected
    });
    let protected = protected.await?;
    if !protected.is_empty() {
        return Ok(Outcome::Protected(protected));
    }
    if !paths.is_empty() {
        merge.write(&target.root, began).await?;
    }
    Ok(Outcome::Applied(paths))
}

/// The newest state of the work that `target` has. Merged from any earlier one, work that rewrites
/// its own lines would conflict, and work that takes them back would be lost.
async fn latest_applied<'a>(git: &Git, span: &'a Span, target: &Checkout) -> &'a str {
    for stage in &span.stages {
        if Merge::of(git, target, &span.from, stage).await.is_ok_and(|it| it.is_empty()) {
            return stage;
        }
    }
    &span.from
}

#[derive(Default)]
struct Merge {
    parts: Vec<MergedPart>,
    conflicts: Vec<PathBuf>,
}

struct MergedPart {
    repository: Repository,
    prefix: PathBuf,
    tree: String,
    /// From the files on disk to `tree`.
    changes: Vec<Change>,
}

impl Merge {
    async fn of(git: &Git, target: &Checkout, from: &str, to: &str) -> Result<Self, Error> {
        let mut merge = Self::default();
        for part in Part::split(git, target, from, to).await? {
            if let Some(path) = part.unfollowed.first() {
                return Err(ErrorCode::WorktreeFailed.with(format!(
                    "nothing was applied, since the work adds or removes the submodule {}, or \
                     changes it where it is not checked out. Merge its branch with git",
                    part.prefix.join(path).display()
                )));
            }
            if !part.files.is_empty() {
                merge.add(git, part).await?;
            }
        }
        merge.conflicts.sort();
        merge.conflicts.dedup();
        Ok(merge)
    }

    async fn add(&mut self, git: &Git, part: Part) -> Result<(), Error> {
        let repository = Repository::open(git, &part.checkout.git.common, &part.checkout.root)?;
        let on_disk = tree_on_disk(&repository, &part).await?;
        // With `from` as the parent of both, it is the merge's base wherever `HEAD` has gone.
        let ours = repository.commit_tree(&on_disk, &part.from).await?;
        let theirs = repository.commit_tree(&format!("{}^{{tree}}", part.to), &part.from).await?;
        let args =
            ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &ours, &theirs];
        let output = repository.git.output(&args, &[]).await?;
        match output.status.code() {
            // The paths follow a tree. Without one, the code stands for an error.
            Some(1) if git::entries(&output.stdout).nth(1).is_some() => {
                for name in git::entries(&output.stdout).skip(1) {
                    // A file that is in a directory's way gets its side's name.
                    let plain = |side: &String| name.strip_suffix(format!("~{side}").as_bytes());
                    let name = plain(&ours).or_else(|| plain(&theirs)).unwrap_or(name);
                    self.conflicts.push(part.prefix.join(git::path(name)));
                }
            }
            Some(129) => return Err(failure("applying work needs git 2.38 or later")),
            _ => {
                let tree = String::from_utf8_lossy(&git::stdout_of(output)?).replace('\0', "");
                let mut changes = repository.changes(&on_disk, &tree).await?;
                changes.retain(|change| !change.is_of_submodule());
                self.parts.push(MergedPart { repository, prefix: part.prefix, tree, changes });
            }
        }
        Ok(())
    }

    fn changes(&self) -> impl Iterator<Item = (PathBuf, &Change)> {
        self.parts
            .iter()
            .flat_map(|it| it.changes.iter().map(|one| (it.prefix.join(&one.path), one)))
    }

    fn is_empty(&self) -> bool {
        self.conflicts.is_empty() && self.changes().next().is_none()
    }

    /// A file that has changed after `began` is not in the merge, and stops it.
    async fn write(&self, root: &Path, began: SystemTime) -> Result<(), Error> {
        let unwritten = |error| ErrorCode::WorktreeFailed.with(format!("cannot apply it: {error}"));
        let mut transaction = Transaction::begin(root, began).map_err(unwritten)?;
        let staging = transaction.staging();
        for MergedPart { repository, prefix, tree, changes } in &self.parts {
            let written = changes.iter().filter(|it| it.new.is_some()).map(|it| it.path.clone());
            let mut destination = OsString::from("--prefix=");
            destination.push(staging.join(prefix).join(""));
            let args = ["checkout-index".into(), destination, "-z".into(), "--stdin".into()];
            let git = repository.git.clone().writing(&staging);
            git.run(&["read-tree", "--no-sparse-checkout", tree]).await?;
            git.feed(&args, &written.collect::<Vec<_>>()).await?;
        }
        for (path, change) in self.changes() {
            match change.new {
                Some(_) => transaction.put(path),
                None => transaction.remove(path),
            }
        }
        // Once begun, this goes on even if its caller is cancelled.
        panics::blocking(|| transaction.commit()).await?.map_err(unwritten)
    }
}

/// The tracked files, with every untracked or ignored one that is in the work's way.
async fn tree_on_disk(repository: &Repository, part: &Part) -> Result<String, Error> {
    repository.copy_index(&part.checkout.git.own).await?;
    repository.update_tracked().await?;
    let mut in_the_way = Vec::new();
    for path in &part.files {
        match repository.first_file_on(path) {
            Some(file) => in_the_way.push(file),
            None if repository.has(path) => {
                let args = ["ls-files", "-z", "--others", "--"].map(Path::new);
                in_the_way.extend(repository.git.paths(&[&args[..], &[path]].concat()).await?);
            }
            None => {}
        }
    }
    repository.add(&in_the_way).await?;
    repository.write_tree().await
}
