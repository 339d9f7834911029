//! Reading and changing `config.toml`, and the models that it gives.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::methods::params;
use super::{SessionId, wire};

params! {
    pub struct ConfigGet {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        #[serde(default)]
        pub scope: FileScope,
    }

    pub struct ConfigUpdate {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        #[serde(default)]
        pub scope: FileScope,
        /// Merged into the file. Null removes a key, and a masked value stays as it is.
        pub settings: Map<String, Value>,
        /// From `config/get`. The edit is refused if the file has changed since.
        pub revision: Option<String>,
    }

    pub struct ModelList {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        /// Only these. The default is each provider that the config names.
        #[serde(default)]
        pub providers: Vec<String>,
        /// Fetches catalogs again.
        #[serde(default)]
        pub refresh: bool,
    }

    /// Renames a provider, or a model given as `provider/id`, wherever brood's own files name it.
    pub struct ModelRename {
        pub session_id: Option<SessionId>,
        pub cwd: Option<PathBuf>,
        pub from: String,
        pub to: String,
    }
}

wire! {
    /// Whose files an edit goes to.
    #[derive(Copy, Eq, Default)]
    pub enum FileScope {
        #[default]
        Global,
        Project,
    }

    pub struct ConfigFile {
        pub path: PathBuf,
        pub revision: String,
        /// What the file says, with each value that may be secret masked.
        pub settings: Map<String, Value>,
        /// The limits that a new run gets, from every source.
        pub limits: Map<String, Value>,
        /// Why the file, or part of it, is not in force.
        pub problems: Vec<String>,
    }

    pub struct Renamed {
        pub changed: Vec<PathBuf>,
        /// Other tools' role files, which still give the old name.
        pub left: Vec<PathBuf>,
    }
}
