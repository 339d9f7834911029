//! What brood found in the user's files.

use std::fmt;
use std::path::PathBuf;

use super::methods::params;
use super::{FileScope, SessionId, wire};
use crate::snapshot::Scope;

params! {
    pub struct SkillList {
        /// See what this session sees.
        pub session_id: Option<SessionId>,
        /// Without a session: see the project around this directory.
        pub cwd: Option<PathBuf>,
    }

    /// Answers once the config, roles, resources or trust differ from `revision`. With no `revision`
    /// it answers at once.
    pub struct LibraryWait {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        /// From the last answer.
        pub revision: Option<String>,
    }

    pub struct ExtensionList {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
    }
}

wire! {
    /// Where a definition comes from, weakest first.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    pub enum Source {
        Builtin,
        Global,
        Project,
        Session,
    }

    #[derive(Copy, Eq)]
    pub enum Availability {
        Usable,
        Disabled,
        /// Another definition has its name.
        Shadowed,
        /// It waits for the user's trust.
        Blocked,
        Invalid,
    }

    /// One role, skill, extension or MCP server.
    pub struct Listing {
        pub name: String,
        pub source: Source,
        pub path: Option<PathBuf>,
        pub status: Availability,
        /// Why it is not usable, and the remedy.
        pub reason: Option<String>,
    }

    /// A file or folder that gave nothing.
    pub struct Skipped {
        pub path: PathBuf,
        pub reason: String,
    }

    pub struct LibraryRevision {
        pub revision: String,
    }

    pub struct Skills {
        pub skills: Vec<ListedSkill>,
    }

    pub struct ListedSkill {
        #[serde(flatten)]
        pub listing: Listing,
        pub description: String,
    }

    pub struct Extensions {
        pub extensions: Vec<Listing>,
    }
}

impl From<Scope> for Source {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Global => Self::Global,
            Scope::Project => Self::Project,
            Scope::Session => Self::Session,
        }
    }
}

impl From<FileScope> for Source {
    fn from(scope: FileScope) -> Self {
        match scope {
            FileScope::Global => Self::Global,
            FileScope::Project => Self::Project,
        }
    }
}

impl Source {
    pub fn scope(self) -> Option<Scope> {
        match self {
            Self::Builtin => None,
            Self::Global => Some(Scope::Global),
            Self::Project => Some(Scope::Project),
            Self::Session => Some(Scope::Session),
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "skipped {}: {}", self.path.display(), self.reason)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, out)
    }
}

impl fmt::Display for Availability {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, out)
    }
}
