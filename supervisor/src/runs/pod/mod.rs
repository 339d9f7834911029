//! `cluster: NAME`: a run whose process is in a Pod.
//!
//! The run has a worktree here, as any other may. Its Pod has a copy at the same path, and each
//! call's changes come back before its result is stored. So a lost Pod loses no finished call, and
//! `diff`, `apply` and resume need no Pod.

mod files;
mod home;
mod inside;
mod keeper;
mod placement;
mod warm;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::Error;
use brood_protocol::link::CallNumber;
use tokio_util::sync::CancellationToken;

pub use self::files::PodFiles;
pub use self::home::home_archive;
pub use self::inside::main;
pub use self::placement::PodPlacement;
pub use self::warm::WarmPods;
use self::wire::{Request, Settings};
use super::{RunHandle, Services};
use crate::cluster::channel::Channel;
use crate::cluster::{Needs, Pod, failure};
use crate::config::{ClusterConfig, Config};

/// How many Pods a run may lose and still go on.
pub const MAX_LOSSES: u8 = 5;

const TRIAL_TIMEOUT: Duration = Duration::from_secs(60);

/// The files in a run's Pod, if it has one and can change them.
pub fn files_of_writer(run: &RunHandle) -> Option<Arc<PodFiles>> {
    run.pod.lock().clone().filter(|_| !run.spec.snapshot.confinement.read_only)
}

/// Has a Pod send what this call changes along with its output, which saves a round trip.
pub async fn expect_work(run: &RunHandle, call: CallNumber) {
    if let Some(files) = files_of_writer(run) {
        files.expect(call).await;
    }
}

/// Starts a Pod as a run would, has it run git in a sandbox, and deletes it.
pub async fn try_out(services: &Services, config: &Config, cluster: &str) -> Result<(), Error> {
    let cluster = config.cluster(cluster)?;
    let cluster = ClusterConfig {
        start_timeout: cluster.start_timeout.min(TRIAL_TIMEOUT),
        ..cluster.clone()
    };
    let mut pod =
        Pod::plan(&services.live.clusters, &cluster, &services.places, &Needs::default()).await?;
    let trial = async {
        let link = pod.start(&CancellationToken::new(), |_| {}).await?;
        let check = async {
            let mut channel = Channel::new(link.open().await.map_err(failure)?);
            files::ask(&mut channel, Request::Check(settings(config)), Vec::new()).await
        };
        match check.await {
            Err(_) if link.is_lost().await => Err(pod.cause_of_loss().await),
            checked => checked,
        }
    };
    let tried = trial.await;
    pod.remove().await;
    tried
}

fn settings(config: &Config) -> Settings {
    Settings { is_enabled: config.sandbox.enabled, variables: config.sandbox.env.clone() }
}
