//! The task that keeps one process of a run, from its launch until nothing of it is left.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use brood_child_host::common::protected_changes_since;
use brood_protocol::api::{Error, ErrorCode, NoticeCode, StopReason};
use brood_protocol::keeper::Report;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::actor::RunMessage;
use super::lifecycle::Input;
use super::outcome::Outcome;
use crate::base::panics;
use crate::base::places::claim_directory;
use crate::launcher::{Keeper, Launched, Placement, cannot_start};
use crate::policy::confinement;
use crate::runs::drivers::{Driver, Ending};
use crate::runs::pod::PodPlacement;
use crate::runs::tools::network::RunProxy;
use crate::runs::{RunHandle, worktree};

/// How long a keeper may take to say why its child's link closed.
const CAUSE_PATIENCE: Duration = Duration::from_secs(1);

/// How long a stop waits for a launch, as when the fork server is suspended or keeps failing.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(1);

pub struct Worker {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Worker {
    pub fn start(
        run: Arc<RunHandle>,
        driver: Box<dyn Driver>,
        is_first: bool,
        may_restart: bool,
    ) -> Self {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            let mut driver = driver;
            let working = work(&run, &mut *driver, is_first, may_restart, &stopped);
            let driver = panics::catch(working).await.ok().map(|()| driver);
            run.actor().cast(RunMessage::Released(driver)).ok();
        });
        Self { stop, task }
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

async fn work(
    run: &Arc<RunHandle>,
    driver: &mut dyn Driver,
    is_first: bool,
    may_restart: bool,
    stop: &CancellationToken,
) {
    // A Pod starts while the worktree is made.
    let pod = PodPlacement::reserve(run, stop);
    if is_first
        && run.spec.has_worktree
        && let Err(error) = Box::pin(worktree::open(run, stop)).await
    {
        return run.stop(error);
    }
    let launched_at = SystemTime::now();
    // A stop lets a launch finish, since only its result can say when its keeper is gone.
    let stuck = async {
        stop.cancelled().await;
        sleep(LAUNCH_PATIENCE).await;
    };
    let (mut launched, proxy) = tokio::select! {
        launched = launch(run, driver, pod) => match launched {
            Ok(launched) => launched,
            Err(cause) if may_restart && cause.code == ErrorCode::ChildFailed && run.spec.pod_cluster().is_some() => {
                return run.tell(Input::Crashed(cause));
            }
            Err(error) => return run.stop(error),
        },
        () = stuck => return,
    };
    let mut outcome: Option<Outcome> = tokio::select! {
        biased;
        () = stop.cancelled() => None,
        error = run.recorder.failed() => Some(error.into()),
        outcome = attend(run, driver, &mut launched) => Some(outcome),
    };
    let mut loss = None;
    if outcome.iter().flat_map(|it| &it.error).any(|it| it.code == ErrorCode::ChildFailed) {
        loss = launched.keeper.loss().await;
    }
    // A lost Pod is no fault of the run's, so it is replaced whatever the role says.
    let may_restart = may_restart && (loss.is_some() || run.spec.restart > 0);
    outcome = loss.map(Outcome::from).or(outcome);
    match outcome.map(|it| driver.explain(it)) {
        None => {}
        // Nothing that happens to a process after its answer takes the answer away.
        Some(_) if driver.is_answered() => run.stop(StopReason::EndTurn),
        Some(Outcome { error: Some(cause), .. })
            if may_restart && cause.code == ErrorCode::ChildFailed =>
        {
            // A child run that awaits approval survives this process's crash. Clear the mark, or
            // the restart would delegate twice.
            run.record.clear_awaiting_approval();
            run.tell(Input::Crashed(cause));
        }
        Some(outcome) => run.stop(outcome),
    }
    drop(proxy);
    driver.wrap_up();
    // Its transcript is stored while its processes end, which leaves only the result to wait for.
    run.services().store.hurry();
    // The link stays open, so that the process is killed before it has any failure to handle.
    release(run, launched.keeper, launched_at).await;
}

async fn launch(
    run: &Arc<RunHandle>,
    driver: &mut dyn Driver,
    pod: Option<PodPlacement>,
) -> Result<(Launched, Option<RunProxy>), Error> {
    claim_directory(&run.services().places.scratch)?;
    let mut orders = driver.orders()?;
    let (proxy, socket) = RunProxy::start(run, &mut orders).map_err(cannot_start)?.unzip();
    let launched = match pod {
        Some(pod) => pod.start(orders, socket).await,
        None => run.services().launcher.start(orders, socket).await,
    };
    Ok((launched?, proxy))
}

/// Has the driver talk to the process, while listening to the keeper.
async fn attend(run: &RunHandle, driver: &mut dyn Driver, launched: &mut Launched) -> Outcome {
    let Launched { link, keeper } = launched;
    match keeper.report().await {
        // A Pod's pids mean nothing here.
        Some(Report::Started { .. }) if run.spec.pod_cluster().is_some() => {}
        Some(Report::Started { pid }) => drop(run.actor().cast(RunMessage::Spawned(pid))),
        other => return cause_of_end(other),
    }
    let mut death = std::pin::pin!(death(run, &mut **keeper));
    tokio::select! {
        biased;
        ending = driver.drive(&mut **link) => match ending {
            Ending::Outcome(outcome) => outcome,
            Ending::LinkClosed => {
                timeout(CAUSE_PATIENCE, death).await.unwrap_or_else(|_| failure("closed its link"))
            }
        },
        outcome = &mut death => outcome,
    }
}

/// Returns when the process is no more, or must be stopped.
async fn death(run: &RunHandle, keeper: &mut dyn Keeper) -> Outcome {
    let limit = run.view_at_start.config.limits.max_total_memory;
    let memory = run.services().live.memory.share(limit);
    // After a restart, the earlier commands are gone.
    run.command_memory.store(0, Ordering::Relaxed);
    loop {
        let report = tokio::select! {
            report = keeper.report() => report,
            () = memory.exceeded() => return Outcome::over_total_memory(memory.limit()),
        };
        match report {
            Some(Report::Memory(bytes)) => {
                run.command_memory.store(bytes, Ordering::Relaxed);
                memory.set(bytes);
            }
            Some(Report::ProtectedChanges(paths)) => note_changes(run, &paths),
            Some(Report::Clean) => {}
            last => return cause_of_end(last),
        }
    }
}

fn cause_of_end(report: Option<Report>) -> Outcome {
    match report {
        Some(Report::Exited(exit)) => failure(exit),
        Some(Report::Failed(reason)) => failure(format!("could not start: {reason}")),
        Some(Report::Unconfinable(reason)) => confinement::unavailable(reason).into(),
        Some(Report::Exceeded(excess)) => excess.into(),
        Some(other) => failure(format!("has a keeper that spoke out of turn: {other:?}")),
        None => failure("lost its keeper, which was killed"),
    }
}

/// Returns when the keeper and everything below it is gone.
async fn release(run: &RunHandle, keeper: Box<dyn Keeper>, launched_at: SystemTime) {
    let mut reports = keeper.stop().await;
    if !reports.contains(&Report::Clean) {
        // A keeper that was killed could not report.
        let confinement = run.spec.snapshot.confinement.clone();
        let may_have_changed = run.has_run_commands.load(Ordering::Relaxed)
            && !confinement.read_only
            && !confinement.unsandboxed;
        let changes = panics::blocking(move || {
            may_have_changed.then(|| protected_changes_since(&confinement, launched_at))
        });
        let changes = changes.await.ok().flatten().filter(|it| !it.is_empty());
        reports.extend(changes.map(Report::ProtectedChanges));
    }
    for report in reports {
        if let Report::ProtectedChanges(paths) = report {
            note_changes(run, &paths);
        }
    }
}

fn note_changes(run: &RunHandle, protected: &[PathBuf]) {
    run.notice(
        NoticeCode::ProtectedChanges,
        format!("files that run unconfined later have changed; review them: {protected:?}"),
    );
    for run in run.lineage() {
        run.record.add_protected_changes(protected);
    }
}

fn failure(what_happened: impl std::fmt::Display) -> Outcome {
    ErrorCode::ChildFailed.with(format!("its process {what_happened}")).into()
}
