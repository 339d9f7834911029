//! The clusters on which runs can get Pods.

use std::collections::BTreeSet;

use brood_protocol::api::Check;
use futures_util::future::join_all;

use super::Area;
use crate::library::LibraryView;
use crate::runs::{Services, pod};

const CLUSTERS: Area = Area("clusters");

/// Only a real Pod shows that the rights, the image and the sandbox all work.
pub async fn check(services: &Services, view: &LibraryView) -> Vec<Check> {
    let roles = view.roles.entries().iter().filter_map(|it| it.usable());
    let names: BTreeSet<_> =
        roles.filter_map(|role| role.cluster.as_ref()).chain(view.config.clusters.keys()).collect();
    let checks = names.into_iter().map(|name| async move {
        match pod::try_out(services, &view.config, name).await {
            Ok(()) => CLUSTERS.ok(name, "a trial Pod ran brood, git and a sandbox"),
            Err(error) => CLUSTERS.problem(name, "it cannot be used", error),
        }
    });
    join_all(checks).await
}
