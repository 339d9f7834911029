//! How a shell would be confined in this directory, found by making its sandbox.

use std::os::unix::fs::MetadataExt;

use brood_protocol::api::{Check, Error};
use brood_protocol::keeper::Support;

use super::Area;
use crate::base::os::user_namespaces::how_to_allow;
use crate::base::places::{Project, claim_directory};
use crate::config::Config;
use crate::policy::confinement;
use crate::runs::Services;

const KERNEL: Area = Area("kernel");

pub async fn check(services: &Services, config: &Config, project: &Project) -> Vec<Check> {
    if !config.sandbox.enabled {
        let detail = "off: a shell can write anywhere, read secrets and use the network";
        let fix =
            "remove `enabled = false` from [sandbox], unless this machine is a sandbox itself";
        return vec![KERNEL.warning("sandbox", detail, fix)];
    }
    match support(services, config, project).await {
        Ok(support) => describe(&support).into_iter().chain(ownership(project)).collect(),
        Err(error) => vec![KERNEL.problem("sandbox", "roles with a shell are refused here", error)],
    }
}

async fn support(
    services: &Services,
    config: &Config,
    project: &Project,
) -> Result<Support, Error> {
    let places = &services.places;
    claim_directory(&places.scratch)?;
    let name = format!("doctor-{}", fastrand::u32(..));
    let mut confinement = confinement::for_writer(places, &config.sandbox, project, &name)?;
    // So that no cache is made for a project that may never see a run.
    confinement.cache.clone_from(&confinement.scratch);
    services
        .launcher
        .probe(confinement::sandbox(confinement, config))
        .await
        .map_err(confinement::unavailable)
}

fn ownership(project: &Project) -> Option<Check> {
    let owner = project.root.metadata().ok()?.uid();
    (nix::unistd::geteuid().is_root() && owner != 0).then(|| {
        let detail = "runs lack root's powers, and this project is another user's";
        KERNEL.warning("owner", detail, format!("start brood as user {owner}"))
    })
}

fn describe(support: &Support) -> Vec<Check> {
    let abi = support.landlock_abi;
    let confined =
        format!("writes, secrets and the network are confined (Landlock ABI {abi}, seccomp)");
    let mut checks = vec![KERNEL.ok("sandbox", confined)];
    match &support.namespaces {
        Ok(()) => checks
            .push(KERNEL.ok("namespaces", "each shell has its own processes, /tmp and loopback")),
        Err(why) => checks.extend(without_namespaces(support, why)),
    }
    if !support.unix_sockets {
        let detail = "a run's own Unix sockets can only be stream sockets";
        checks.push(KERNEL.warning("sockets", detail, "use a kernel with Landlock ABI 9"));
    }
    checks
}

fn without_namespaces(support: &Support, why: &str) -> Vec<Check> {
    let weaker = |name, detail: &str| KERNEL.warning(name, detail, "allow user namespaces");
    let mut checks = vec![
        KERNEL.warning(
            "namespaces",
            format!("user namespaces are not available: {why}"),
            how_to_allow(),
        ),
        weaker(
            "loopback",
            match support.has_handler && support.landlock_abi >= 4 {
                true => "a run's servers share the machine's TCP ports, and it has no UDP",
                false => "a run has no loopback of its own, so its servers need --network",
            },
        ),
        weaker("temporary", "a run has $TMPDIR, but no /tmp"),
        weaker(
            "protected",
            match support.has_handler {
                true => {
                    "brood checks each write to git hooks and agent config, with no mount behind that"
                }
                false => {
                    "a shell's changes to git hooks and agent config are reported, not prevented"
                }
            },
        ),
        weaker(
            "denied paths",
            "other tools' deny rules bind file tools, but a shell can reach those paths",
        ),
        weaker("builds", "`verify` copies the project before it builds"),
        weaker(
            "processes",
            "a run can list all processes, and its own survive if all of brood's are killed at once",
        ),
    ];
    if !support.signals {
        checks.push(weaker(
            "signals",
            match support.has_handler {
                true => "the kernel does not hold a run's signals in, so brood checks each one",
                false => "a run can send signals to any of your processes",
            },
        ));
    }
    if !support.has_handler {
        let detail = "another program answers for brood's system calls, so a shell cannot change modes or times";
        checks.push(weaker("modes", detail));
    }
    checks
}
