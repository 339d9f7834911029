//! One source of config, and the sum of several.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::hosts::{HostPattern, NetworkSetting};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    Approvals, ClusterConfig, Limits, LimitsLayer, ModelFacts, ProviderConfig, RunnerConfig,
};
use crate::base::files::Fault;
use crate::roles::{Fields, parse};

/// What one `config.toml` or one session's `settings` says.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub model: Option<String>,
    #[serde(alias = "subagentModel")]
    pub subagent_model: Option<String>,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelFacts>,
    pub aliases: BTreeMap<String, String>,
    #[serde(deserialize_with = "roles")]
    pub roles: BTreeMap<String, Fields>,
    /// Only a session may give these. Files give them in `mcp.json`.
    #[serde(alias = "mcpServers")]
    pub mcp_servers: Map<String, Value>,
    pub approvals: Approvals,
    pub limits: LimitsLayer,
    pub sandbox: Option<Sandbox>,
    /// Only the global config may give these.
    pub runners: BTreeMap<String, RunnerConfig>,
    /// The same.
    pub clusters: BTreeMap<String, ClusterConfig>,
    /// False frees runs from other tools' deny rules. Only the global config may say so.
    pub obey_deny_rules: Option<bool>,
    /// False ignores the user's files. Only a session may say so.
    pub discover: Option<bool>,
}

/// The parts of a project's `config.toml` that can only take away, and so need no trust.
#[derive(Clone, Default)]
pub struct Restrictions {
    pub limits: LimitsLayer,
    pub approvals: Approvals,
    /// Only the keys that restrict a role apply.
    pub roles: BTreeMap<String, Fields>,
}

impl Restrictions {
    /// A fault in one table leaves the others in force.
    pub fn from_toml(text: &str) -> Self {
        fn table<T: DeserializeOwned + Default>(document: &toml::Table, name: &str) -> T {
            document.get(name).and_then(|it| it.clone().try_into().ok()).unwrap_or_default()
        }
        let document = toml::from_str(text).unwrap_or_default();
        Self {
            limits: table(&document, "limits"),
            approvals: table(&document, "approvals"),
            roles: table(&document, "roles"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub enabled: bool,
    /// For roles that can write and do not say.
    pub network: NetworkSetting,
    /// From `--allow-host`.
    #[serde(skip)]
    pub added_hosts: Vec<HostPattern>,
    /// A person has resumed a run with `--network`.
    #[serde(skip)]
    pub widens_resumed: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// More variables to pass on.
    pub env: Vec<String>,
    /// The machine's Unix sockets that a shell may connect to.
    pub sockets: Vec<PathBuf>,
    /// By the server's name.
    pub mcp: BTreeMap<String, ServerSandbox>,
}

/// One MCP server's sandbox. A server that has such a table is confined unless that says otherwise.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSandbox {
    pub enabled: bool,
    pub network: NetworkSetting,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
}

impl Default for ServerSandbox {
    fn default() -> Self {
        Self {
            enabled: true,
            network: NetworkSetting::ON,
            read: vec![],
            write: vec![],
            sockets: vec![],
        }
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            enabled: true,
            network: NetworkSetting::OFF,
            added_hosts: vec![],
            widens_resumed: false,
            read: vec![],
            write: vec![],
            env: vec![],
            sockets: vec![],
            mcp: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub fn from_toml(text: &str, file: &Path) -> Result<Self, Error> {
        let invalid = |error: &toml::de::Error, key: String| {
            // Not the error's own display, which quotes the line, and so perhaps a key.
            let reason = key + &without_value(error.message());
            let Fault { line, reason } =
                Fault::at(text, error.span().unwrap_or_default().start, reason);
            ErrorCode::InvalidConfig.with(format!("{}:{line}: {reason}", file.display()))
        };
        let document = toml::Deserializer::parse(text).map_err(|e| invalid(&e, String::new()))?;
        let settings: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| invalid(error.inner(), format!("`{}`: ", error.path())))?;
        refuse(
            file,
            [
                (
                    settings.discover.is_some(),
                    "`discover` belongs in a session's settings; remove it",
                ),
                (
                    !settings.mcp_servers.is_empty(),
                    "MCP servers belong in mcp.json; move them there",
                ),
            ],
        )?;
        Ok(settings.anchored(file.parent().unwrap_or(file)))
    }

    /// A project's `config.toml`, which must not decide where keys and code are sent.
    pub fn from_project_toml(text: &str, file: &Path) -> Result<Self, Error> {
        let settings = Self::from_toml(text, file)?;
        refuse(
            file,
            [
                (
                    !settings.providers.is_empty(),
                    "a project cannot define `providers`; move them to the global config",
                ),
                (
                    !settings.runners.is_empty(),
                    "a project cannot define `runners`; move them to the global config",
                ),
                (
                    !settings.clusters.is_empty(),
                    "a project cannot define `clusters`; move them to the global config",
                ),
                (
                    settings.obey_deny_rules.is_some(),
                    "a project cannot set `obey_deny_rules`; move it to the global config",
                ),
                (
                    settings.sandbox.is_some(),
                    "a project cannot set `sandbox`; move it to the global config",
                ),
            ],
        )?;
        Ok(settings)
    }

    /// A session's `settings`, whose relative paths start at `cwd`.
    pub fn from_json(settings: Map<String, Value>, cwd: &Path) -> Result<Self, Error> {
        let invalid = |problem| ErrorCode::InvalidConfig.with(format!("settings.{problem}"));
        let settings: Self = serde_path_to_error::deserialize(Value::Object(settings))
            .map_err(|error| invalid(error.to_string()))?;
        if settings.sandbox.is_some() {
            let fix = "set it in the global config, or start brood with --allow-host, --network or --no-sandbox";
            return Err(invalid(format!("sandbox: a session cannot set this; {fix}")));
        }
        if settings.obey_deny_rules.is_some() {
            return Err(invalid("obey_deny_rules: only the global config can set this".into()));
        }
        if !settings.runners.is_empty() {
            return Err(invalid("runners: only the global config can set this".into()));
        }
        if !settings.clusters.is_empty() {
            return Err(invalid("clusters: only the global config can set this".into()));
        }
        Ok(settings.anchored(cwd))
    }

    fn anchored(mut self, directory: &Path) -> Self {
        let files = self.providers.values_mut().flat_map(|it| [&mut it.script, &mut it.ca_file]);
        for file in files.flatten() {
            *file = match (file.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => directory.join(&*file),
            };
        }
        self
    }
}

fn refuse<const N: usize>(file: &Path, checks: [(bool, &str); N]) -> Result<(), Error> {
    match checks.into_iter().find(|&(is_wrong, _)| is_wrong) {
        Some((_, why)) => Err(ErrorCode::InvalidConfig.with(format!("{}: {why}", file.display()))),
        None => Ok(()),
    }
}

/// serde quotes text that is in the wrong place, and it may be a key.
fn without_value(message: &str) -> String {
    match message.split_once("string \"").zip(message.rsplit_once(", expected")) {
        Some(((before, _), (_, after))) => format!("{before}text, expected{after}"),
        None => message.into(),
    }
}

fn roles<'de, D: serde::Deserializer<'de>>(table: D) -> Result<BTreeMap<String, Fields>, D::Error> {
    let mut roles = BTreeMap::<String, Fields>::deserialize(table)?;
    for (name, fields) in &mut roles {
        fields.retain(|_, value| !value.is_null());
        parse::check(fields)
            .map_err(|bad| serde::de::Error::custom(format!("role `{name}`: {bad}")))?;
    }
    Ok(roles)
}

/// The config in force for one new run.
#[derive(Clone, Default)]
pub struct Config {
    pub model: Option<String>,
    pub subagent_model: Option<String>,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelFacts>,
    pub aliases: BTreeMap<String, String>,
    pub approvals: Approvals,
    pub limits: Limits,
    pub sandbox: Sandbox,
    pub clusters: BTreeMap<String, ClusterConfig>,
    pub runners: BTreeMap<String, RunnerConfig>,
}

impl Config {
    /// Lays `settings` over this config. An entry of a table replaces the whole entry of that name.
    pub fn with(mut self, settings: &Settings) -> Self {
        let settings = settings.clone();
        self.model = settings.model.or(self.model);
        self.subagent_model = settings.subagent_model.or(self.subagent_model);
        self.providers.extend(settings.providers);
        self.models.extend(settings.models);
        self.aliases.extend(settings.aliases);
        self.clusters.extend(settings.clusters);
        self.runners.extend(settings.runners);
        self.approvals = self.approvals.with(settings.approvals);
        self.limits = self.limits.with(&settings.limits);
        self.sandbox = settings.sandbox.unwrap_or(self.sandbox);
        self
    }

    /// Lays a trusted project's config between this one and a session's. Its limits and approvals
    /// only tighten, and they bind the session too.
    pub fn with_project(self, project: &Settings, session: &Settings) -> Self {
        let (limits, approvals) = Default::default();
        self.with(&Settings { limits, approvals, ..project.clone() })
            .with(session)
            .tightened(&project.limits, &project.approvals)
    }

    pub fn tightened(mut self, limits: &LimitsLayer, approvals: &Approvals) -> Self {
        self.limits = self.limits.tightened(limits);
        self.approvals = self.approvals.tightened(approvals);
        self
    }
}
