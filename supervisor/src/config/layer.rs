//! One source of config, and the sum of several.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, ErrorCode};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Limits, LimitsLayer, ModelFacts, ProviderConfig};

/// What one `config.toml` or one session's `settings` says.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub model: Option<String>,
    #[serde(alias = "subagentModel")]
    pub subagent_model: Option<String>,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelFacts>,
    pub aliases: BTreeMap<String, String>,
    pub limits: LimitsLayer,
    pub sandbox: Option<Sandbox>,
    /// False ignores the user's files. Only a session may say so.
    pub discover: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub enabled: bool,
    /// For roles that can write and do not say.
    pub network: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// More variables to pass on.
    pub env: Vec<String>,
    /// The machine's Unix sockets that a shell may connect to.
    pub sockets: Vec<PathBuf>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            enabled: true,
            network: false,
            read: vec![],
            write: vec![],
            env: vec![],
            sockets: vec![],
        }
    }
}

impl Settings {
    pub fn from_toml(text: &str, file: &Path) -> Result<Self, Error> {
        let invalid = |error: &toml::de::Error, key: String| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            // Not the error's own display, which quotes the line, and so perhaps a key.
            let message = format!("{}:{line}: {key}{}", file.display(), error.message());
            ErrorCode::InvalidConfig.with(message)
        };
        let document = toml::Deserializer::parse(text).map_err(|e| invalid(&e, String::new()))?;
        let settings: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| invalid(error.inner(), format!("`{}`: ", error.path())))?;
        if settings.discover.is_some() {
            let message = "`discover` belongs in a session's settings; remove it";
            return Err(ErrorCode::InvalidConfig.with(format!("{}: {message}", file.display())));
        }
        Ok(settings.anchored(file.parent().unwrap_or(file)))
    }

    /// A session's `settings`, whose relative paths start at `cwd`.
    pub fn from_json(settings: Map<String, Value>, cwd: &Path) -> Result<Self, Error> {
        let invalid = |problem| ErrorCode::InvalidConfig.with(format!("settings.{problem}"));
        let settings: Self = serde_path_to_error::deserialize(Value::Object(settings))
            .map_err(|error| invalid(error.to_string()))?;
        if settings.sandbox.is_some() {
            let fix = "set it in the global config, or start brood with --network or --no-sandbox";
            return Err(invalid(format!("sandbox: a session cannot set this; {fix}")));
        }
        Ok(settings.anchored(cwd))
    }

    fn anchored(mut self, directory: &Path) -> Self {
        for script in self.providers.values_mut().filter_map(|it| it.script.as_mut()) {
            *script = directory.join(&*script);
        }
        self
    }
}

/// The config in force for one new run.
#[derive(Clone, Default)]
pub struct Config {
    pub model: Option<String>,
    pub subagent_model: Option<String>,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelFacts>,
    pub aliases: BTreeMap<String, String>,
    pub limits: Limits,
    pub sandbox: Sandbox,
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
        self.limits = self.limits.with(&settings.limits);
        self.sandbox = settings.sandbox.unwrap_or(self.sandbox);
        self
    }
}
