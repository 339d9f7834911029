//! Gets a run a Pod, sends it the run's files, and starts the run's process there.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use brood_protocol::api::{Error, NoticeCode, WaitReason};
use brood_protocol::keeper::{Orders, Report};
use brood_protocol::snapshot::Network;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::files::{self, PodFiles};
use super::home::AgentFiles;
use super::keeper::PodKeeper;
use super::wire::{self, Request};
use crate::cluster::channel::Channel;
use crate::cluster::link::{Link, Substream};
use crate::cluster::{Needs, Pod, Progress, failure, tunnels};
use crate::launcher::{Launched, Placement};
use crate::policy::runners;
use crate::runs::{RunHandle, worktree};

/// The cause of a slow start is often only in events, which brood has no right to read.
const SLOW_START: Duration = Duration::from_secs(25);

/// A Pod that is on its way. Dropping this gives it up.
pub struct PodPlacement {
    run: Arc<RunHandle>,
    stop: CancellationToken,
    starting: Mutex<JoinHandle<Result<(Pod, Link), Error>>>,
    _give_up: DropGuard,
}

#[async_trait]
impl Placement for PodPlacement {
    async fn start(&self, orders: Orders, proxy: Option<OwnedFd>) -> Result<Launched, Error> {
        let cluster = self.run.spec.pod_cluster().unwrap_or_default();
        let launched = self.launch(orders, proxy).await;
        launched.map_err(|error| error.code.with(format!("cluster {cluster}: {error}")))
    }
}

impl PodPlacement {
    /// `None` for a run on this machine.
    pub fn reserve(run: &Arc<RunHandle>, stop: &CancellationToken) -> Option<Self> {
        let (cluster, stop) = (run.spec.pod_cluster()?.to_owned(), stop.child_token());
        let starting = Mutex::new(tokio::spawn(get_pod(Arc::clone(run), cluster, stop.clone())));
        Some(Self { run: Arc::clone(run), starting, _give_up: stop.clone().drop_guard(), stop })
    }

    async fn launch(&self, mut orders: Orders, proxy: Option<OwnedFd>) -> Result<Launched, Error> {
        let Self { run, stop, .. } = self;
        let wait = run.wait(WaitReason::Process);
        let gateway = orders.sandbox_mut().and_then(|sandbox| {
            // This machine's variables stay here. The Pod has its image's.
            sandbox.environment.0.clear();
            sandbox.gateway
        });
        let mut replica = worktree::replica(run)?;
        let packing =
            async { Ok::<_, Error>((Box::new(replica.origin().await?), replica.pack().await?)) };
        let (origin, (parcel, packs)) =
            stop.run_until_cancelled(packing).await.ok_or_else(stopped)??;
        wire::check_size(&parcel)?;
        let settings = super::settings(&run.view_at_start.config);

        let (pod, link) = (&mut *self.starting.lock().await).await.map_err(failure)??;
        wait.explain(format!("Pod {}: it is being sent the workspace", pod.name));
        let agent = AgentFiles::of(run, &orders);
        let furnish = async {
            let mut channel = Channel::new(link.open().await.map_err(failure)?);
            // The orders wait on their stream, which saves a round trip.
            let (control, child) = order(&link, &orders).await.map_err(failure)?;
            files::send_resources(&mut channel, &run.spec).await?;
            if let Some(agent) = &agent {
                agent.send(&mut channel).await.map_err(failure)?;
            }
            files::ask(&mut channel, Request::Create { origin, parcel, settings }, packs).await?;
            Ok((channel, control, child))
        };
        let (channel, control, child) = match stop.run_until_cancelled(furnish).await {
            Some(Ok(furnished)) => furnished,
            failed => {
                let error = match failed.and_then(Result::err) {
                    Some(_) if link.is_lost().await => pod.cause_of_loss().await,
                    error => error.unwrap_or_else(stopped),
                };
                pod.remove().await;
                return Err(error);
            }
        };
        *run.pod.lock() = Some(PodFiles::new(link.clone(), channel, replica));
        let tunnels = tokio::spawn(tunnels::receive(link.clone(), proxy, gateway));
        let keeper = PodKeeper {
            run: Arc::clone(run),
            pod,
            link,
            control,
            agent,
            tunnels: AbortOnDropHandle::new(tunnels),
            is_clean: false,
        };
        Ok(Launched { link: Box::new(child), keeper: Box::new(keeper) })
    }
}

async fn get_pod(
    run: Arc<RunHandle>,
    cluster: String,
    stop: CancellationToken,
) -> Result<(Pod, Link), Error> {
    let (services, config) = (run.services(), run.view_at_start.config.cluster(&cluster)?);
    let (wait, needs) = (run.wait(WaitReason::Process), needs(&run));
    wait.explain(format!("logging in to the cluster {cluster}"));
    let plan = Pod::plan(&services.live.clusters, config, &services.places, &needs);
    let pod = stop.run_until_cancelled(plan).await.ok_or_else(stopped)??;
    let (name, told, began) = (pod.name.clone(), Once::new(), Instant::now());
    let is_below_pod = run.lineage().skip(1).any(|it| it.spec.pod_cluster().is_some());
    let show = |progress: &Progress| {
        let reason = match progress {
            Progress::Queued(reason) if is_below_pod => {
                &format!("{reason}; a run above it holds a Pod too")
            }
            Progress::Queued(reason) | Progress::Starting(reason) => reason,
        };
        wait.explain(format!("Pod {name}: {reason}"));
        if matches!(progress, Progress::Starting(_)) && began.elapsed() > SLOW_START {
            let text = format!(
                "its Pod has not started yet ({reason}); `kubectl describe pod {name}` may say why"
            );
            told.call_once(|| run.notice(NoticeCode::PodSlow, text));
        } else if matches!(progress, Progress::Queued(_)) {
            told.call_once(|| {
                run.notice(NoticeCode::PodQueued, format!("its Pod waits for room ({reason})"))
            });
        }
    };
    services.live.warm_pods.take_or_start(pod, &stop, show).await
}

fn stopped() -> Error {
    failure("it was stopped")
}

/// Opens the keeper's stream and the run's link.
async fn order(link: &Link, orders: &Orders) -> std::io::Result<(Channel<Report>, Substream)> {
    let mut control = Channel::new(link.open().await?);
    control.send(orders).await?;
    Ok((control, link.open().await?))
}

fn needs(run: &RunHandle) -> Needs {
    let (snapshot, confinement) = (&run.spec.snapshot, &run.spec.snapshot.confinement);
    let agents = runners::directory(&run.services().places, &run.id);
    // git works only in a directory that its user owns, which a volume's own is not.
    let made_there = [&confinement.workspace, &confinement.scratch, &confinement.cache, &agents];
    let mut directories: Vec<PathBuf> =
        made_there.iter().filter_map(|it| it.parent()).map(Path::to_owned).collect();
    directories.extend(confinement.git.iter().map(|git| git.common.clone()));
    directories.extend(files::resource_directories(snapshot));
    Needs {
        directories,
        has_network: confinement.network == Network::On || confinement.unsandboxed,
    }
}
