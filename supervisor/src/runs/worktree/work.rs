//! A run's work as one commit, whether or not the run committed it.
//!
//! Nothing here knows of runs: [`Work`] is a checkout, a branch and a base.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use brood_child_host::common::PathPatterns;
use brood_protocol::api::{Error, ErrorCode, Worktree};

use super::git::{Git, failure};
use super::refs;
use super::repository::{Checkout, Repository};

/// What git keeps in its directory while each of these is unfinished.
const UNDER_WAY: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

pub struct Work {
    /// The user's checkout, whose repository and submodules hold the objects.
    pub source: Checkout,
    /// While it is on disk, its files are the work. Afterwards the branch is.
    pub checkout: Option<Checkout>,
    pub branch: String,
    /// The branch's last known commit, in case it has been deleted.
    pub head: String,
    /// The commit that the work began at.
    pub base: String,
}

pub struct Captured {
    /// A submodule with changes is at a commit of the same kind, in `source`'s copy of it.
    pub commit: String,
    /// Whether the index held something that is neither in a commit nor on disk.
    pub has_staged: bool,
    pub ignored: Vec<PathBuf>,
    pub submodules: Vec<PathBuf>,
    /// Untracked repositories, whose files git does not take.
    pub repositories: Vec<PathBuf>,
    /// Changed files that were left as they are in the last commit.
    pub withheld: Vec<PathBuf>,
}

impl Work {
    pub fn new(source: Checkout, checkout: Option<Checkout>, worktree: &Worktree) -> Self {
        let Worktree { branch, head, base, .. } = worktree.clone();
        Self { source, checkout, branch, head, base }
    }

    pub async fn branch_head(&self, git: &Git) -> Result<Option<String>, Error> {
        self.repository(git)?.git.commit(&format!("refs/heads/{}", self.branch)).await
    }

    pub fn repository(&self, git: &Git) -> Result<Repository, Error> {
        Repository::bare(git, &self.source.git.common)
    }

    /// A commit with all of the work.
    pub async fn commit(&self, git: &Git) -> Result<String, Error> {
        let head = self.branch_head(git).await?.unwrap_or_else(|| self.head.clone());
        let Some(checkout) = &self.checkout else { return Ok(head) };
        let captured = self.capture(git, checkout, &head).await?;
        match captured.repositories.first() {
            None => Ok(captured.commit),
            Some(path) => Err(ErrorCode::WorktreeFailed.with(format!(
                "{} is a git repository of its own, so git cannot take its files. Move it away, \
                 or remove its .git. If it is a submodule, check it out in your own files first",
                checkout.root.join(path).display()
            ))),
        }
    }

    /// What git is in the middle of, if anything.
    pub fn under_way(&self) -> Option<&'static str> {
        let own = &self.checkout.as_ref()?.git.own;
        UNDER_WAY.iter().find(|(file, _)| own.join(file).exists()).map(|(_, name)| *name)
    }

    /// Fails if the checkout's files lack a part of the work, as in the middle of a rebase.
    pub async fn check_settled(&self, git: &Git) -> Result<(), Error> {
        let Some(checkout) = &self.checkout else { return Ok(()) };
        let unsettled = |why: String| {
            Err(ErrorCode::WorktreeFailed
                .with(format!("its worktree {why}; resume the run to finish that")))
        };
        if let Some(name) = self.under_way() {
            return unsettled(format!("is in the middle of a {name}"));
        }
        let own = checkout.git.own.file_name().unwrap_or_default().to_string_lossy();
        let git = self.repository(git)?.git;
        let in_pod = git.commit(&(refs::namespace(&self.branch) + refs::HEAD)).await?;
        let left_behind = [
            "rev-list",
            "-1",
            "--ignore-missing",
            &format!("refs/heads/{}", self.branch),
            "--not",
            &in_pod.unwrap_or_else(|| format!("worktrees/{own}/HEAD")),
            &self.base,
        ];
        if !git.run(&left_behind).await?.is_empty() {
            return unsettled(format!(
                "has left commits behind on {}, and must go back there",
                self.branch
            ));
        }
        Ok(())
    }

    /// Commits the files in `checkout` on top of `head`, which it gives back if they do not differ.
    pub async fn capture(
        &self,
        git: &Git,
        checkout: &Checkout,
        head: &str,
    ) -> Result<Captured, Error> {
        self.capture_except(git, checkout, head, &PathPatterns::widely(&[])).await
    }

    /// The same, but the files that are `denied` stay as they are in `head`.
    pub async fn capture_except(
        &self,
        git: &Git,
        checkout: &Checkout,
        head: &str,
        denied: &PathPatterns,
    ) -> Result<Captured, Error> {
        let repository = Repository::open(git, &self.source.git.common, &checkout.root)?;
        if checkout.git.own.join("index").exists() {
            repository.copy_index(&checkout.git.own).await?;
        } else {
            repository.git.run(&["read-tree", head]).await?;
        }
        let staged = ["diff-index", "--cached", "--name-only", "-z", head];
        let has_staged = !repository.git.paths(&staged).await?.is_empty();
        let files = Files {
            git,
            source: &self.source,
            root: &checkout.root,
            prefix: Path::new(""),
            base: &self.base,
            denied,
        };
        Ok(Captured { has_staged, ..files.capture(&repository, head).await? })
    }

    /// The user's commit after `from` that the work at `to` builds on, if the run has rebased or merged.
    pub async fn rebased_onto(&self, git: &Git, from: &str, to: &str) -> Option<String> {
        if from == to {
            return None;
        }
        // Otherwise it is the user who has merged the run's branch.
        shared_commit(&self.source.git(git), from, to).await.filter(|it| it != to)
    }

    /// The files that differ between two commits, with those inside submodules.
    pub async fn changed(&self, git: &Git, from: &str, to: &str) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for part in Part::split(git, &self.source, from, to).await? {
            paths.extend(part.files.iter().chain(&part.unfollowed).map(|it| part.prefix.join(it)));
        }
        paths.sort();
        Ok(paths)
    }

    /// A patch that `git apply` takes, whatever the user's settings for diffs are.
    pub async fn patch(&self, git: &Git, from: &str, to: &str) -> Result<Vec<u8>, Error> {
        let mut patch = Vec::new();
        for part in Part::split(git, &self.source, from, to).await? {
            let mut args: Vec<OsString> =
                ["diff-tree", "-r", "-p", "--binary", "--no-color"].map(Into::into).into();
            if part.unfollowed.is_empty() {
                args.push("--ignore-submodules=all".into());
            }
            // git writes a rename's paths without the prefix.
            if part.prefix.as_os_str().is_empty() {
                args.push("-M".into());
            }
            for side in ["--src-prefix=a", "--dst-prefix=b"] {
                args.push(Path::new(side).join(&part.prefix).join("").into());
            }
            args.extend([part.from.into(), part.to.into()]);
            patch.extend(Repository::bare(git, &part.checkout.git.common)?.git.bytes(&args).await?);
        }
        Ok(patch)
    }
}

/// The last commit after `from` that both `to` and `HEAD` have.
pub async fn shared_commit(git: &Git, from: &str, to: &str) -> Option<String> {
    let shared = git.run(&["merge-base", "HEAD", to]).await.ok().filter(|it| it != from)?;
    git.run(&["merge-base", "--is-ancestor", from, &shared]).await.ok().map(|_| shared)
}

/// The files of one repository in a run's checkout.
struct Files<'a> {
    git: &'a Git,
    source: &'a Checkout,
    root: &'a Path,
    /// Its path from the top.
    prefix: &'a Path,
    base: &'a str,
    denied: &'a PathPatterns,
}

impl Files<'_> {
    async fn capture(&self, repository: &Repository, head: &str) -> Result<Captured, Error> {
        let git = &repository.git;
        repository.update_tracked().await?;
        let untracked = ["ls-files", "-z", "--others", "--exclude-standard"];
        let ignored = [&untracked[..], &["--ignored", "--directory"]].concat();
        let (untracked, ignored) = tokio::join!(git.paths(&untracked), git.paths(&ignored));
        let (repositories, files): (Vec<_>, Vec<_>) = untracked?
            .into_iter()
            .partition(|it| it.as_os_str().as_encoded_bytes().ends_with(b"/"));
        let is_denied = |path: &PathBuf| self.denied.cover(&self.prefix.join(path));
        let (mut withheld, files): (Vec<_>, Vec<_>) = files.into_iter().partition(is_denied);
        repository.add(&files).await?;
        if !self.denied.is_empty() {
            let mut tracked =
                git.paths(&["diff-index", "--cached", "--name-only", "-z", head]).await?;
            tracked.retain(is_denied);
            let reset = ["reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", head];
            git.feed(&reset, &tracked).await?;
            withheld.extend(tracked);
        }
        let mut captured = Captured {
            commit: head.into(),
            has_staged: false,
            ignored: ignored?,
            submodules: Vec::new(),
            repositories,
            withheld,
        };
        if self.root.join(".gitmodules").is_file() {
            for (path, base) in repository.submodules(self.base).await? {
                Box::pin(self.capture_submodule(repository, &path, &base, &mut captured)).await?;
            }
        }
        let tree = repository.write_tree().await?;
        if tree != repository.tree_of(head).await? {
            captured.commit = repository.commit_tree(&tree, head).await?;
        }
        Ok(captured)
    }

    /// It reads every file, since the run's own clone is no source of objects or settings.
    async fn capture_submodule(
        &self,
        outer: &Repository,
        path: &Path,
        base: &str,
        captured: &mut Captured,
    ) -> Result<(), Error> {
        let root = self.root.join(path);
        if outer.first_file_on(path).is_some() {
            return Ok(());
        }
        let Some(source) = self.source.submodule(path).filter(|_| root.join(".git").exists())
        else {
            if self.holds_work(&root, base).await {
                captured.repositories.push(path.into());
            }
            return Ok(());
        };
        let repository = Repository::open(self.git, &source.git.common, &root)?;
        repository.git.run(&["read-tree", base]).await?;
        let files =
            Files { source: &source, root: &root, prefix: &self.prefix.join(path), base, ..*self };
        let inner = files.capture(&repository, base).await?;
        let mut entry = OsString::from(format!("160000,{},", inner.commit));
        entry.push(path);
        outer
            .git
            .run(&["update-index".into(), "--add".into(), "--cacheinfo".into(), entry])
            .await?;
        captured.submodules.push(path.into());
        captured.submodules.extend(inner.submodules.iter().map(|it| path.join(it)));
        captured.ignored.extend(inner.ignored.iter().map(|it| path.join(it)));
        captured.withheld.extend(inner.withheld.iter().map(|it| path.join(it)));
        captured.repositories.extend(inner.repositories.iter().map(|it| path.join(it)));
        Ok(())
    }

    /// Whether a submodule that the user has not checked out has files or commits of the run's.
    async fn holds_work(&self, root: &Path, base: &str) -> bool {
        if !root.join(".git").exists() {
            return root.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        }
        let git = self.git.at(root).reading(&self.source.git.common);
        let commits = git.run(&["rev-list", "-1", "HEAD", "--not", "--remotes", base]).await;
        let files = git.run(&["status", "--porcelain"]).await;
        ![commits, files].into_iter().all(|it| it.is_ok_and(|it| it.is_empty()))
    }
}

/// What changed in one repository: the top one, or a submodule.
pub struct Part {
    pub checkout: Checkout,
    /// Its path from the top.
    pub prefix: PathBuf,
    pub from: String,
    pub to: String,
    pub files: Vec<PathBuf>,
    /// Submodules that were added or removed, or whose commits `checkout` does not have.
    pub unfollowed: Vec<PathBuf>,
}

impl Part {
    pub async fn split(
        git: &Git,
        top: &Checkout,
        from: &str,
        to: &str,
    ) -> Result<Vec<Self>, Error> {
        let mut parts = Vec::new();
        let mut pending = vec![(top.clone(), PathBuf::new(), from.to_owned(), to.to_owned())];
        while let Some((checkout, prefix, from, to)) = pending.pop() {
            let (mut files, mut unfollowed) = (Vec::new(), Vec::new());
            for change in Repository::bare(git, &checkout.git.common)?.changes(&from, &to).await? {
                if !change
                    .path
                    .iter()
                    .all(|name| name != ".." && !name.eq_ignore_ascii_case(".git"))
                {
                    return Err(failure(format!("{} is no valid path", change.path.display())));
                }
                if !change.is_of_submodule() {
                    files.push(change.path);
                } else if let Some((old, new)) = change.submodule_commits()
                    && let Some(inner) = checkout.submodule(&change.path)
                    && Repository::bare(git, &inner.git.common)?.changes(old, new).await.is_ok()
                {
                    pending.push((inner, prefix.join(&change.path), old.into(), new.into()));
                } else {
                    unfollowed.push(change.path);
                }
            }
            parts.push(Self { checkout, prefix, from, to, files, unfollowed });
        }
        Ok(parts)
    }
}
