//! What a run may touch, and the orders that have its keeper enforce that.

pub mod environment;
pub mod git;
mod hidden;
pub mod server;
pub mod worktree;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode, RunId};
use brood_protocol::hosts::NetworkSetting;
use brood_protocol::keeper::{Environment, FileHistory, RunOrders, SandboxSpec};
use brood_protocol::snapshot::{Confinement, Hosts, Network, Snapshot};
use ring::digest::{SHA256, digest};

pub use self::hidden::real;
use super::{Inherited, hosts};
use crate::base::places::{Places, Project};
use crate::base::secrets;
use crate::config::{Config, Sandbox};
use crate::roles::Role;

/// What a run of `role` may touch.
pub fn confine(
    places: &Places,
    sandbox: &Sandbox,
    inherited: &Inherited,
    role: &Role,
    id: &RunId,
) -> Result<Confinement, Error> {
    let mut own = for_writer(places, sandbox, &inherited.project, id.as_str())?;
    let above = inherited.confinement();
    own.read_only = role.read_only || inherited.is_read_only();
    own.discards_writes = role.discard_writes;
    // A host's snapshot gets nothing that it does not ask for.
    let takes_default = !own.read_only && role.hosted.is_none();
    (own.network, own.hosts) = hosts::grant(role.network.as_ref(), takes_default, above, sandbox);
    own.hosts.may_grow = inherited.may_get_hosts && own.network == Network::Off;
    if let Some(above) = above {
        (own.cwd, own.workspace) = (above.cwd.clone(), above.workspace.clone());
        (own.git, own.attachments) = (above.git.clone(), above.attachments.clone());
    }
    Ok(own)
}

/// What a run called `name` gets in `project`, if nothing restricts it.
pub fn for_writer(
    places: &Places,
    sandbox: &Sandbox,
    project: &Project,
    name: &str,
) -> Result<Confinement, Error> {
    let real = |paths: &[PathBuf]| {
        paths.iter().filter_map(|path| places.expand(path).canonicalize().ok()).collect()
    };
    let mut confinement = Confinement {
        unsandboxed: !sandbox.enabled,
        network: if sandbox.network == NetworkSetting::ON { Network::On } else { Network::Off },
        hosts: Hosts {
            own: sandbox.network.hosts().unwrap_or_default().into(),
            ..Hosts::default()
        },
        cwd: project.cwd.clone(),
        workspace: project.root.clone(),
        git: git::directories(&project.root),
        scratch: places.scratch.join(name),
        cache: hidden::real(&places.state).join("packages").join(cache_name(&project.root)),
        read: real(&sandbox.read),
        write: real(&sandbox.write),
        sockets: real(&sandbox.sockets),
        ..Confinement::default()
    };
    hidden::fill_in(places, &mut confinement)?;
    let sockets = hidden::real(&places.sockets);
    confinement.sockets.retain(|socket| !socket.starts_with(&sockets) && !socket.is_dir());
    Ok(confinement)
}

/// Adds the paths of `[sandbox]` as they are written, since only a Pod can tell which of them it has.
pub fn open_in_pod(confinement: &mut Confinement, places: &Places, sandbox: &Sandbox) {
    let Confinement { read, write, .. } = confinement;
    for (opened, listed) in [(read, &sandbox.read), (write, &sandbox.write)] {
        for path in listed.iter().map(|it| places.expand(it)) {
            if path.is_absolute() && !opened.contains(&path) {
                opened.push(path);
            }
        }
    }
}

/// Takes from a resumed run's confinement whatever a new run would not get.
pub fn tighten(frozen: &mut Confinement, present: Confinement) {
    frozen.unsandboxed &= present.unsandboxed;
    frozen.read_only |= present.read_only;
    frozen.read.retain(|path| present.read.iter().any(|root| path.starts_with(root)));
    frozen.write.retain(|path| present.write.iter().any(|root| path.starts_with(root)));
    frozen.sockets.retain(|socket| present.sockets.contains(socket));
    frozen.protected = present.protected;
    // What was its repository may no longer count as one.
    if present.workspace.starts_with(&frozen.workspace)
        && frozen.cwd.starts_with(&present.workspace)
    {
        frozen.git = frozen.git.take().filter(|_| present.workspace == frozen.workspace);
        frozen.workspace = present.workspace;
    }
    // These say where things are on this machine now.
    (frozen.scratch, frozen.cache, frozen.hidden) =
        (present.scratch, present.cache, present.hidden);
}

/// The name of a lasting directory, so it must be the same in every build.
fn cache_name(project: &Path) -> String {
    let hash = digest(&SHA256, project.as_os_str().as_encoded_bytes());
    hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn orders(snapshot: &Snapshot, config: &Config, files: FileHistory) -> RunOrders {
    let has_shell = snapshot.builtin_tools.iter().any(|tool| tool == "bash");
    RunOrders { sandbox: of_run(snapshot, config, has_shell), has_shell, files }
}

/// The sandbox for what a run's model chooses to do.
pub fn of_run(snapshot: &Snapshot, config: &Config, has_commands: bool) -> SandboxSpec {
    let confinement = snapshot.full_confinement();
    let environment =
        if has_commands { environment::of(&confinement, config) } else { Environment::default() };
    SandboxSpec { is_guarded: true, ..sandbox_with(confinement, environment, config) }
}

/// The sandbox of a command that has this confinement. No model chose the command, so deny rules
/// close nothing to it, and git can save a worktree whole.
pub fn sandbox(mut confinement: Confinement, config: &Config) -> SandboxSpec {
    (confinement.unreadable, confinement.unwritable) = Default::default();
    let environment = environment::of(&confinement, config);
    sandbox_with(confinement, environment, config)
}

/// A keeper removes its scratch directory, so commands that run side by side cannot share one.
pub fn own_scratch(sandbox: &mut SandboxSpec) {
    sandbox.confinement.scratch.as_mut_os_string().push(format!("-{:016x}", fastrand::u64(..)));
}

fn sandbox_with(
    confinement: Confinement,
    environment: Environment,
    config: &Config,
) -> SandboxSpec {
    SandboxSpec {
        confinement,
        environment,
        max_memory: config.limits.max_memory,
        max_processes: config.limits.max_processes,
        is_guarded: false,
        has_proxy: false,
        gateway: None,
        max_landlock_abi: secrets::variable("BROOD_LANDLOCK_ABI").and_then(|it| it.parse().ok()),
    }
}

/// The refusal of a role whose shell cannot be confined.
pub fn unavailable(reason: impl Display) -> Error {
    ErrorCode::SandboxUnavailable.with(format!(
        "a shell cannot be confined here: {reason}. If this machine is a sandbox already, start \
         brood with --no-sandbox; otherwise use a role without `bash`"
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_projects_cache_has_the_same_name_in_every_build() {
        assert_eq!(super::cache_name("/home/me/app".as_ref()), "fd865ce82eb8c9db");
    }
}
