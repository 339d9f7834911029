//! The last steps of a run, from the end of its work to its stored result.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Run, Usage};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::outcome::Outcome;
use super::worker::Worker;
use super::{RunHandle, worktree};
use crate::broker::Tenant;
use crate::{panics, store};

/// How long a run's worktree may take to look over, once someone waits for the run to stop.
const INSPECTION_GRACE: Duration = Duration::from_millis(1500);

/// The actor stops only once the result is given, so a parent ends after its children.
pub async fn finish(
    run: Arc<RunHandle>,
    worker: Option<Worker>,
    children: impl Future<Output = ()>,
    outcome: Outcome,
) {
    let tidied = panics::catch(tidy_up(&run, worker, children)).await;
    let mut result = run.record();
    tidied.map_or_else(Outcome::from, |()| outcome).conclude(&mut result);

    let give = |result: Run| {
        run.result.set(result).ok();
        if let Some(parent) = &run.parent {
            parent.inbox.wake();
        }
        run.actor().stop(None);
    };
    let supervisor = &run.session.supervisor;
    // A cancel is answered even while another process holds the database. The write stays queued.
    let give_unstored = async {
        run.cancelled.cancelled().await;
        supervisor.store.locked_out().await;
        give(result.clone());
        std::future::pending().await
    };
    tokio::select! {
        () = run.recorder.end(result.clone(), give) => {}
        () = give_unstored => {}
    }
    // Until now its row said that it was live, and only the index knew better.
    supervisor.runs.remove_if(&run.id, |_, live| Arc::ptr_eq(live, &run));
}

async fn tidy_up(run: &RunHandle, worker: Option<Worker>, children: impl Future<Output = ()>) {
    let give_up = CancellationToken::new();
    let deadline = async {
        run.cancelled.cancelled().await;
        sleep(INSPECTION_GRACE).await;
        give_up.cancel();
        std::future::pending().await
    };
    let steps = async {
        if let Some(worker) = worker {
            worker.finish().await;
        }
        if run.charter.snapshot.load_mcp {
            run.session.supervisor.broker.release(Tenant::Run(run.id.clone())).await;
        }
        children.await;
        run.inbox.close();
        panics::inject("finish");
        // Boxed, since few runs have one and every run has this task.
        Box::pin(worktree::close(run, &give_up)).await;
        count_resumed_descendants(run).await;
    };
    tokio::select! {
        () = steps => {}
        () = deadline => {}
    }
}

/// A descendant that someone else resumed meanwhile has charged only its own row.
async fn count_resumed_descendants(run: &RunHandle) {
    let counted = run.record.lock().usage;
    if counted.tree == counted.own {
        return;
    }
    let id = run.id.clone();
    let below = run.session.supervisor.store.read(move |db| store::runs::usage_below(db, &id));
    let mut tree: Usage = below.await.unwrap_or_default();
    tree += counted.own;
    if tree.budgeted_tokens() > counted.tree.budgeted_tokens() {
        run.record.lock().usage.tree = tree;
    }
}
