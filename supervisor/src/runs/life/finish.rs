//! The last steps of a run, from the end of its work to its stored result.

use std::sync::Arc;

use brood_protocol::api::{ErrorCode, Run};
use tokio_util::sync::CancellationToken;

use super::lifecycle::Input;
use super::outcome::Outcome;
use super::slot;
use super::worker::Worker;
use crate::base::panics;
use crate::broker::ServerOwner;
use crate::runs::tools::changes;
use crate::runs::{RunHandle, worktree};
use crate::store;

/// For a run whose processes and children are gone. After `give_up`, its worktree is kept unseen.
pub async fn tidy(run: &Arc<RunHandle>, give_up: &CancellationToken) {
    slot::release(run);
    run.inbox.close();
    panics::inject("finish");
    if run.spec.snapshot.load_mcp {
        run.services().broker.release(ServerOwner::Run(run.id.clone())).await;
    }
    // Boxed, since many runs need neither and every run has this task.
    Box::pin(changes::note_commands(run, give_up)).await;
    Box::pin(worktree::close(run, give_up)).await;
    // A descendant that someone else resumed meanwhile has charged only its own row.
    if run.record.read(|it| it.usage.tree != it.usage.own) {
        let id = run.id.clone();
        let below = run.services().store.read(move |db| store::runs::usage_below(db, &id));
        run.record.recount(below.await.unwrap_or_default());
    }
}

/// Stores the result and gives it to those who wait. After `give_up`, they get it even while
/// another process holds the database, and the write stays queued.
pub async fn store(run: Arc<RunHandle>, outcome: Outcome, give_up: CancellationToken) {
    let mut result = run.record.get();
    outcome.conclude(&mut result);
    let give = |result: Run| {
        run.record.end(result);
        if let Some(parent) = &run.parent {
            parent.inbox.wake();
        }
        run.tell(Input::Reported);
    };
    let give_unstored = async {
        give_up.cancelled().await;
        run.services().store.locked_out().await;
        give(result.clone());
        std::future::pending().await
    };
    tokio::select! {
        stored = panics::catch(run.recorder.end(result.clone(), give)) => {
            if let Err(panic) = stored {
                let mut failed = result.clone();
                Outcome::from(panic).conclude(&mut failed);
                give(failed);
            }
        }
        () = give_unstored => {}
    }
    // Until now its row said that it was live, and only the index knew better.
    run.services().live.runs.remove_if(&run.id, |_, live| Arc::ptr_eq(live, &run));
}

/// All the last steps, for a run whose actor has failed.
pub async fn without_actor(
    run: Arc<RunHandle>,
    worker: Option<Worker>,
    children: impl Future<Output = ()>,
) {
    if let Some(worker) = worker {
        worker.finish().await;
    }
    children.await;
    // No lifecycle is left to set a deadline, so nothing slow is begun.
    let give_up = CancellationToken::new();
    give_up.cancel();
    panics::catch(tidy(&run, &give_up)).await.ok();
    store(run, ErrorCode::Internal.with("its actor failed").into(), give_up).await;
}
