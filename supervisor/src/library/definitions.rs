//! Everything in one scope's files, as of one moment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, Skipped};
use brood_protocol::snapshot::Extension;

use crate::base::files::Scan;
use crate::config::{Restrictions, Settings};
use crate::resources::{Folders, Found, Server, Skill, extensions, servers, skills};
use crate::roles::{self, Role};

#[derive(Clone, Default)]
pub struct Definitions {
    pub roles: Vec<Found<Role>>,
    pub skills: Vec<Found<Skill>>,
    pub extensions: Vec<Found<Extension>>,
    pub servers: Vec<Found<Server>>,
    pub skipped: Vec<Skipped>,
}

impl Definitions {
    pub fn read(scan: &mut Scan, folders: &Folders) -> Self {
        Self {
            roles: roles::discover(scan, folders),
            skills: skills::discover(scan, folders),
            extensions: extensions::discover(scan, folders),
            servers: servers::discover(scan, folders),
            skipped: std::mem::take(&mut scan.skipped),
        }
    }

    pub fn extend(&mut self, stronger: &Self) {
        self.roles.extend_from_slice(&stronger.roles);
        self.skills.extend_from_slice(&stronger.skills);
        self.extensions.extend_from_slice(&stronger.extensions);
        self.servers.extend_from_slice(&stronger.servers);
        self.skipped.extend_from_slice(&stronger.skipped);
    }
}

/// A scope's `config.toml` and its text, if it has one.
pub fn read_config(scan: &mut Scan, folders: &Folders) -> Option<(PathBuf, Result<String, Error>)> {
    let path = folders.own("config.toml")?;
    let text = scan.read(&path)?.map_err(|error| invalid(&path, error));
    Some((path, text))
}

fn invalid(path: &Path, error: std::io::Error) -> Error {
    ErrorCode::InvalidConfig.with(format!("{}: {error}", path.display()))
}

/// One scope, as it takes effect.
#[derive(Default)]
pub struct Layer {
    pub definitions: Definitions,
    pub settings: Arc<Settings>,
    /// What a config file that is not in force restricts all the same.
    pub restrictions: Restrictions,
    /// Why its config file is not in force. `settings` are then the last that were.
    pub config_problem: Option<Error>,
}
