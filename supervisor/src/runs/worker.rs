//! The task that keeps one run's process, from its launch until nothing of it is left.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use brood_protocol::api::{Entry, Error, ErrorCode, EventKind, StopReason};
use brood_protocol::keeper::{FileHistory, Orders, Report};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::actor::RunMessage;
use super::confinement::file_history;
use super::conversation::{Conversation, Ending};
use super::lifecycle::Input;
use super::outcome::Outcome;
use super::seat::Seat;
use super::{RunHandle, confinement, worktree};
use crate::launcher::{Kept, socket_pair};
use crate::places::claim_directory;

/// How long a keeper may take to say why its child's link closed.
const CAUSE_PATIENCE: Duration = Duration::from_secs(1);

/// How long a stop waits for a launch, as when the fork server is suspended or keeps failing.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(1);

/// Doubled for each further restart of a child that crashed.
const FIRST_RESTART_DELAY: Duration = Duration::from_millis(100);

pub struct Worker {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Worker {
    pub fn start(run: Arc<RunHandle>, entries: Vec<Entry>, seat: Seat) -> Self {
        let stop = CancellationToken::new();
        Self { stop: stop.clone(), task: tokio::spawn(work(run, entries, seat, stop)) }
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Stops it, and returns when its processes are gone.
    pub async fn finish(self) {
        self.stop();
        self.task.await.ok();
    }
}

/// Tells the actor on drop, and so after a panic too.
struct Release(Arc<RunHandle>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.tell(RunMessage::Input(Input::Released));
    }
}

async fn work(run: Arc<RunHandle>, entries: Vec<Entry>, seat: Seat, stop: CancellationToken) {
    let _release = Release(Arc::clone(&run));
    let mut conversation = Conversation::new(Arc::clone(&run), entries, seat);
    if run.charter.has_worktree {
        let (_pause, _wait) = (run.pause(), run.waits.begin("its worktree"));
        if let Err(error) = Box::pin(worktree::open(&run, &stop)).await {
            return run.stop(error);
        }
    }
    let began = file_history::beginning(&run.record.lock());
    for restarts in 0.. {
        let files = file_history::of(began, conversation.entries());
        let launched_at = SystemTime::now();
        // A stop lets a launch finish, since only its result can say when its keeper is gone.
        let stuck = async {
            stop.cancelled().await;
            sleep(LAUNCH_PATIENCE).await;
        };
        let launched = tokio::select! {
            launched = launch(&run, files) => launched,
            () = stuck => return,
        };
        let (mut link, mut kept) = match launched {
            Ok(launched) => launched,
            Err(error) => return run.stop(error),
        };
        let outcome: Option<Outcome> = tokio::select! {
            biased;
            () = stop.cancelled() => None,
            error = run.recorder.failed() => Some(error.into()),
            outcome = attend(&run, &mut conversation, &mut link, &mut kept) => Some(outcome),
        };
        let crash = match outcome {
            None => None,
            // Nothing that happens to a child after its answer takes the answer away.
            Some(_) if conversation.is_answered() => {
                run.stop(StopReason::EndTurn);
                None
            }
            Some(outcome)
                if outcome.has_code(ErrorCode::ChildFailed) && restarts < run.charter.restart =>
            {
                // A child that awaits approval lives on, so its call must not be made again.
                run.record.lock().calls_awaiting_approval.clear();
                outcome.error
            }
            Some(outcome) => {
                run.stop(outcome);
                None
            }
        };
        conversation.wrap_up();
        // Its transcript is stored while its processes end, which leaves only the result to wait for.
        run.session.supervisor.store.hurry();
        // The link stays open, so that a child is killed before it has any failure to handle.
        release(&run, kept, launched_at).await;

        let Some(cause) = crash else { return };
        let delay = FIRST_RESTART_DELAY.saturating_mul(1 << restarts.min(8));
        run.recorder
            .event(EventKind::Notice { text: format!("{cause}; it restarts in {delay:?}") });
        let _wait = run.waits.begin("its restart");
        if stop.run_until_cancelled(sleep(delay)).await.is_none() {
            return;
        }
    }
}

/// Returns when the keeper and everything below it is gone.
async fn release(run: &RunHandle, kept: Kept, launched_at: SystemTime) {
    let mut reports = kept.stop().await;
    if !reports.contains(&Report::Clean) {
        // A keeper that was killed could not remove it.
        let scratch = run.charter.snapshot.confinement.scratch.clone();
        tokio::task::spawn_blocking(|| std::fs::remove_dir_all(scratch)).await.ok();
        // Nor could it report on the protected files.
        let confinement = run.charter.snapshot.confinement.clone();
        if run.has_run_commands.load(Ordering::Relaxed)
            && !confinement.read_only
            && !confinement.unsandboxed
        {
            let look = move || {
                brood_child_host::common::protected_changes_since(&confinement, launched_at)
            };
            let changes = tokio::task::spawn_blocking(look).await.ok();
            reports.extend(changes.filter(|it| !it.is_empty()).map(Report::ProtectedChanges));
        }
    }
    for report in reports {
        if let Report::ProtectedChanges(paths) = report {
            note_changes(run, paths);
        }
    }
}

async fn launch(
    run: &RunHandle,
    files: FileHistory,
) -> Result<(tokio::net::UnixStream, Kept), Error> {
    let failed = |error| ErrorCode::ChildFailed.with(format!("cannot start its process: {error}"));
    let supervisor = &run.session.supervisor;
    claim_directory(&supervisor.places.scratch)?;
    let (link, theirs) = socket_pair().map_err(failed)?;
    let orders = confinement::orders(&run.charter.snapshot, &run.view.config, files);
    let orders = Orders::Run(Box::new(orders));
    Ok((link, supervisor.launcher.launch(&orders, vec![theirs]).await.map_err(failed)?))
}

/// Holds the conversation while listening to the keeper.
async fn attend(
    run: &RunHandle,
    conversation: &mut Conversation,
    link: &mut tokio::net::UnixStream,
    kept: &mut Kept,
) -> Outcome {
    let mut death = std::pin::pin!(death(run, kept));
    tokio::select! {
        biased;
        ending = conversation.hold(link) => match ending {
            Ending::Outcome(outcome) => outcome,
            Ending::LinkClosed => timeout(CAUSE_PATIENCE, death).await.unwrap_or_else(|_| failure("closed its link")),
        },
        outcome = &mut death => outcome,
    }
}

/// Returns when the keeper says that the child is no more.
async fn death(run: &RunHandle, kept: &mut Kept) -> Outcome {
    let memory = run.session.supervisor.memory.share(run.view.config.limits.max_total_memory);
    loop {
        let report = tokio::select! {
            report = kept.report() => report,
            () = memory.exceeded() => return Outcome::over_total_memory(memory.limit()),
        };
        match report {
            Some(Report::Memory(bytes)) => memory.set(bytes),
            Some(Report::Started { pid }) => run.tell(RunMessage::Spawned(pid)),
            Some(Report::Exited(exit)) => return failure(exit),
            Some(Report::Failed(reason)) => return failure(format!("could not start: {reason}")),
            Some(Report::Unconfinable(reason)) => {
                return confinement::unavailable(reason).into();
            }
            Some(Report::Exceeded(excess)) => return excess.into(),
            Some(Report::ProtectedChanges(paths)) => note_changes(run, paths),
            Some(Report::Keeping { .. } | Report::Probed(_) | Report::Clean) => {}
            None => return failure("lost its keeper, which was killed"),
        }
    }
}

fn note_changes(run: &RunHandle, protected: Vec<PathBuf>) {
    let text = format!("files that run unconfined later have changed; review them: {protected:?}");
    run.recorder.event(EventKind::Notice { text });
    for run in run.lineage() {
        let changes = &mut run.record.lock().protected_changes;
        changes.extend_from_slice(&protected);
        changes.sort();
        changes.dedup();
    }
}

fn failure(what_happened: impl std::fmt::Display) -> Outcome {
    ErrorCode::ChildFailed.with(format!("its process {what_happened}")).into()
}
