//! What an MCP server's process may touch.

use std::path::Path;

use brood_protocol::api::Error;
use brood_protocol::snapshot::{Confinement, Scope};

use crate::base::places::{Places, Project};
use crate::config::{Config, Sandbox, ServerSandbox};
use crate::policy::mcp_access::ServerIdentity;
use crate::resources::Server;
use crate::resources::servers::Transport;

/// What programs print when the sandbox refuses them. Hidden files look missing.
const REFUSALS: [&str; 7] = [
    "permission denied",
    "read-only file system",
    "not permitted",
    "eacces",
    "erofs",
    "eperm",
    "no such file",
];

/// The reach of a confined server. A process whose access has changed is replaced.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ServerAccess {
    identity: ServerIdentity,
    settings: ServerSandbox,
    /// It serves runs that may not change the project's checkout, and so can write nothing but its scratch directory.
    pub read_only: bool,
}

impl ServerAccess {
    /// `None` for a server that is not confined.
    pub fn of(
        config: &Config,
        identity: &ServerIdentity,
        server: &Server,
        read_only: bool,
    ) -> Option<Self> {
        let by_default = || (identity.scope == Scope::Project).then(ServerSandbox::default);
        let settings = config.sandbox.mcp.get(&identity.name).cloned().or_else(by_default)?;
        let is_process = matches!(server.transport, Transport::Stdio { .. });
        (config.sandbox.enabled && settings.enabled && is_process).then(|| Self {
            identity: identity.clone(),
            settings,
            read_only,
        })
    }

    /// The same for a server of the project at `root`, when it serves a run with this confinement.
    pub fn for_run(
        config: &Config,
        identity: &ServerIdentity,
        server: &Server,
        root: &Path,
        run: &Confinement,
    ) -> Option<Self> {
        // It never runs from a worktree, whose files nobody has trusted.
        Self::of(config, identity, server, run.read_only || run.workspace != root)
    }

    /// Its scratch directory has yet to be named, since each process needs its own.
    pub fn confinement(&self, places: &Places, root: &Path) -> Result<Confinement, Error> {
        let ServerSandbox { enabled, network, read, write, sockets } = self.settings.clone();
        let sandbox = Sandbox { enabled, network, read, write, sockets, ..Sandbox::default() };
        let project = Project { cwd: root.into(), root: root.into() };
        let mut confinement = super::for_writer(places, &sandbox, &project, "server")?;
        confinement.read_only = self.read_only;
        // A run that could write this cache could choose the code that gets the server's keys.
        let own = root.join(format!("\0{}", self.identity));
        confinement.cache.set_file_name(super::cache_name(&own));
        Ok(confinement)
    }

    /// What would allow the server more.
    pub fn advice(&self) -> String {
        let name = toml_edit::Key::new(&self.identity.name);
        let limit =
            if self.read_only { " and writes nothing for a read-only or worktree run" } else { "" };
        format!(
            "it is confined to its project{limit}, and only the user can allow it more, with `read`, \
             `write` or `enabled` in `[sandbox.mcp.{name}]` of the global config"
        )
    }

    /// The same, if the sandbox may be the cause of this error.
    pub fn advice_on(&self, error: &str) -> Option<String> {
        let error = error.to_lowercase();
        REFUSALS
            .iter()
            .any(|it| error.contains(it))
            .then(|| format!("[The server may have been refused: {}.]", self.advice()))
    }
}
