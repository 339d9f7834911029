//! Trusting a project.

use std::path::PathBuf;

use super::methods::params;
use super::{SessionId, Skipped, wire};

params! {
    pub struct TrustGet {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
    }

    /// Trusts a project with all that it holds now.
    pub struct TrustGrant {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        /// From `trust/get`. Nothing is trusted if the project has changed since.
        pub digest: Option<String>,
    }

    pub struct TrustRevoke {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
    }
}

wire! {
    pub struct ProjectTrust {
        pub root: PathBuf,
        /// The user has trusted this path, though an entry may have changed since.
        pub trusted: bool,
        pub digest: String,
        pub entries: Vec<TrustEntry>,
        /// What could not be read, and so gets no trust.
        pub skipped: Vec<Skipped>,
    }

    /// One thing in a project that takes effect only with trust.
    pub struct TrustEntry {
        pub kind: TrustKind,
        pub name: String,
        pub path: PathBuf,
        /// What trusting it allows. Null for an invalid config, which no trust puts in force.
        pub summary: Option<String>,
        /// Why it is blocked, if it is.
        pub blocked: Option<String>,
    }

    #[derive(Copy, Eq)]
    pub enum TrustKind {
        Config,
        Role,
        Skill,
        Extension,
        Server,
        Workflow,
    }
}
