//! What a supervisor and a keeper say to each other, in the link's framing.
//!
//! The supervisor sends one [`Orders`] frame. Closing its side means stop, so a cancel and the
//! supervisor's death take the same path. The keeper closes its side by exiting, which it does only
//! once nothing is left below it.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::snapshot::Confinement;

/// A whole environment. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment(pub Vec<(OsString, OsString)>);

#[derive(Serialize, Deserialize)]
pub enum Orders {
    /// A child host. It comes with one descriptor: the link.
    Run(Box<RunOrders>),
    /// An unconfined program. It comes with three descriptors: stdin, stdout and stderr.
    Command(CommandOrders),
}

#[derive(Serialize, Deserialize)]
pub struct RunOrders {
    pub confinement: Confinement,
    /// For the run's shell. The child host has none.
    pub environment: Environment,
    /// By default, half the machine's.
    pub max_memory: Option<u64>,
    pub max_processes: u32,
}

#[derive(Serialize, Deserialize)]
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
    /// The payload exists.
    Started { pid: u32 },
    /// The payload could not be started, for this reason.
    Failed(String),
    /// The payload ended by itself.
    Exited(Exit),
    /// Nothing is left below the keeper. If this never comes, the keeper was killed.
    Clean,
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
