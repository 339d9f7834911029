//! One Pod, from the request for it until it is gone.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brood_protocol::api::Error;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::api::{Clusters, Pods, RETRIES, Refusal};
use super::client::Address;
use super::leftovers::{NAME_PREFIX, Note};
use super::link::{Link, SILENCE_LIMIT};
use super::manifest::{self, Needs};
use super::status::{Phase, lost};
use super::{failure, init};
use crate::base::files;
use crate::base::places::Places;
use crate::config::ClusterConfig;

/// How long a node may take to say why a Pod's link closed.
const CAUSE_PATIENCE: Duration = Duration::from_secs(5);

/// How long the API server may be out of reach while a Pod is starting.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

/// How long a node may try again what has failed, such as a pull.
const FAULT_PATIENCE: Duration = Duration::from_secs(120);

/// Why a Pod is not running yet.
#[derive(Clone, PartialEq, Eq)]
pub enum Progress {
    /// The quota or the nodes have no room for it.
    Queued(String),
    Starting(String),
}

/// Equal for Pods that differ only in name.
#[derive(Clone, PartialEq, Eq)]
pub struct Kind(Address, String);

/// Dropping it deletes it, without waiting.
pub struct Pod {
    pub name: String,
    pub kind: Kind,
    /// Where brood's own volumes are mounted.
    pub volumes: Vec<PathBuf>,
    pub is_reusable: bool,
    pods: Arc<Pods>,
    /// Null once the cluster has it.
    manifest: Value,
    /// Held until it is deleted.
    claim: Option<(Note, TaskTrackerToken)>,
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
        let mut manifest = manifest::manifest(config, needs)?;
        let pods = clusters.connect(config, places).await?;
        let kind = Kind(pods.address.clone(), files::digest([manifest.to_string()]));
        manifest["metadata"]["name"] = name.as_str().into();
        let volumes = manifest::mount_points(&needs.directories)?;
        Ok(Self {
            claim: Some((Note::write(places, &name, &pods.address)?, clusters.pods.token())),
            name,
            kind,
            volumes: volumes.into_iter().map(Into::into).collect(),
            is_reusable: false,
            pods,
            manifest,
            start_timeout: config.start_timeout,
            may_exist: false,
        })
    }

    /// Returns when the Pod runs and is linked. Only `stop` may cut it short, or the Pod's deletion
    /// could overtake its creation.
    pub async fn start(
        &mut self,
        stop: &CancellationToken,
        on_progress: impl Fn(&Progress) + Sync,
    ) -> Result<Link, Error> {
        let (pods, limit) = (Arc::clone(&self.pods), self.start_timeout);
        let last = Mutex::new(Progress::Starting("Pending".into()));
        on_progress(&last.lock());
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
                "its Pod did not start within {} ({reason}); `kubectl get events` may say more",
                humantime::format_duration(limit)
            ))
        });
        let mut heard = Instant::now();
        for attempt in 1.. {
            let Some(progress) = self.create(&mut heard).await? else { break };
            report(progress);
            tokio::select! {
                error = &mut give_up => return Err(error),
                () = pods.freed.notified() => {}
                () = sleep(RETRIES.jittered(attempt)) => {}
            }
        }
        self.manifest = Value::Null;
        let linked = async {
            self.until_running(report).await?;
            self.link().await
        };
        tokio::select! {
            error = give_up => Err(error),
            linked = linked => linked,
        }
    }

    /// Gives the reason to try again, if there is one. `heard` is when the server last worked.
    async fn create(&mut self, heard: &mut Instant) -> Result<Option<Progress>, Error> {
        let created = self.pods.create(&self.manifest).await;
        self.may_exist |=
            !matches!(created, Err(Refusal::FullQuota(_) | Refusal::Status(..500, _)));
        match created {
            Ok(admitted) => {
                self.is_reusable = manifest::is_reusable(&admitted);
                Ok(None)
            }
            // Its name is random, so an earlier attempt has made it.
            Err(Refusal::Exists) => Ok(None),
            Err(Refusal::FullQuota(message)) => {
                *heard = Instant::now();
                let detail = message.split_once("forbidden: ").map_or(&*message, |it| it.1);
                Ok(Some(Progress::Queued(detail.into())))
            }
            // Pods that are made at the same moment contend for the quota's counter.
            Err(Refusal::Status(409, message)) => Ok(Some(Progress::Starting(message))),
            Err(Refusal::Status(403, message))
                if message.contains("security context constraint")
                    && manifest::leave_user_open(&mut self.manifest) =>
            {
                Ok(Some(Progress::Starting(message)))
            }
            Err(refusal) if self.pods.may_pass(&refusal) && heard.elapsed() < OUTAGE_PATIENCE => {
                Ok(Some(Progress::Starting(Error::from(refusal).message)))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn until_running(&self, report: impl Fn(Progress) + Sync) -> Result<(), Error> {
        let first_fault = OnceLock::new();
        let running = self.until(|phase| {
            report(match phase {
                Phase::Running => return Some(Ok(())),
                Phase::Ended(cause) => return Some(Err(cause)),
                Phase::Faulty(cause)
                    if first_fault.get_or_init(Instant::now).elapsed() > FAULT_PATIENCE =>
                {
                    return Some(Err(failure(cause)));
                }
                Phase::Faulty(reason) | Phase::Starting(reason) => Progress::Starting(reason),
                Phase::Unschedulable(reason) => Progress::Queued(reason),
            });
            None
        });
        running.await?
    }

    /// A node that has just joined runs Pods for a while before it takes an exec.
    async fn link(&self) -> Result<Link, Error> {
        let began = Instant::now();
        let mut process = loop {
            let refusal = match self.pods.exec(&self.name, ["brood", init::LINK_ARGUMENT]).await {
                Ok(process) => break process,
                Err(refusal @ Refusal::Status(401 | 403, _)) => return Err(refusal.into()),
                Err(refusal) => refusal,
            };
            // This is also the pause between attempts.
            if let Some(cause) = self.ending().await {
                return Err(cause);
            }
            if !self.pods.may_pass(&refusal)
                || began.elapsed() + 2 * CAUSE_PATIENCE > init::ARRIVAL_LIMIT
            {
                return Err(lost(&format!("got no link, since {}", Error::from(refusal))));
            }
        };
        let (stdout, stdin) =
            process.stdout().zip(process.stdin()).ok_or_else(|| failure("exec gave no pipes"))?;
        Ok(Link::to_pod(tokio::io::join(stdout, stdin), process))
    }

    /// It has gone to another run, so the queue for Pods has moved.
    pub fn note_handover(&self) {
        self.pods.freed.notify_waiters();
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
    pub async fn remove(mut self) {
        if let Some(removal) = self.begin_removal() {
            removal.await.ok();
        }
    }

    fn begin_removal(&mut self) -> Option<JoinHandle<()>> {
        let (note, token) = self.claim.take()?;
        if !self.may_exist {
            note.remove();
            return None;
        }
        let (pods, name) = (Arc::clone(&self.pods), self.name.clone());
        Some(tokio::spawn(async move {
            if pods.delete(&name, 0).await.is_ok() {
                note.remove();
            }
            pods.freed.notify_waiters();
            drop(token);
        }))
    }

    /// Deletes a Pod whose link has closed, and returns when its processes are gone: its node says
    /// so, or the time has passed after which it ends itself.
    pub async fn kill(self) {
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
                Err(it) if self.pods.may_pass(&it) && heard.elapsed() < OUTAGE_PATIENCE => {}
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

impl Drop for Pod {
    fn drop(&mut self) {
        self.begin_removal();
    }
}
