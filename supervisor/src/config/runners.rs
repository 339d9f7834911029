//! `[runners.NAME]`: another vendor's agent that speaks ACP.

use std::collections::BTreeMap;
use std::path::PathBuf;

use brood_protocol::hosts::HostPattern;
use serde::Deserialize;

/// For a built-in runner, `command` replaces its own and the rest adds to it. It has no `Debug`,
/// since `env` may hold a key.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunnerConfig {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Where it is installed, if not beside its command.
    pub read: Vec<PathBuf>,
    /// brood's names for the tools that it never uses without asking.
    pub asks: Vec<String>,
    /// The session mode in which it asks.
    pub mode: Option<String>,
    /// It signs in as the user does, and not through brood's gateway.
    pub login: bool,
    /// With `login`: the files that hold it, as paths from the home directory.
    pub login_files: Vec<String>,
    /// With `login`: its vendor's hosts.
    pub network: Vec<HostPattern>,
}
