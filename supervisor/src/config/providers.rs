//! `[providers.NAME]` and `[models."PROVIDER/ID"]`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::Thinking;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
    Scripted,
}

/// It has no `Debug`, since it may hold a key.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    /// A built-in provider has its own.
    pub api: Option<Api>,
    #[serde(alias = "baseUrl")]
    pub base_url: Option<String>,
    /// Text, `$VAR` or `!command`.
    #[serde(alias = "apiKey")]
    pub api_key: Option<String>,
    /// More headers for each request, with values written like `api_key`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// If given, only these exist.
    pub models: Option<Vec<String>>,
    #[serde(alias = "maxRequests")]
    pub max_requests: Option<NonZero<u32>>,
    #[serde(alias = "maxRetries")]
    pub max_retries: Option<u32>,
    /// How long a stream may carry nothing but keep-alives.
    #[serde(default, alias = "idleTimeout", with = "humantime_serde")]
    pub idle_timeout: Option<Duration>,
    /// The turns that a `scripted` provider plays. Relative to the file that names it.
    pub script: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFacts {
    #[serde(alias = "contextWindow")]
    pub context_window: Option<NonZero<u32>>,
    #[serde(alias = "maxOutputTokens")]
    pub max_output_tokens: Option<NonZero<u32>>,
    pub input: Option<Vec<InputKind>>,
    /// The levels that it offers.
    pub thinking: Option<Vec<Thinking>>,
    pub price: Option<Price>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InputKind {
    Text,
    Image,
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    #[serde(alias = "cacheRead")]
    pub cache_read: Option<f64>,
    #[serde(alias = "cacheWrite")]
    pub cache_write: Option<f64>,
}
