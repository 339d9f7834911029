//! What a person or a parent can ask of a stored run's work: to see, apply, discard or build on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use brood_child_host::common::Reach;
use brood_protocol::api::{
    Applied, ApplyOutcome, Error, ErrorCode, Patch, Run, RunApply, RunId, RunState, Worktree,
};
use brood_protocol::snapshot::{Confinement, GitDirectories};
use tokio_util::sync::CancellationToken;

use super::apply::{self, Outcome, Span};
use super::git::Git;
use super::life::{checkout_of, is_kept};
use super::removal::{delete_branch, remove_checkout};
use super::repository::Checkout;
use super::work::{Work, shared_commit};
use crate::base::places::Project;
use crate::library::LibraryView;
use crate::policy::confinement::{self, worktree::branch};
use crate::runs::record::lease::Lease;
use crate::runs::{Parent, Services, find};
use crate::store;

/// A patch goes to its client as one line of JSON.
const MAX_PATCH_BYTES: usize = 12 << 20;

pub async fn diff(services: &Services, id: &RunId) -> Result<Patch, Error> {
    let Stored { git, work, worktree, .. } = Stored::find(services, id).await?;
    let to = work.commit(&git).await?;
    let onto = work.rebased_onto(&git, worktree.origin(), &to).await;
    let from = onto.as_deref().unwrap_or(worktree.origin());
    let patch = work.patch(&git, from, &to).await?;
    if patch.len() > MAX_PATCH_BYTES {
        let limit = MAX_PATCH_BYTES >> 20;
        let message = format!("its patch is over {limit} MiB; `git diff {from} {to}` prints it");
        return Err(ErrorCode::LimitExceeded.with(message));
    }
    Ok(Patch {
        diffs: None,
        files: as_text(&work.changed(&git, from, &to).await?),
        patch: String::from_utf8_lossy(&patch).into(),
        patch_base64: str::from_utf8(&patch).is_err().then(|| BASE64_STANDARD.encode(&patch)),
    })
}

/// A person's apply.
pub async fn apply(services: &Services, order: RunApply) -> Result<Applied, Error> {
    let stored = Stored::find(services, &order.run_id).await?;
    let is_target = |project: &Project| {
        Checkout::at(&project.root).is_ok_and(|it| it.git.common == stored.work.source.git.common)
            && stored.worktree.path.as_ref() != Some(&project.root)
    };
    let asked = order.cwd.as_deref().map(Project::around).transpose()?;
    let project = asked.filter(is_target).unwrap_or_else(|| stored.project.clone());
    let sandbox = &stored.view.config.sandbox;
    let target = confinement::for_writer(&services.places, sandbox, &project, "apply")?;
    let target = Confinement { unsandboxed: order.allow_protected, ..target };
    bring(services, &order.run_id, &target).await
}

/// A model's apply, into its own workspace and within its own reach.
pub async fn apply_for(parent: Parent<'_>, id: &RunId) -> Result<Applied, Error> {
    let session = parent.session();
    let Some(run) = parent.run() else {
        let sandbox = &session.library.current()?.config.sandbox;
        let target =
            confinement::for_writer(&session.services.places, sandbox, session.project(), "apply")?;
        return bring(&session.services, id, &target).await;
    };
    let applied = bring(&session.services, id, &run.spec.snapshot.confinement).await?;
    if applied.outcome == ApplyOutcome::Applied {
        run.note_changed_files(&applied.files);
        // A workflow has the workspace of the run that started it.
        let workspace = &run.spec.snapshot.confinement.workspace;
        let mut sharers =
            run.lineage().take_while(|it| it.spec.snapshot.confinement.workspace == *workspace);
        if let Some(files) = sharers.find_map(|it| it.pod.lock().clone()) {
            files.push().await?;
        }
    }
    Ok(applied)
}

/// It changes only what a file tool with this confinement could.
async fn bring(services: &Services, id: &RunId, target: &Confinement) -> Result<Applied, Error> {
    let _lease = Lease::take(services, id).await?;
    let Stored { git, work, worktree, .. } = Stored::find(services, id).await?;
    let checkout = checkout_of(target)?;
    same_repository(id, &work, &checkout)?;
    work.check_settled(&git).await?;
    let (from, to) = (worktree.origin().to_owned(), work.commit(&git).await?);
    let shared = shared_commit(&checkout.git(&git), &from, &to).await;
    let stages = [worktree.applied.clone(), shared, Some(worktree.base.clone())];
    let stages = stages.into_iter().flatten().filter(|it| *it != from).collect();
    let span = Span { from, stages, to };
    let target = target.clone();
    let is_protected = move |path: &Path| Reach(&target).guards(&target.workspace.join(path));
    let (outcome, files) = match apply::apply(&git, &span, &checkout, is_protected).await? {
        Outcome::Conflicts(files) => (ApplyOutcome::Conflict, files),
        Outcome::Protected(files) => (ApplyOutcome::Protected, files),
        Outcome::Applied(files) => {
            // The files are in place, and this note only tells a later apply where to start.
            update(services, id, Worktree { applied: Some(span.to), ..worktree }).await.ok();
            (ApplyOutcome::Applied, files)
        }
    };
    Ok(Applied { outcome, files: as_text(&files), checkout: checkout.root })
}

pub async fn discard(services: &Services, id: &RunId) -> Result<Run, Error> {
    let _lease = Lease::take(services, id).await?;
    let Stored { git, work, worktree, .. } = Stored::find_any(services, id).await?;
    let discarded = worktree.discarded.clone().or(unapplied(&git, &work, &worktree).await);
    if let Some(checkout) = &work.checkout {
        remove_checkout(checkout, &CancellationToken::new()).await?;
    } else if let Some(path) = &worktree.path {
        // Its files were removed by hand, and git still has it on the branch.
        remove_checkout(&checkout_at(path, &work.source), &CancellationToken::new()).await?;
    }
    delete_branch(&git, &work).await?;
    let Worktree { branch, base, origin, unseen, .. } = worktree;
    let empty = Worktree { head: base.clone(), commits: Some(0), ..Worktree::default() };
    update(services, id, Worktree { branch, base, origin, unseen, discarded, ..empty }).await
}

/// A commit with the work, unless there is none, or the user has applied or merged it.
async fn unapplied(git: &Git, work: &Work, worktree: &Worktree) -> Option<String> {
    let commit = work.commit(git).await.ok()?;
    let merged = shared_commit(&work.source.git(git), &worktree.base, &commit).await;
    for known in [&worktree.base].into_iter().chain(&worktree.applied).chain(&merged) {
        if work.changed(git, known, &commit).await.is_ok_and(|it| it.is_empty()) {
            return None;
        }
    }
    Some(commit)
}

/// The worktree of the new run `id`, which is to start from a commit or from a run's work.
pub async fn starting_at(parent: Parent<'_>, id: &RunId, base: &str) -> Result<Worktree, Error> {
    let (session, invalid) = (parent.session(), |why| ErrorCode::InvalidParams.with(why));
    let services = &session.services;
    let checkout = match parent.run() {
        Some(run) => checkout_of(&run.spec.snapshot.confinement)?,
        None => Checkout::at(&session.project().root)?,
    };
    let (commit, origin, base_run) = match find(services, &base.to_owned().into()).await {
        Ok(run) if !parent.started(&run) => {
            return Err(invalid(format!("the base {base} is not a subagent of yours")));
        }
        Ok(run) if run.state != RunState::Ended => {
            return Err(ErrorCode::RunActive.with(format!("the base {base} has not ended")));
        }
        Ok(run) => {
            let Stored { git, work, worktree, .. } = Stored::find(services, &run.run_id).await?;
            same_repository(&run.run_id, &work, &checkout)?;
            work.check_settled(&git).await?;
            (work.commit(&git).await?, Some(worktree.origin().to_owned()), Some(run.run_id))
        }
        Err(error) if error.code != ErrorCode::UnknownRun => return Err(error),
        Err(_) => {
            let git = git_for(services, &*session.library.current()?, session.project())?;
            let neither = || invalid(format!("the base {base:?} is neither a run nor a commit"));
            (checkout.git(&git).commit(base).await?.ok_or_else(neither)?, None, None)
        }
    };
    let (base, head) = (commit.clone(), commit);
    Ok(Worktree {
        branch: branch(id),
        base,
        head,
        origin,
        base_run,
        commits: Some(0),
        ..Worktree::default()
    })
}

/// A run's work, with the means to look at it.
struct Stored {
    git: Git,
    work: Work,
    worktree: Worktree,
    project: Project,
    view: Arc<LibraryView>,
}

impl Stored {
    /// Refuses work that was discarded, which would otherwise pass for no work.
    async fn find(services: &Services, id: &RunId) -> Result<Self, Error> {
        let stored = Self::find_any(services, id).await?;
        match &stored.worktree.discarded {
            None => Ok(stored),
            Some(commit) => Err(ErrorCode::InvalidParams.with(format!(
                "the work of {id} was discarded; until git prunes it, it is the commit {commit}"
            ))),
        }
    }

    async fn find_any(services: &Services, id: &RunId) -> Result<Self, Error> {
        let run = find(services, id).await?;
        let none = || {
            let message =
                format!("{id} has no worktree, so any changes are in its checkout already");
            ErrorCode::InvalidParams.with(message)
        };
        let worktree = run.worktree.ok_or_else(none)?;
        // The session's directory may be gone while its repository is not.
        let project =
            Project::around(run.cwd.ancestors().find(|it| it.is_dir()).unwrap_or(&run.cwd))?;
        let view = match services.live.sessions.get(&run.session_id).map(|it| Arc::clone(&it)) {
            Some(session) => session.library.current()?,
            None => services.library.view(&project, &Arc::default())?,
        };
        let source = Checkout::at(&project.root)?;
        let checkout = match worktree.path.as_deref().map(|path| checkout_at(path, &source)) {
            Some(checkout) if is_kept(&checkout)? => Some(checkout),
            _ => None,
        };
        let (git, work) =
            (git_for(services, &view, &project)?, Work::new(source, checkout, &worktree));
        Ok(Self { git, work, worktree, project, view })
    }
}

/// git names a worktree's own directory after its last component.
fn checkout_at(root: &Path, source: &Checkout) -> Checkout {
    let common = source.git.common.clone();
    let own = common.join("worktrees").join(root.file_name().unwrap_or_default());
    Checkout { root: root.into(), git: GitDirectories { own, common } }
}

fn git_for(services: &Services, view: &LibraryView, project: &Project) -> Result<Git, Error> {
    Git::new(&services.launcher, &services.places, &view.config, project, &CancellationToken::new())
}

fn same_repository(id: &RunId, work: &Work, checkout: &Checkout) -> Result<(), Error> {
    if work.source.git.common != checkout.git.common {
        let message = format!("{id} worked in another repository, {}", work.source.root.display());
        return Err(ErrorCode::InvalidParams.with(message));
    }
    Ok(())
}

/// The caller holds the run's lease.
async fn update(services: &Services, id: &RunId, worktree: Worktree) -> Result<Run, Error> {
    let id = id.clone();
    let stored = services.store.commit(move |db| {
        let run = store::runs::get(db, &id)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        let run = Run { worktree: Some(worktree.clone()), ..run };
        store::runs::save(db, &run).map(|()| run)
    });
    stored.await
}

fn as_text(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into()).collect()
}
