//! What a run may touch, and the orders that have its keeper enforce that.

use std::path::PathBuf;

use brood_protocol::api::{Error, RunId};
use brood_protocol::keeper::{Environment, RunOrders};
use brood_protocol::snapshot::{Confinement, Network};

use super::RunHandle;
use crate::library::View;
use crate::roles::Role;
use crate::sessions::Session;

const PASSED_VARIABLES: [&str; 6] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ"];

/// Restrictions come down from the session and from `parent`, and only tighten.
pub fn confine(
    session: &Session,
    view: &View,
    parent: Option<&RunHandle>,
    role: &Role,
    id: &RunId,
    attached: &[PathBuf],
) -> Result<Confinement, Error> {
    let (places, sandbox) = (&session.supervisor.places, &view.config.sandbox);
    let above = parent.map(|parent| &parent.charter.snapshot.confinement);
    let read_only =
        role.read_only || session.terms().read_only || above.is_some_and(|it| it.read_only);
    let network = match (above.map(|it| it.network), role.network) {
        (Some(Network::Forbidden), _) | (_, Some(false)) => Network::Forbidden,
        (_, Some(true)) => Network::On,
        (_, None) if sandbox.network && !read_only => Network::On,
        (_, None) => Network::Off,
    };
    let real =
        |paths: &[PathBuf]| paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    Ok(Confinement {
        unsandboxed: !sandbox.enabled,
        read_only,
        network,
        cwd: above.map_or(&session.project.cwd, |it| &it.cwd).clone(),
        workspace: above.map_or(&session.project.root, |it| &it.workspace).clone(),
        scratch: places.scratch.join(id.as_str()),
        cache: places.scratch.join(id.as_str()),
        attachments: above.iter().flat_map(|it| &it.attachments).chain(attached).cloned().collect(),
        read: real(&sandbox.read),
        write: real(&sandbox.write),
        hidden: real(&[places.global.clone(), places.state.clone(), places.sockets.clone()]),
        ..Confinement::default()
    })
}

pub fn orders(run: &RunHandle) -> RunOrders {
    let (config, confinement) = (&run.view.config, run.charter.snapshot.full_confinement());
    let names = PASSED_VARIABLES.into_iter().chain(config.sandbox.env.iter().map(String::as_str));
    let passed = names.filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
    RunOrders {
        environment: Environment(passed.collect()),
        confinement,
        has_shell: run.charter.snapshot.builtin_tools.iter().any(|tool| tool == "bash"),
        max_landlock_abi: None,
        max_memory: config.limits.max_memory,
        max_processes: config.limits.max_processes,
    }
}
