//! Everything in one scope's files, as of one moment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::{Availability, Error, ErrorCode, Skipped};
use brood_protocol::snapshot::Extension;

use crate::base::files::Scan;
use crate::config::{Restrictions, Settings};
use crate::resources::instruction_settings::InstructionSettings;
use crate::resources::server_overrides::ServerOverride;
use crate::resources::{
    Folders, Found, Server, Skill, Workflow, extensions, plugins, servers, skills, workflows,
};
use crate::roles::{self, Denials, Role, RoleOverride};

#[derive(Clone, Default)]
pub struct Definitions {
    pub roles: Vec<Found<Role>>,
    pub skills: Vec<Found<Skill>>,
    pub extensions: Vec<Found<Extension>>,
    pub servers: Vec<Found<Server>>,
    pub workflows: Vec<Found<Workflow>>,
    pub denials: Denials,
    pub server_overrides: Vec<ServerOverride>,
    pub role_overrides: Vec<RoleOverride>,
    pub instructions: InstructionSettings,
    pub skipped: Vec<Skipped>,
    /// Those of `skipped` that are settings files, and not roles in one.
    pub unread_settings: Vec<Skipped>,
    pub disabled_plugins: Vec<String>,
}

impl Definitions {
    /// `nested` are folders of workflows below a project's root.
    pub fn read(scan: &mut Scan, folders: &Folders, nested: &[PathBuf]) -> Self {
        let denials = Denials::discover(scan, folders);
        let plugins = plugins::discover(scan, folders);
        let (servers, server_overrides) = servers::discover(scan, folders, &plugins.enabled);
        Self {
            denials,
            servers,
            server_overrides,
            unread_settings: scan.skipped.clone(),
            role_overrides: roles::overrides(scan, folders),
            instructions: InstructionSettings::discover(scan, folders),
            roles: roles::discover(scan, folders, &plugins.enabled),
            skills: skills::discover(scan, folders, &plugins.enabled),
            extensions: extensions::discover(scan, folders),
            workflows: workflows::discover(scan, folders, &plugins.enabled, nested),
            disabled_plugins: plugins.disabled,
            skipped: std::mem::take(&mut scan.skipped),
        }
    }

    /// What counts in a folder below a project's root: only that which needs no trust.
    pub fn read_below(scan: &mut Scan, folders: &Folders) -> Self {
        Self {
            denials: Denials::discover(scan, folders),
            server_overrides: servers::discover(scan, folders, &[]).1,
            role_overrides: roles::overrides(scan, folders),
            instructions: InstructionSettings::discover(scan, folders),
            skipped: std::mem::take(&mut scan.skipped),
            ..Self::default()
        }
    }

    pub fn extend(&mut self, stronger: &Self) {
        for plugin in &stronger.disabled_plugins {
            disable(&mut self.roles, &format!("{plugin}:"));
            disable(&mut self.skills, &format!("{plugin}:"));
            disable(&mut self.workflows, &format!("{plugin}:"));
            disable(&mut self.servers, &plugins::server_prefix(plugin));
        }
        self.roles.extend_from_slice(&stronger.roles);
        self.skills.extend_from_slice(&stronger.skills);
        self.extensions.extend_from_slice(&stronger.extensions);
        self.servers.extend_from_slice(&stronger.servers);
        self.workflows.extend_from_slice(&stronger.workflows);
        self.denials.extend(&stronger.denials);
        self.server_overrides.extend_from_slice(&stronger.server_overrides);
        self.role_overrides.extend_from_slice(&stronger.role_overrides);
        self.instructions.extend(&stronger.instructions);
        self.unread_settings.extend_from_slice(&stronger.unread_settings);
        self.skipped.extend_from_slice(&stronger.skipped);
    }
}

fn disable<T>(entries: &mut [Found<T>], prefix: &str) {
    for entry in entries.iter_mut().filter(|it| it.listing.name.starts_with(prefix)) {
        entry.refuse(Availability::Disabled, "this project's settings disable its plugin".into());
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
    /// For a project: whether its path is trusted.
    pub is_trusted: bool,
}
