//! Starts a run's process in a new Pod, and stands in for its keeper.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brood_protocol::api::{Error, ErrorCode, NoticeCode, WaitReason};
use brood_protocol::keeper::{Orders, Report};
use brood_protocol::snapshot::{Network, Snapshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::files::{self, PodFiles};
use super::wire::{self, Request};
use crate::cluster::channel::Channel;
use crate::cluster::link::{Link, Substream};
use crate::cluster::{Needs, Pod, Progress, failure, tunnels};
use crate::launcher::{Keeper, Launched, Placement};
use crate::runs::{RunHandle, worktree};

/// A keeper that takes longer than this to stop is stuck, and its Pod is killed.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

/// How long the last of a run's work may take to come back.
const FETCH_PATIENCE: Duration = Duration::from_secs(60);

pub struct PodPlacement<'a> {
    pub run: &'a Arc<RunHandle>,
    pub cluster: &'a str,
    pub stop: &'a CancellationToken,
}

#[async_trait]
impl Placement for PodPlacement<'_> {
    async fn start(&self, orders: Orders, proxy: Option<OwnedFd>) -> Result<Launched, Error> {
        let launched = self.launch(orders, proxy).await;
        launched.map_err(|error| error.code.with(format!("cluster {}: {error}", self.cluster)))
    }
}

impl PodPlacement<'_> {
    async fn launch(&self, mut orders: Orders, proxy: Option<OwnedFd>) -> Result<Launched, Error> {
        let Self { run, stop, .. } = *self;
        let Orders::Run(child) = &mut orders else {
            return Err(ErrorCode::Internal.with("only brood's own loop runs in a Pod"));
        };
        // This machine's variables stay here. The Pod has its image's.
        child.sandbox.environment.0.clear();
        let (services, config) = (run.services(), &run.view_at_start.config);
        let needs = needs(&run.spec.snapshot);
        let mut pod = Pod::plan(
            &services.live.clusters,
            config.cluster(self.cluster)?,
            &services.places,
            &needs,
        )
        .await?;

        let (wait, name, told) =
            (run.wait(WaitReason::Process), pod.name.clone(), std::sync::Once::new());
        let show = |progress: &Progress| {
            let (Progress::Queued(reason) | Progress::Starting(reason)) = progress;
            wait.explain(format!("Pod {name}: {reason}"));
            if matches!(progress, Progress::Queued(_)) {
                told.call_once(|| {
                    run.notice(NoticeCode::PodQueued, format!("its Pod waits for room ({reason})"))
                });
            }
        };
        let packing = async {
            let mut replica = worktree::replica(run)?;
            let (origin, (parcel, packs)) = (replica.origin().await?, replica.pack().await?);
            wire::check_size(&parcel)?;
            Ok::<_, Error>((
                replica,
                Request::Create { origin, parcel, settings: super::settings(config) },
                packs,
            ))
        };
        let (started, packed) =
            tokio::join!(pod.start(stop, show), stop.run_until_cancelled(packing));
        let stopped = || failure("it was stopped");
        let launching = async {
            let ((link, incoming), (replica, create, packs)) =
                (started?, packed.ok_or_else(stopped)??);
            wait.explain(format!("Pod {name}: it is being sent the workspace"));
            let furnish = async {
                let mut channel = Channel::new(link.open().await.map_err(failure)?);
                // The orders wait on their stream, which saves a round trip.
                let (control, child) = order(&link, &orders).await.map_err(failure)?;
                files::send_resources(&mut channel, &run.spec.snapshot).await?;
                files::ask(&mut channel, create, packs).await?;
                Ok((channel, control, child))
            };
            let (channel, control, child) = match furnish.await {
                Err::<_, Error>(_) if link.is_lost().await => {
                    return Err(pod.cause_of_loss().await);
                }
                furnished => furnished?,
            };
            *run.pod.lock() = Some(PodFiles::new(link.clone(), channel, replica));
            let tunnels = proxy
                .map(|it| AbortOnDropHandle::new(tokio::spawn(tunnels::receive(incoming, it))));
            Ok((link, control, child, tunnels))
        };
        match stop.run_until_cancelled(launching).await.unwrap_or_else(|| Err(stopped())) {
            Ok((link, control, child, _tunnels)) => {
                let keeper = PodKeeper {
                    run: Arc::clone(run),
                    pod,
                    link,
                    control,
                    _tunnels,
                    is_clean: false,
                };
                Ok(Launched { link: Box::new(child), keeper: Box::new(keeper) })
            }
            Err(error) => {
                pod.remove().await;
                Err(error)
            }
        }
    }
}

/// Opens the keeper's stream and the run's link.
async fn order(link: &Link, orders: &Orders) -> std::io::Result<(Channel<Report>, Substream)> {
    let mut control = Channel::new(link.open().await?);
    control.send(orders).await?;
    Ok((control, link.open().await?))
}

fn needs(snapshot: &Snapshot) -> Needs {
    let confinement = &snapshot.confinement;
    // git works only in a directory that its user owns, which a volume's own is not.
    let made_there = [&confinement.workspace, &confinement.scratch, &confinement.cache];
    let mut directories: Vec<PathBuf> =
        made_there.iter().filter_map(|it| it.parent()).map(Path::to_owned).collect();
    directories.extend(confinement.git.iter().map(|git| git.common.clone()));
    directories.extend(files::resource_directories(snapshot));
    Needs {
        directories,
        has_network: confinement.network == Network::On || confinement.unsandboxed,
    }
}

struct PodKeeper {
    run: Arc<RunHandle>,
    pod: Pod,
    link: Link,
    control: Channel<Report>,
    _tunnels: Option<AbortOnDropHandle<std::io::Result<()>>>,
    is_clean: bool,
}

impl PodKeeper {
    /// A background job, or a call that was cut short, may have changed more.
    async fn fetch_the_rest(&self) {
        let files = self.run.pod.lock().take();
        let Some(files) = files.filter(|_| !self.run.spec.snapshot.confinement.read_only) else {
            return;
        };
        // Even from a lost Pod, so that an exchange which is under way ends first.
        match timeout(FETCH_PATIENCE, files.fetch()).await.unwrap_or_else(|late| Err(failure(late)))
        {
            Ok(None) => {}
            Ok(Some(what)) => self
                .run
                .notice(NoticeCode::PodWorkMissing, format!("its work came back without {what}")),
            Err(_) if self.link.is_lost().await => {}
            Err(error) => self.run.notice(
                NoticeCode::PodWorkMissing,
                format!("what changed after its last call did not come back: {error}"),
            ),
        }
    }
}

#[async_trait]
impl Keeper for PodKeeper {
    async fn report(&mut self) -> Option<Report> {
        loop {
            match self.control.receive().await.ok()? {
                // `max_total_memory` is about this machine.
                Report::Memory(_) => {}
                report => {
                    self.is_clean |= report == Report::Clean;
                    return Some(report);
                }
            }
        }
    }

    async fn loss(&mut self) -> Option<Error> {
        if self.link.is_lost().await { Some(self.pod.cause_of_loss().await) } else { None }
    }

    async fn stop(mut self: Box<Self>) -> Vec<Report> {
        let mut changes = None;
        let last_words = async {
            self.control.finish().await;
            while let Some(report) = self.report().await {
                if let Report::ProtectedChanges(_) = report {
                    changes = Some(report);
                }
            }
        };
        timeout(STOP_PATIENCE, last_words).await.ok();
        self.fetch_the_rest().await;
        self.link.close();
        if self.is_clean {
            self.pod.remove().await
        } else {
            self.pod.kill().await
        }
        changes.into_iter().chain(self.is_clean.then_some(Report::Clean)).collect()
    }
}

impl Drop for PodKeeper {
    fn drop(&mut self) {
        self.link.close();
    }
}
