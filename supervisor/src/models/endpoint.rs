//! Where a provider is and how to sign in: its config, completed from the built-in providers.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use brood_protocol::api::{Error, ErrorCode};
use reqwest::Url;

use super::dialects::extend_path;
use crate::base::secrets::{self, Unresolved, Variables};
use crate::config::{Api, Config, ProviderConfig};

struct BuiltIn {
    name: &'static str,
    api: Api,
    base_url: &'static str,
    /// The first of these that is set holds its key.
    key_variables: &'static [&'static str],
    /// The vendor's own tools go here instead if it is set, and the key may be meant for there.
    url_variable: Option<&'static str>,
}

const fn chat(
    name: &'static str,
    base_url: &'static str,
    key_variables: &'static [&'static str],
) -> BuiltIn {
    BuiltIn { name, api: Api::OpenaiChat, base_url, key_variables, url_variable: None }
}

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        api: Api::Anthropic,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        ..chat("anthropic", "https://api.anthropic.com/v1", &["ANTHROPIC_API_KEY"])
    },
    chat("cerebras", "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"]),
    chat("deepseek", "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
    BuiltIn {
        api: Api::Gemini,
        url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        ..chat(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        )
    },
    chat("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
    chat("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"]),
    BuiltIn {
        url_variable: Some("OLLAMA_HOST"),
        ..chat("ollama", "http://127.0.0.1:11434/v1", &[])
    },
    BuiltIn {
        api: Api::OpenaiResponses,
        url_variable: Some("OPENAI_BASE_URL"),
        ..chat("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
    },
    chat("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    chat("xai", "https://api.x.ai/v1", &["XAI_API_KEY"]),
];

fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|provider| provider.name == name)
}

/// It has no `Debug`, since it may hold a key.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub name: String,
    pub api: Api,
    /// Only a scripted provider has none.
    pub base_url: Option<Url>,
    pub config: ProviderConfig,
}

/// Each run looks its provider up, so this leaves out scripts, which may be long.
impl Hash for Endpoint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let ProviderConfig { api_key, headers, script, .. } = &self.config;
        (&self.name, &self.base_url, api_key, headers, script).hash(state);
    }
}

impl Endpoint {
    /// The provider `name`, if it could be used. This runs and contacts nothing.
    pub fn of(name: &str, config: &Config, variables: Variables) -> Result<Self, Error> {
        let built_in = built_in(name);
        let mut config = match config.providers.get(name) {
            Some(own) => own.clone(),
            None if built_in.is_some() => ProviderConfig::default(),
            None => return Err(unknown(name, config)),
        };
        let invalid = |key, problem: &str| {
            ErrorCode::InvalidConfig.with(format!("`providers.{name}.{key}` {problem}"))
        };
        let api = config.api.or(built_in.map(|it| it.api)).ok_or_else(|| {
            let apis = "openai-chat, openai-responses, anthropic, gemini or scripted";
            invalid("api", &format!("is missing; set it to {apis}"))
        })?;
        if api == Api::Scripted {
            return Ok(Self { name: name.to_owned(), api, base_url: None, config });
        }
        let address = match (&config.base_url, built_in) {
            // The vendor's key goes to another address only if `api_key` says so.
            (Some(address), _) if built_in.is_none_or(|it| !it.is_at(address)) => {
                secrets::expand(address, variables)
                    .map_err(|it| invalid("base_url", &format!(": {it}")))?
            }
            (address, Some(built_in)) => {
                config.api_key = config.api_key.or_else(|| built_in.key(variables));
                address.clone().unwrap_or_else(|| built_in.address(variables))
            }
            (_, None) => return Err(invalid("base_url", "is missing; set it to the server's URL")),
        };
        let base_url = base_url(&address, api).ok_or_else(|| {
            invalid("base_url", "is not an HTTP URL; write it like \"http://127.0.0.1:8080/v1\"")
        })?;
        let endpoint = Self { name: name.to_owned(), api, base_url: Some(base_url), config };
        for value in endpoint.credentials() {
            secrets::check(value, variables).map_err(|why| endpoint.unauthenticated(&why))?;
        }
        Ok(endpoint)
    }

    /// Its key and headers, as the config gives them.
    pub fn credentials(&self) -> impl Iterator<Item = &String> {
        self.config.api_key.iter().chain(self.config.headers.values())
    }

    pub fn unauthenticated(&self, why: &Unresolved) -> Error {
        let name = &self.name;
        let message =
            format!("provider `{name}` has no key: {why}, or change `[providers.{name}]`");
        ErrorCode::Unauthenticated.with(message)
    }
}

impl BuiltIn {
    fn is_at(&self, address: &str) -> bool {
        base_url(address, self.api)
            .is_some_and(|url| url.as_str().trim_end_matches('/') == self.base_url)
    }

    fn key(&self, variables: Variables) -> Option<String> {
        let set = self.key_variables.iter().find(|name| variables(name).is_some());
        set.or(self.key_variables.first()).map(|name| format!("${name}"))
    }

    fn address(&self, variables: Variables) -> String {
        match self.url_variable.and_then(variables) {
            None => self.base_url.to_owned(),
            Some(host) if self.name == "ollama" => {
                let host = host.trim().trim_end_matches('/').trim_end_matches("/v1");
                match (host.contains("://"), host.contains(':')) {
                    (true, _) => format!("{host}/v1"),
                    (false, true) => format!("http://{host}/v1"),
                    (false, false) => format!("http://{host}:11434/v1"),
                }
            }
            Some(address) => address,
        }
    }
}

/// Anthropic's and Google's own SDKs take a base URL without the version, so people write both.
fn base_url(address: &str, api: Api) -> Option<Url> {
    let mut url =
        Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    match api {
        Api::Anthropic if !url.path().trim_end_matches('/').ends_with("/v1") => {
            extend_path(&mut url, ["v1"]);
        }
        Api::Gemini if url.path() == "/" => extend_path(&mut url, ["v1beta"]),
        _ => {}
    }
    Some(url)
}

fn unknown(name: &str, config: &Config) -> Error {
    let own = config.providers.keys().map(String::as_str);
    let known: BTreeSet<_> = own.chain(BUILT_IN.iter().map(|it| it.name)).collect();
    let known = Vec::from_iter(known).join(", ");
    ErrorCode::UnknownModel.with(format!(
        "there is no provider {name:?}; use one of {known}, or add it under `[providers]` in config.toml"
    ))
}

/// The providers that the config or one of `models` names. No other may be contacted.
pub fn named<'a>(
    config: &'a Config,
    models: impl IntoIterator<Item = &'a str>,
) -> BTreeSet<&'a str> {
    let mentioned = mentioned(config).chain(models).filter_map(|model| model.split_once('/'));
    let built_in = mentioned.map(|(provider, _)| provider).filter(|it| built_in(it).is_some());
    config.providers.keys().map(String::as_str).chain(built_in).collect()
}

/// Every model name in the config, but for those in a provider's own list.
pub fn mentioned(config: &Config) -> impl Iterator<Item = &str> {
    let defaults = config.model.iter().chain(&config.subagent_model);
    defaults.chain(config.aliases.values()).chain(config.models.keys()).map(String::as_str)
}

/// The built-in providers whose key is set.
pub fn with_keys(variables: Variables) -> impl Iterator<Item = &'static str> {
    let has_key =
        move |it: &&BuiltIn| it.key_variables.iter().any(|name| variables(name).is_some());
    BUILT_IN.iter().filter(has_key).map(|provider| provider.name)
}

/// Whether a provider's key, or one of its headers, comes from this variable.
pub fn holds_key(variable: &str, config: &Config) -> bool {
    let values =
        config.providers.values().flat_map(|it| it.api_key.iter().chain(it.headers.values()));
    let mut words =
        values.flat_map(|it| it.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    BUILT_IN.iter().any(|it| it.key_variables.contains(&variable)) || words.any(|it| it == variable)
}

/// Has every key that is known without running a command masked, whether or not it is ever used.
pub fn mask_keys(config: &Config) {
    let configured = config
        .providers
        .values()
        .filter_map(|it| it.api_key.as_deref())
        .filter(|key| secrets::command(key).is_none());
    let configured = configured.filter_map(|key| secrets::expand(key, secrets::variable).ok());
    let built_in =
        BUILT_IN.iter().flat_map(|it| it.key_variables).filter_map(|name| secrets::variable(name));
    configured.chain(built_in).for_each(|key| secrets::remember(key.trim()));
}

/// The provider that is `vendor` itself: one of any name at its address, or else the built-in one.
pub fn of_vendor<'a>(vendor: &'a str, config: &'a Config) -> &'a str {
    let is_vendor = |provider: &ProviderConfig| {
        built_in(vendor).zip(provider.base_url.as_ref()).is_some_and(|(it, url)| it.is_at(url))
    };
    let renamed = config.providers.iter().find(|(_, provider)| is_vendor(provider));
    renamed.filter(|_| !config.providers.contains_key(vendor)).map_or(vendor, |(name, _)| name)
}
