//! Where a provider is and how to sign in: its config, completed from the built-in providers.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use brood_protocol::api::{Error, ErrorCode};
use reqwest::Url;

use super::cloud::Platform;
use super::dialects::extend_path;
use super::sign_in::secret_variables;
use crate::base::secrets::{self, Unresolved, Variables};
use crate::config::{Api, Cloud, Config, ProviderConfig};

/// Lines of `Name: value`, which Anthropic's own tools add to each request.
const HEADERS_VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";

struct BuiltIn {
    name: &'static str,
    api: Api,
    base_url: &'static str,
    /// The first of these that is set holds its key.
    key_variables: &'static [&'static str],
    /// The vendor's own tools go here instead if it is set, and the key may be meant for there.
    url_variable: Option<&'static str>,
    /// It holds a bearer token, which is used if there is no key.
    token_variable: Option<&'static str>,
    cloud: Option<Cloud>,
}

const fn chat(
    name: &'static str,
    base_url: &'static str,
    key_variables: &'static [&'static str],
) -> BuiltIn {
    BuiltIn {
        name,
        api: Api::OpenaiChat,
        base_url,
        key_variables,
        url_variable: None,
        token_variable: None,
        cloud: None,
    }
}

const fn cloud(
    name: &'static str,
    cloud: Cloud,
    url_variable: &'static str,
    key_variables: &'static [&'static str],
) -> BuiltIn {
    BuiltIn {
        cloud: Some(cloud),
        url_variable: Some(url_variable),
        ..chat(name, "", key_variables)
    }
}

const BEDROCK_KEY: &[&str] = &["AWS_BEARER_TOKEN_BEDROCK"];

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        api: Api::Anthropic,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        token_variable: Some("ANTHROPIC_AUTH_TOKEN"),
        ..chat("anthropic", "https://api.anthropic.com/v1", &["ANTHROPIC_API_KEY"])
    },
    BuiltIn {
        token_variable: Some("AZURE_OPENAI_AD_TOKEN"),
        ..cloud("azure", Cloud::Azure, "AZURE_OPENAI_ENDPOINT", &["AZURE_OPENAI_API_KEY"])
    },
    cloud("bedrock", Cloud::Bedrock, "ANTHROPIC_BEDROCK_BASE_URL", BEDROCK_KEY),
    cloud("bedrock-mantle", Cloud::BedrockMantle, "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", BEDROCK_KEY),
    chat("cerebras", "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"]),
    chat("deepseek", "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
    cloud("foundry", Cloud::Azure, "ANTHROPIC_FOUNDRY_BASE_URL", &["ANTHROPIC_FOUNDRY_API_KEY"]),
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
    cloud("vertex", Cloud::Vertex, "ANTHROPIC_VERTEX_BASE_URL", &[]),
    chat("xai", "https://api.x.ai/v1", &["XAI_API_KEY"]),
];

fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|provider| provider.name == name)
}

/// The built-in provider that `config` adds to. A whole provider of the user's own may have a
/// cloud's name, and is then none of that cloud's.
fn completed_by(name: &str, config: &ProviderConfig) -> Option<&'static BuiltIn> {
    let is_whole = config.api.is_some() && config.base_url.is_some() && config.cloud.is_none();
    built_in(name).filter(|it| it.cloud.is_none() || !is_whole)
}

fn cloud_of(name: &str, config: &ProviderConfig) -> Option<Cloud> {
    config.cloud.or_else(|| completed_by(name, config)?.cloud)
}

/// It has no `Debug`, since it may hold a key.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub name: String,
    pub api: Api,
    /// Only a scripted provider has none.
    pub base_url: Option<Url>,
    pub platform: Option<Platform>,
    /// Headers from the environment. Unlike the config's, their values are plain text.
    pub inherited_headers: Vec<(String, String)>,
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
    pub fn without_server(name: String, config: ProviderConfig) -> Self {
        let (base_url, platform, inherited_headers) = Default::default();
        Self { name, api: Api::Scripted, base_url, platform, inherited_headers, config }
    }

    /// The provider `name`, if it could be used. This runs and contacts nothing.
    pub fn of(name: &str, config: &Config, variables: Variables) -> Result<Self, Error> {
        let mut config = match config.providers.get(name) {
            Some(own) => own.clone(),
            None if built_in(name).is_some() => ProviderConfig::default(),
            None => return Err(unknown(name, config)),
        };
        let (built_in, cloud) = (completed_by(name, &config), cloud_of(name, &config));
        let invalid = |key, problem: &str| {
            ErrorCode::InvalidConfig.with(format!("`providers.{name}.{key}` {problem}"))
        };
        // At a cloud, each model's route has its own API.
        let api = config.api.or(built_in.map(|it| it.api)).or(cloud.and(Some(Api::OpenaiChat)));
        let api = api.ok_or_else(|| {
            let apis = "openai-chat, openai-responses, anthropic, gemini or scripted";
            invalid("api", &format!("is missing; set it to {apis}"))
        })?;
        let (name, mut inherited_headers) = (name.to_owned(), Vec::new());
        if api == Api::Scripted {
            return Ok(Self::without_server(name, config));
        }
        let platform = cloud.map(|cloud| Platform::of(cloud, &config, variables)).transpose();
        let platform = platform.map_err(|(key, problem)| invalid(key, &problem))?;

        // The vendor's key goes to another address only if `api_key` says so.
        let is_elsewhere =
            |it: &BuiltIn| config.base_url.as_ref().is_some_and(|url| !it.is_at(url));
        if let Some(built_in) = built_in.filter(|it| it.cloud.is_some() || !is_elsewhere(it)) {
            if built_in.reads_anthropics_headers() {
                inherited_headers = custom_headers(variables);
            }
            built_in.add_key(&mut config, &inherited_headers, variables);
        }
        let address = match &config.base_url {
            Some(address) => secrets::expand(address, variables)
                .map_err(|it| invalid("base_url", &format!(": {it}")))?,
            None => built_in
                .and_then(|it| it.address(variables))
                .or_else(|| platform.as_ref()?.address())
                .ok_or_else(|| {
                    let variable = built_in.and_then(|it| it.url_variable);
                    let or = variable.map(|it| format!(", or export {it}")).unwrap_or_default();
                    invalid("base_url", &format!("is missing; set it to the server's URL{or}"))
                })?,
        };
        let base_url = match &platform {
            Some(platform) => http_url(&address).map(|url| platform.root(url)),
            None => base_url(&address, api),
        };
        let base_url = Some(base_url.ok_or_else(|| {
            invalid("base_url", "is not an HTTP URL; write it like \"http://127.0.0.1:8080/v1\"")
        })?);
        let endpoint = Self { name, api, base_url, platform, inherited_headers, config };
        for value in endpoint.credentials() {
            secrets::check(value, variables).map_err(|why| endpoint.unauthenticated(&why))?;
        }
        Ok(endpoint)
    }

    /// Its key, token and headers, as the config gives them.
    pub fn credentials(&self) -> impl Iterator<Item = &String> {
        keys(&self.config).chain(self.config.headers.values())
    }

    /// Its key or token. An empty one says that the server needs none.
    pub fn key(&self) -> Option<&String> {
        keys(&self.config).next()
    }

    /// One of its headers, as it is written.
    pub fn header(&self, wanted: &str) -> Option<&str> {
        let inherited = self.inherited_headers.iter().map(|(name, value)| (name, value));
        let mut headers = self.config.headers.iter().chain(inherited);
        Some(headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1)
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

    fn reads_anthropics_headers(&self) -> bool {
        self.url_variable.is_some_and(|name| name.starts_with("ANTHROPIC_"))
    }

    fn secret_variables(&self) -> impl Iterator<Item = &'static str> {
        self.key_variables.iter().copied().chain(self.token_variable)
    }

    /// Names the variable that holds its key or token, unless `config` has a sign-in of its own.
    fn add_key(
        &self,
        config: &mut ProviderConfig,
        headers: &[(String, String)],
        variables: Variables,
    ) {
        if keys(config).next().is_some() || config.profile.is_some() {
            return;
        }
        let is_set = |name: &&str| variables(name).is_some();
        let names = config.headers.keys().chain(headers.iter().map(|(name, _)| name));
        let has_key_header = names
            .map(|name| name.to_lowercase())
            .any(|name| name.ends_with("authorization") || name.ends_with("api-key"));
        let reference = |name| format!("${name}");
        if let Some(key) = self.key_variables.iter().copied().find(is_set) {
            config.api_key = Some(reference(key));
        } else if let Some(token) = self.token_variable.filter(is_set) {
            config.auth_token = Some(reference(token));
        } else if self.cloud.is_none() && !has_key_header {
            // So that the error names the variable to set.
            config.api_key = self.key_variables.first().copied().map(reference);
        }
    }

    fn address(&self, variables: Variables) -> Option<String> {
        Some(match self.url_variable.and_then(variables) {
            None if self.name == "foundry" => {
                let resource = variables("ANTHROPIC_FOUNDRY_RESOURCE")?;
                format!("https://{}.services.ai.azure.com", resource.trim())
            }
            None if self.cloud.is_some() => return None,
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
        })
    }
}

fn keys(config: &ProviderConfig) -> impl Iterator<Item = &String> {
    config.api_key.iter().chain(&config.auth_token)
}

fn custom_headers(variables: Variables) -> Vec<(String, String)> {
    let lines = variables(HEADERS_VARIABLE).unwrap_or_default();
    let headers = lines.lines().filter_map(|line| line.split_once(':'));
    headers.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
}

fn http_url(address: &str) -> Option<Url> {
    Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Anthropic's and Google's own SDKs take a base URL without the version, so people write both.
fn base_url(address: &str, api: Api) -> Option<Url> {
    let mut url = http_url(address)?;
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
    let has_key = move |it: &&BuiltIn| it.secret_variables().any(|name| variables(name).is_some());
    BUILT_IN.iter().filter(has_key).map(|provider| provider.name)
}

/// The variables with the secrets of any built-in provider, and of the clouds that `config` names.
/// Other clouds' credentials may well be meant for a run's own commands.
fn key_variables(config: &Config) -> impl Iterator<Item = &'static str> {
    let clouds =
        named(config, None).into_iter().filter_map(|name| match config.providers.get(name) {
            Some(own) => cloud_of(name, own),
            None => built_in(name)?.cloud,
        });
    let built_in = BUILT_IN.iter().flat_map(BuiltIn::secret_variables);
    built_in.chain(clouds.flat_map(secret_variables).copied())
}

/// Whether a provider's key, or one of its headers, comes from this variable.
pub fn holds_key(variable: &str, config: &Config) -> bool {
    let values = config.providers.values().flat_map(|it| keys(it).chain(it.headers.values()));
    let mut words =
        values.flat_map(|it| it.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    key_variables(config).chain([HEADERS_VARIABLE]).any(|it| it == variable)
        || words.any(|it| it == variable)
}

/// Has every key that is known without running a command masked, whether or not it is ever used.
pub fn mask_keys(config: &Config) {
    let configured =
        config.providers.values().flat_map(keys).filter(|key| secrets::command(key).is_none());
    let configured = configured.filter_map(|key| secrets::expand(key, secrets::variable).ok());
    let headers = custom_headers(secrets::variable).into_iter();
    let headers = headers.filter(|(name, value)| secrets::is_secret(name, value));
    let headers = headers.map(|(_, value)| value.trim_start_matches("Bearer ").to_owned());
    let built_in = key_variables(config).filter_map(secrets::variable);
    configured.chain(built_in).chain(headers).for_each(|key| secrets::remember(key.trim()));
}

/// The built-in provider whose own limits and prices hold at the provider `name`.
pub fn vendor(name: &str, config: &Config) -> Option<&'static str> {
    let default = ProviderConfig::default();
    let own = config.providers.get(name).unwrap_or(&default);
    let built_in = match (cloud_of(name, own), &own.base_url) {
        (Some(Cloud::Bedrock | Cloud::BedrockMantle), _) => built_in("bedrock"),
        (Some(Cloud::Azure | Cloud::Vertex), _) => None,
        (None, Some(url)) => BUILT_IN.iter().find(|it| it.is_at(url)),
        (None, None) => built_in(name),
    };
    built_in.map(|it| it.name)
}

/// The provider that is `vendor` itself: one of any name at its address, or else the built-in one.
pub fn of_vendor<'a>(vendor: &'a str, config: &'a Config) -> &'a str {
    let is_vendor = |provider: &ProviderConfig| {
        built_in(vendor).zip(provider.base_url.as_ref()).is_some_and(|(it, url)| it.is_at(url))
    };
    let renamed = config.providers.iter().find(|(_, provider)| is_vendor(provider));
    renamed.filter(|_| !config.providers.contains_key(vendor)).map_or(vendor, |(name, _)| name)
}
