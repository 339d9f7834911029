//! Makes a run's worktree when it starts, and looks it over when it ends.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use brood_child_host::common::read_settings;
use brood_protocol::api::{Error, ErrorCode, NoticeCode, Worktree};
use brood_protocol::snapshot::Confinement;
use tokio_util::sync::CancellationToken;

use super::dependencies::Loan;
use super::git::{self, Git};
use super::lock;
use super::mirror::is_untouched;
use super::removal::{delete_branch, remove_checkout};
use super::replica::Replica;
use super::repository::Checkout;
use super::work::{Captured, Work};
use crate::base::panics;
use crate::base::places::create_directory;
use crate::policy::confinement::worktree::branch;
use crate::runs::{RunHandle, find};

/// The most paths that each list of a [`Worktree`] holds.
const MAX_LISTED: usize = 200;

/// Makes the worktree, or for a resumed run brings it back.
pub async fn open(run: &RunHandle, stop: &CancellationToken) -> Result<(), Error> {
    let confinement = &run.spec.snapshot.confinement;
    let (git, own) = (git_for(run, stop)?, checkout_of(confinement)?);
    let source = Checkout::at(&run.session.project().root)?;
    let parent = match &run.parent {
        Some(parent) => checkout_of(&parent.spec.snapshot.confinement)?,
        None => source.clone(),
    };
    let earlier = run.record.read(|it| it.worktree.clone());
    let kept = match &earlier {
        Some(earlier) if earlier.path.is_some() && is_kept(&own)? => Some(earlier),
        _ => None,
    };
    let has_pod = run.spec.pod_cluster().is_some();
    let first = match earlier.is_none() && has_pod {
        true => Some(with_uncommitted(run, &git, &source, &parent).await?),
        false => None,
    };
    let checked_out = async {
        match kept {
            Some(kept) => Ok(kept.head.clone()),
            None => {
                let start =
                    earlier.as_ref().map(|it| &it.head).or(first.as_ref().map(|it| &it.commit));
                let start = start.map_or("HEAD", String::as_str);
                add(&parent.git(&git), &own, &branch(&run.id), start, stop).await
            }
        }
    };
    let made = async {
        let mut loan = Loan::new(&source, &own.root);
        // This machine's packages would be of no use in a Pod.
        if has_pod {
            let head = checked_out.await?;
            loan.add_submodules(&git, &source, &head).await;
            return Ok((head, first.iter().flat_map(|it| it.withheld.clone()).collect(), loan));
        }
        // Each takes long in a large project, and neither needs the other.
        let (head, status) = tokio::join!(checked_out, Status::of(&git, &source));
        let (head, Status { mut uncommitted, ignored }) = (head?, status?);
        if parent != source {
            uncommitted = Status::of(&git, &parent).await?.uncommitted;
        }
        // The session's directory may hold no tracked file.
        if !confinement.cwd.is_dir() {
            let git = git.clone().writing(&own.root);
            git.program("mkdir", &[Path::new("-p"), &confinement.cwd]).await?;
        }
        loan.add_submodules(&git, &source, &head).await;
        loan.has_own_layout = kept.is_some();
        if kept.is_none()
            && let Some(base) =
                built_on(run, earlier.as_ref(), &parent).await.filter(|it| *it != source)
        {
            let ignored = Status::of(&git, &base).await?.ignored;
            loan = loan.add_installed(&git, base.root, ignored).await?;
        }
        Ok::<_, Error>((head, uncommitted, loan.add_ignored(&git, ignored).await?))
    };
    let made = made.await;
    if made.is_err() && kept.is_none() {
        remove_checkout(&own, stop).await.ok();
    }
    let (head, unseen, loan) = made?;
    for problem in loan.problems.iter().take(MAX_LISTED) {
        run.notice(NoticeCode::WorktreeIncomplete, format!("its worktree lacks {problem}"));
    }
    run.loan.set(Box::new(loan)).ok();
    let worktree = earlier.unwrap_or_else(|| Worktree {
        branch: branch(&run.id),
        base: head.clone(),
        head,
        unseen: listed(&unseen),
        ..Worktree::default()
    });
    run.record.set_worktree(Worktree {
        path: Some(own.root),
        commits: None,
        discarded: None,
        ..worktree
    });
    Ok(())
}

/// A commit with the files of `parent` as they are now, apart from those that `run` is denied.
async fn with_uncommitted(
    run: &RunHandle,
    git: &Git,
    source: &Checkout,
    parent: &Checkout,
) -> Result<Captured, Error> {
    let denied = run.spec.denied_files();
    let head = parent.git(git).commit("HEAD").await?.ok_or_else(no_commit)?;
    let mut work = Work::new(source.clone(), None, &Worktree { base: head, ..Worktree::default() });
    // An ancestor's branch may begin with a commit of such files, so the history ends before that.
    let above = run.lineage().skip(1).filter_map(|it| it.record.read(|it| it.worktree.clone()));
    for worktree in Vec::from_iter(above.filter(|_| !denied.is_empty())) {
        if let Some(before) = work.repository(git)?.before_uncommitted(worktree.origin()).await?
            && work
                .changed(git, &before, worktree.origin())
                .await?
                .iter()
                .any(|it| denied.cover(it))
        {
            work.base = before;
        }
    }
    work.capture_except(git, parent, &work.base, &denied).await
}

fn no_commit() -> Error {
    git::failure("there is no commit to start from")
}

/// The run's open worktree, as one side of a copy in a Pod.
pub fn replica(run: &RunHandle) -> Result<Replica, Error> {
    // Work still comes back after a stop.
    let git = git_for(run, &CancellationToken::new())?;
    let (source, own) =
        (Checkout::at(&run.session.project().root)?, checkout_of(&run.spec.snapshot.confinement)?);
    let Worktree { branch, base, .. } =
        run.record.read(|it| it.worktree.clone()).unwrap_or_default();
    Ok(Replica::new(git, source, own, branch, base))
}

/// The checkout whose work a new worktree starts from, if that is still there.
async fn built_on(run: &RunHandle, own: Option<&Worktree>, parent: &Checkout) -> Option<Checkout> {
    let Some(base) = own.and_then(|it| it.base_run.as_ref()) else { return Some(parent.clone()) };
    let root = find(run.services(), base).await.ok()?.worktree?.path?;
    Checkout::at(&root).ok()
}

/// Notes what the run did, and removes the checkout if that is proven to lose nothing. If
/// `give_up` is cancelled first, the checkout is kept.
pub async fn close(run: &RunHandle, give_up: &CancellationToken) {
    if let Some(worktree) = run.record.read(|it| it.worktree.clone()).filter(|it| it.path.is_some())
        && let Err(error) = try_close(run, worktree, give_up).await
    {
        run.notice(NoticeCode::WorktreeKept, format!("its worktree is kept, since {error}"));
    }
}

async fn try_close(
    run: &RunHandle,
    worktree: Worktree,
    give_up: &CancellationToken,
) -> Result<(), Error> {
    let (git, own) = (git_for(run, give_up)?, checkout_of(&run.spec.snapshot.confinement)?);
    let work = Work::new(Checkout::at(&run.session.project().root)?, Some(own.clone()), &worktree);
    let gone = || git::failure(format!("the branch {} is gone", work.branch));
    let head = work.branch_head(&git).await?.ok_or_else(gone)?;
    let captured = work.capture(&git, &own, &head).await?;
    let from =
        work.rebased_onto(&git, &work.base, &head).await.unwrap_or_else(|| work.base.clone());
    let range = format!("{from}..{head}");
    let commits = work.repository(&git)?.git.run(&["rev-list", "--count", &range]).await?;
    let mut changed = work.changed(&git, &from, &captured.commit).await?;
    changed.extend_from_slice(&captured.repositories);
    let (source, root, mut ignored) =
        (work.source.root.clone(), own.root.clone(), captured.ignored.clone());
    // A read-only run's checkout has only what brood put there.
    let is_writer = !run.spec.snapshot.confinement.read_only;
    let ignored = panics::blocking(move || {
        ignored.retain(|path| is_writer && !is_untouched(&source, &root, path));
        ignored
    });
    let ignored = ignored.await?;
    let seen = Worktree {
        head: head.clone(),
        commits: commits.parse().ok(),
        changed: listed(&changed),
        ignored: listed(&ignored),
        ..worktree
    };
    run.record.add_changed_files(&changed);
    run.record.set_worktree(seen.clone());

    let is_all_taken = ignored.is_empty() && captured.repositories.is_empty();
    let is_committed = captured.commit == head && !captured.has_staged && is_all_taken;
    if is_committed && is_all_on_branch(&git, &work, &own, &captured).await.unwrap_or(false) {
        remove_checkout(&own, give_up).await?;
        run.record.set_worktree(Worktree { path: None, ..seen });
        if head == work.base {
            // An empty branch that stays does no harm, as when the user has checked it out.
            give_up.run_until_cancelled(delete_branch(&git, &work)).await;
        }
    }
    Ok(())
}

/// Whether the checkout is on its branch, and holds no repository that may have commits of its own.
async fn is_all_on_branch(
    git: &Git,
    work: &Work,
    own: &Checkout,
    captured: &Captured,
) -> Result<bool, Error> {
    let name = own.git.own.file_name().unwrap_or_default().to_string_lossy();
    let on =
        work.repository(git)?.git.run(&["symbolic-ref", &format!("worktrees/{name}/HEAD")]).await?;
    let find = [".", "-mindepth", "2", "-name", ".git", "-prune", "-printf", "%P\\0"];
    let nested = git.at(&own.root).program("find", &find).await?;
    let is_unused_submodule = |dot_git: PathBuf| {
        captured.submodules.iter().any(|path| path.join(".git") == dot_git)
            && !own.root.join(dot_git).join("COMMIT_EDITMSG").exists()
    };
    Ok(on == format!("refs/heads/{}", work.branch)
        && git::entries(&nested).map(git::path).all(is_unused_submodule))
}

/// Checks `branch` out, and gives its commit. A branch that does not exist yet begins at `start`.
async fn add(
    parent: &Git,
    own: &Checkout,
    branch: &str,
    start: &str,
    stop: &CancellationToken,
) -> Result<String, Error> {
    let head = match parent.commit(&format!("refs/heads/{branch}")).await? {
        Some(head) => head,
        None => parent.commit(start).await?.ok_or_else(no_commit)?,
    };
    remove_checkout(own, stop).await?;
    create_directory(&own.root)?;
    let git = parent.clone().writing(&own.git.common).writing(&own.root);
    let stopped = || git::failure("it was stopped");
    let lock = stop.run_until_cancelled(lock::for_worktrees(own)).await.ok_or_else(stopped)??;
    let root = own.root.to_string_lossy();
    git.run(&["worktree", "add", "-qf", "--no-checkout", "-B", branch, &root, &head]).await?;
    drop(lock);
    // With no number of workers, git uses every core for a large checkout.
    git.at(&own.root).run(&["-c", "checkout.workers=0", "reset", "-q", "--hard"]).await?;
    Ok(head)
}

/// What a checkout has that its `HEAD` does not.
struct Status {
    uncommitted: Vec<PathBuf>,
    ignored: Vec<PathBuf>,
}

impl Status {
    async fn of(git: &Git, checkout: &Checkout) -> Result<Self, Error> {
        let args =
            ["status", "--porcelain", "--no-renames", "-z", "-unormal", "--ignored=matching"];
        // Git LFS stores a file whose time has changed, even to find that it is the same.
        let storage = format!("lfs.storage={}", git.temporary_directory()?.display());
        let output = checkout.git(git).bytes(&[&["-c", &storage], &args[..]].concat()).await?;
        let mut status = Self { uncommitted: Vec::new(), ignored: Vec::new() };
        for entry in git::entries(&output) {
            match entry.split_at_checked(3) {
                Some((b"!! ", path)) => status.ignored.push(git::path(path)),
                Some((_, path)) => status.uncommitted.push(git::path(path)),
                None => {}
            }
        }
        Ok(status)
    }
}

/// Whether a checkout that was kept is still there. One that has lost its `.git` gets it back.
pub(super) fn is_kept(Checkout { root, git }: &Checkout) -> Result<bool, Error> {
    if root.is_dir() {
        let link = fs::File::create_new(root.join(".git"));
        link.and_then(|mut link| writeln!(link, "gitdir: {}", git.own.display())).ok();
        return Ok(true);
    }
    let back = read_settings(&git.own.join("gitdir"));
    match back.map(|it| git.own.join(it.trim())).filter(|moved| moved.exists()) {
        Some(moved) => {
            let message = format!(
                "its worktree is now at {}; move it back, or remove it",
                moved.with_file_name("").display()
            );
            Err(ErrorCode::WorktreeFailed.with(message))
        }
        None => Ok(false),
    }
}

pub(super) fn git_for(run: &RunHandle, stop: &CancellationToken) -> Result<Git, Error> {
    let services = &run.session.services;
    Git::new(
        &services.launcher,
        &services.places,
        &run.view_at_start.config,
        run.session.project(),
        stop,
    )
}

pub(super) fn checkout_of(confinement: &Confinement) -> Result<Checkout, Error> {
    Checkout::with(&confinement.workspace, confinement.git.clone())
}

fn listed(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().take(MAX_LISTED).map(|path| path.to_string_lossy().into()).collect()
}
