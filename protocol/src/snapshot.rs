//! The frozen resources of one run.
//!
//! A snapshot is stored with its run and is the link's first frame. It holds no config bytes,
//! credentials, remote tool lists or model.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hosts::HostPattern;

/// The version that brood writes.
pub const VERSION: u8 = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub version: u8,
    pub system_prompt: String,
    /// Nothing may be added to the prompt, not even a skill that an extension finds.
    pub is_prompt_exact: bool,
    pub skills: Vec<Skill>,
    pub extensions: Vec<Extension>,
    pub builtin_tools: Vec<String>,
    /// Which tools of extensions may be used.
    pub tool_policy: ToolPolicy,
    /// Patterns of tool names that this run and all its descendants are refused.
    pub disallowed_tools: Vec<String>,
    pub code_mode: bool,
    pub load_mcp: bool,
    pub mcp_servers: Vec<McpSelection>,
    pub confinement: Confinement,
}

impl Snapshot {
    /// Its confinement, with leave to read its skills and what it borrows.
    pub fn full_confinement(&self) -> Confinement {
        let mut confinement = self.confinement.clone();
        let directories = self.skills.iter().filter_map(|skill| skill.path.parent());
        confinement.read.extend(directories.map(PathBuf::from));
        confinement.read.extend(self.confinement.borrowed.iter().map(|it| it.source.clone()));
        confinement
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Its `SKILL.md`. The run may read the directory that holds it.
    pub path: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Extension {
    pub name: String,
    pub path: PathBuf,
    /// The module as it was when it was selected.
    pub source: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolPolicy {
    pub mode: ToolPolicyMode,
    pub selectors: Vec<String>,
    /// Wins over `mode` and `selectors`.
    pub deny: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ToolPolicyMode {
    ImplicitAll,
    Selectors,
    #[default]
    None,
}

/// Where a definition comes from.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    Global,
    Project,
    /// A host's `settings`.
    Session,
}

/// An MCP server that a run may use, by its exact identity.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpSelection {
    pub scope: Scope,
    pub name: String,
    /// Only these of its tools, by the server's own names. Null means all.
    #[serde(default)]
    pub tools: Option<Vec<String>>,
}

/// What a run may touch. Every path is absolute and has its symlinks resolved.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Confinement {
    /// The user turned the kernel's enforcement off. File tools still check their paths.
    pub unsandboxed: bool,
    pub read_only: bool,
    /// Though the run is read-only, its commands can write the workspace, and their writes vanish.
    #[serde(default)]
    pub discards_writes: bool,
    pub network: Network,
    #[serde(default)]
    pub hosts: Hosts,
    /// Where relative paths and commands start.
    pub cwd: PathBuf,
    pub workspace: PathBuf,
    /// Set where `.git` is a file, as in a linked worktree or a submodule.
    pub git: Option<GitDirectories>,
    /// Private to the run, always writable, and removed when the run's processes are gone.
    pub scratch: PathBuf,
    /// A runner's private home, which is always writable and lasts through resumes.
    #[serde(default)]
    #[schemars(skip)]
    pub home: Option<PathBuf>,
    /// Package downloads, shared by the runs of one project.
    pub cache: PathBuf,
    /// Single files that a person or host gave this run or an ancestor to read.
    pub attachments: Vec<PathBuf>,
    /// More paths that the user allows.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Out of reach even when inside a path above: brood's own files and credential stores.
    pub hidden: Vec<PathBuf>,
    /// Patterns of files that its role may not read freely, which `grep` passes over.
    pub unsearched: Vec<String>,
    /// Patterns of paths that the user's deny rules close to its shell, where it has namespaces.
    #[serde(default)]
    pub unreadable: Vec<String>,
    #[serde(default)]
    pub unwritable: Vec<String>,
    /// The user's own roles, skills and git config, where they lie in a place that it can write.
    pub protected: Vec<PathBuf>,
    /// The machine's Unix sockets that the user lets the shell connect to.
    pub sockets: Vec<PathBuf>,
    /// Another checkout's dependencies, which the run can use and cannot change for their owner.
    #[serde(default)]
    pub borrowed: Vec<Borrowed>,
}

impl Confinement {
    /// Whether it has the network or a listed host.
    pub fn is_online(&self) -> bool {
        self.network == Network::On || !self.hosts.is_empty()
    }

    /// The same, or it may be given a host as it works.
    pub fn may_be_online(&self) -> bool {
        self.is_online() || self.hosts.may_grow
    }

    /// Whether commands see the workspace under an overlay, or a copy of it.
    pub fn builds_in_place(&self) -> bool {
        self.read_only && self.discards_writes && !self.unsandboxed
    }
}

/// A directory that a run uses in place of one of its own, such as its parent's `node_modules`.
///
/// The run can always read `source`. With namespaces, its shell also sees `source` at `target`, under
/// an overlay. Outside the shell, `target` holds only [`Borrowed::LAYERS`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Borrowed {
    pub source: PathBuf,
    /// Inside the workspace.
    pub target: PathBuf,
}

impl Borrowed {
    /// The directory in `target` that holds the overlay's own files.
    pub const LAYERS: &str = ".brood";

    /// The directory in [`Self::LAYERS`] that has what writers have added, changed and removed.
    pub const CHANGES: &str = "changes";

    pub fn changes(&self) -> PathBuf {
        self.target.join(Self::LAYERS).join(Self::CHANGES)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitDirectories {
    /// Holds this checkout's `HEAD` and index.
    pub own: PathBuf,
    /// Holds the objects, refs and config. Only in a linked worktree is it not `own`.
    pub common: PathBuf,
}

/// IP access for a run's shell, from least to most.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Network {
    /// None for this run or any descendant.
    Forbidden,
    /// None but its hosts; a descendant's role may allow more.
    #[default]
    Off,
    On,
}

/// The hosts that a run reaches through brood's proxy, or with `web_fetch`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hosts {
    /// Its role's list, or else that of `[sandbox]`.
    pub own: Vec<HostPattern>,
    /// The list of each role from the top of its tree down. A host of its own must be in them all.
    pub limits: Vec<Vec<HostPattern>>,
    /// From `--allow-host`. No list limits these.
    pub added: Vec<HostPattern>,
    /// When it started, a person could be asked for more, or had approved some.
    pub may_grow: bool,
}

impl Hosts {
    pub fn listed(&self) -> impl Iterator<Item = &HostPattern> {
        self.own.iter().chain(&self.added)
    }

    /// Whether none is listed.
    pub fn is_empty(&self) -> bool {
        self.listed().next().is_none()
    }
}
