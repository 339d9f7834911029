//! What a supervisor and a keeper say to each other, in the link's framing.
//!
//! The supervisor sends one [`Orders`] frame. Closing its side means stop, so a cancel and the
//! supervisor's death take the same path. The keeper closes its side by exiting, which it does only
//! once nothing is left below it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::snapshot::Confinement;

/// A whole environment. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment(pub Vec<(OsString, OsString)>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_os_str())
    }
}

#[derive(Serialize, Deserialize)]
pub enum Orders {
    /// A child host. It comes with one descriptor: the link.
    Run(Box<RunOrders>),
    /// Another vendor's agent. It comes with one descriptor, for its stdin and stdout.
    Agent(Box<AgentOrders>),
    /// A program. It comes with three descriptors: stdin, stdout and stderr.
    Command { command: CommandOrders, sandbox: Option<Box<SandboxSpec>> },
    /// Nothing but a trial of this sandbox.
    Probe(Box<SandboxSpec>),
}

impl Orders {
    pub fn sandbox(&self) -> Option<&SandboxSpec> {
        match self {
            Self::Run(run) => Some(&run.sandbox),
            Self::Agent(agent) => Some(&agent.sandbox),
            Self::Command { sandbox, .. } => sandbox.as_deref(),
            Self::Probe(sandbox) => Some(sandbox),
        }
    }

    pub fn sandbox_mut(&mut self) -> Option<&mut SandboxSpec> {
        match self {
            Self::Run(run) => Some(&mut run.sandbox),
            Self::Agent(agent) => Some(&mut agent.sandbox),
            Self::Command { sandbox, .. } => sandbox.as_deref_mut(),
            Self::Probe(sandbox) => Some(sandbox),
        }
    }
}

/// What confined commands may touch and use.
#[derive(Clone, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub confinement: Confinement,
    /// Every command starts with these variables. A child host has none.
    pub environment: Environment,
    /// By default, half the machine's.
    pub max_memory: Option<u64>,
    pub max_processes: u32,
    /// Use no more of Landlock than this version has.
    pub max_landlock_abi: Option<u8>,
    /// A model or a project chose the commands, so their writes to protected files are checked.
    pub is_guarded: bool,
    /// The orders come with one more descriptor, the last: the socket to the supervisor's proxy.
    pub has_proxy: bool,
    /// An address on the machine's loopback that the proxy lets through: the run's own gateway.
    pub gateway: Option<SocketAddr>,
}

#[derive(Serialize, Deserialize)]
pub struct RunOrders {
    pub sandbox: SandboxSpec,
    /// The run has `bash`, and so is not to start where a shell cannot be confined.
    pub has_shell: bool,
    pub files: FileHistory,
}

#[derive(Serialize, Deserialize)]
pub struct AgentOrders {
    pub command: CommandOrders,
    pub sandbox: SandboxSpec,
    /// Its settings, each with its path in the agent's home.
    pub files: Vec<(PathBuf, String)>,
    pub logins: Vec<LoginFile>,
    /// Gets its stderr.
    pub log: PathBuf,
}

/// A file of the user's that holds an agent's login, and the copy that the agent uses.
#[derive(Serialize, Deserialize)]
pub struct LoginFile {
    pub users: PathBuf,
    pub copy: PathBuf,
}

/// What a run knew of its files before this process. `write` refuses a file that changed later.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileHistory {
    pub began: SystemTime,
    /// Each path as the model gave it, and when the model last knew that file's content.
    pub seen: Vec<(String, SystemTime)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CommandOrders {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub environment: Environment,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// The keeper's first word, sent before it starts anything.
    Keeping { pid: u32 },
    /// The payload exists. A confined program has no pid that holds here, so it gets its keeper's.
    Started { pid: u32 },
    /// The payload could not be started, for this reason.
    Failed(String),
    /// The run was not started, since its shell cannot be confined for this reason.
    Unconfinable(String),
    /// The payload ended by itself.
    Exited(Exit),
    /// The run went past a limit. Its host is frozen, and waits to be stopped.
    Exceeded(Excess),
    /// The run's commands now hold this many bytes.
    Memory(u64),
    /// The answer to [`Orders::Probe`].
    Probed(Support),
    /// These protected files changed while the run had a shell. Each path is UTF-8.
    ProtectedChanges(Vec<PathBuf>),
    /// Nothing is left below the keeper. If this never comes, the keeper was killed.
    Clean,
}

/// How a shell is confined on this machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Support {
    pub landlock_abi: u8,
    /// Or why there are none.
    pub namespaces: Result<(), String>,
    /// Landlock itself covers these.
    pub signals: bool,
    pub unix_sockets: bool,
    /// False where another program already answers for this one's system calls.
    pub has_handler: bool,
}

/// What a run's commands took too much of, with the limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Excess {
    Memory(u64),
    Processes(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(9) => write!(formatter, "was killed by signal 9 (SIGKILL)"),
            Self::Signal(signal) => write!(formatter, "was killed by signal {signal}"),
        }
    }
}
