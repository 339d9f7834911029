//! One Pod, from the request for it until it is gone.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::Error;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::api::{Clusters, Pods, Refusal};
use super::leftovers::{NAME_PREFIX, Note};
use super::link::{Incoming, Link, SILENCE_LIMIT};
use super::manifest::{Needs, manifest};
use super::status::{Phase, lost};
use super::{failure, init};
use crate::base::backoff::Backoff;
use crate::base::places::Places;
use crate::config::ClusterConfig;

const RETRIES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// How long a node may take to say why a Pod's link closed.
const CAUSE_PATIENCE: Duration = Duration::from_secs(5);

/// How long the API server may be out of reach while a Pod is starting.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

/// Why a Pod is not running yet.
#[derive(Clone, PartialEq, Eq)]
pub enum Progress {
    /// The quota or the nodes have no room for it.
    Queued(String),
    Starting(String),
}

/// Dropping it leaves the Pod to end by itself, and to the next command's sweep.
pub struct Pod {
    pub name: String,
    pods: Arc<Pods>,
    manifest: Value,
    note: Note,
    start_timeout: Duration,
    may_exist: bool,
}

impl Pod {
    /// Asks the cluster for nothing yet.
    pub async fn plan(
        clusters: &Clusters,
        config: &ClusterConfig,
        places: &Places,
        needs: &Needs,
    ) -> Result<Self, Error> {
        let name = format!("{NAME_PREFIX}{:016x}", getrandom::u64().map_err(failure)?);
        let manifest = manifest(&name, config, needs)?;
        let pods = clusters.pods(config, places).await?;
        let note = Note::write(places, &name, &pods.address)?;
        Ok(Self {
            name,
            pods,
            manifest,
            note,
            start_timeout: config.start_timeout,
            may_exist: false,
        })
    }

    /// Returns when the Pod runs and is linked. [`Self::remove`] must follow, even after an error.
    pub async fn start(
        &mut self,
        stop: &CancellationToken,
        on_progress: impl Fn(&Progress) + Sync,
    ) -> Result<(Link, Incoming), Error> {
        let (pods, limit) = (Arc::clone(&self.pods), self.start_timeout);
        let last = Mutex::new(Progress::Starting("Pending".into()));
        let report = |progress| {
            on_progress(&progress);
            *last.lock() = progress;
        };
        let mut give_up = pin!(async {
            // While this supervisor's other Pods make room, the queue is moving.
            let stalled = async { while timeout(limit, pods.freed.notified()).await.is_ok() {} };
            stop.run_until_cancelled(stalled).await;
            let (Progress::Queued(reason) | Progress::Starting(reason)) = last.lock().clone();
            failure(format!(
                "its Pod did not start within {} ({reason})",
                humantime::format_duration(limit)
            ))
        });
        for attempt in 1.. {
            // Never cut short, or the deletion could overtake it.
            let created = pods.create(&self.manifest).await;
            self.may_exist = matches!(created, Ok(()) | Err(Refusal::NoAnswer(_)));
            match created {
                Ok(()) => break,
                Err(Refusal::FullQuota(message)) => {
                    let detail = message.split_once("forbidden: ").map_or(&*message, |it| it.1);
                    report(Progress::Queued(detail.into()));
                }
                // Pods that are made at the same moment contend for the quota's counter.
                Err(Refusal::Status(409, _)) => {}
                Err(refusal) => return Err(refusal.into()),
            }
            tokio::select! {
                error = &mut give_up => return Err(error),
                () = pods.freed.notified() => {}
                () = sleep(RETRIES.jittered(attempt)) => {}
            }
        }
        let linked = async {
            let running = self.until(|phase| match phase {
                Phase::Unschedulable(reason) => {
                    report(Progress::Queued(reason));
                    None
                }
                Phase::Starting(reason) => {
                    report(Progress::Starting(reason));
                    None
                }
                Phase::Running => Some(Ok(())),
                Phase::Ended(cause) => Some(Err(cause)),
            });
            running.await??;
            self.link().await
        };
        tokio::select! {
            error = give_up => Err(error),
            linked = linked => linked,
        }
    }

    async fn link(&self) -> Result<(Link, Incoming), Error> {
        let mut process = match self.pods.exec(&self.name, ["brood", init::LINK_ARGUMENT]).await {
            Ok(process) => process,
            Err(refusal @ Refusal::Status(401 | 403, _)) => return Err(refusal.into()),
            Err(refusal) => {
                let unlinked = || lost(&format!("got no link, since {}", Error::from(refusal)));
                return Err(self.ending().await.unwrap_or_else(unlinked));
            }
        };
        let (stdout, stdin) =
            process.stdout().zip(process.stdin()).ok_or_else(|| failure("exec gave no pipes"))?;
        Ok(Link::to_pod(tokio::io::join(stdout, stdin), process))
    }

    /// Why its link has closed.
    pub async fn cause_of_loss(&self) -> Error {
        self.ending().await.unwrap_or_else(|| lost("lost its link"))
    }

    async fn ending(&self) -> Option<Error> {
        let ended =
            self.until(|phase| if let Phase::Ended(cause) = phase { Some(cause) } else { None });
        timeout(CAUSE_PATIENCE, ended).await.ok()?.ok()
    }

    /// Deletes a Pod in which nothing of a run is alive.
    pub async fn remove(&self) {
        if !self.may_exist || self.pods.delete(&self.name, 0).await.is_ok() {
            self.note.remove();
        }
        if self.may_exist {
            self.pods.freed.notify_waiters();
        }
    }

    /// Deletes a Pod whose link has closed, and returns when its processes are gone: its node says
    /// so, or the time has passed after which it ends itself.
    pub async fn kill(&self) {
        let certain = Instant::now() + SILENCE_LIMIT;
        let confirmed = async {
            self.pods.delete(&self.name, 1).await?;
            while self.pods.get(&self.name).await?.is_some() {
                sleep(RETRIES.delay(1)).await;
            }
            Ok::<_, Refusal>(())
        };
        let insist = async {
            if confirmed.await.is_err() {
                sleep_until(certain).await;
            }
        };
        timeout_at(certain, insist).await.ok();
        self.remove().await;
    }

    /// Follows the Pod until `decide` gives an answer.
    async fn until<T>(&self, decide: impl Fn(Phase) -> Option<T>) -> Result<T, Error> {
        let mut heard = Instant::now();
        loop {
            match self.follow(&decide).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => heard = Instant::now(),
                Err(Refusal::NoAnswer(_) | Refusal::Status(429 | 500.., _))
                    if heard.elapsed() < OUTAGE_PATIENCE => {}
                Err(refusal) => return Err(refusal.into()),
            }
            sleep(RETRIES.jittered(1)).await;
        }
    }

    /// The same, for as long as one watch lasts.
    async fn follow<T>(&self, decide: &impl Fn(Phase) -> Option<T>) -> Result<Option<T>, Refusal> {
        let mut changes = pin!(self.pods.watch(&self.name).await?);
        // A watch says nothing of a Pod that was gone before it began.
        if self.pods.get(&self.name).await?.is_none() {
            return Ok(decide(Phase::Ended(lost("was deleted"))));
        }
        while let Some(pod) = changes.next().await {
            if let Some(answer) = decide(Phase::of(&pod)) {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }
}
