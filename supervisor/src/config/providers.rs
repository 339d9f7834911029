//! `[providers.NAME]` and `[models."PROVIDER/ID"]`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{InputKind, Thinking, Usage};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Script, ScriptedTurn};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
    Scripted,
}

/// A platform with addresses and a sign-in of its own, around several of those APIs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cloud {
    Azure,
    Bedrock,
    BedrockMantle,
    Vertex,
}

/// It has no `Debug`, since it may hold a key.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    /// A built-in provider has its own.
    pub api: Option<Api>,
    #[serde(alias = "baseUrl")]
    pub base_url: Option<String>,
    /// Text, `$VAR` or `!command`.
    #[serde(alias = "apiKey")]
    pub api_key: Option<String>,
    /// Sent as a bearer token, whatever the API. Written like `api_key`.
    #[serde(alias = "authToken")]
    pub auth_token: Option<String>,
    /// More headers for each request, with values written like `api_key`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// More fields for each request's body.
    #[serde(default)]
    pub body: Map<String, Value>,
    /// Certificates to trust besides the system's. Relative to the file that names it.
    #[serde(alias = "caFile")]
    pub ca_file: Option<PathBuf>,
    pub cloud: Option<Cloud>,
    pub region: Option<String>,
    /// At Google Cloud.
    pub project: Option<String>,
    /// At AWS.
    pub profile: Option<String>,
    /// If given, only these exist.
    pub models: Option<Vec<String>>,
    #[serde(alias = "maxRequests")]
    pub max_requests: Option<NonZero<u32>>,
    #[serde(alias = "maxRetries")]
    pub max_retries: Option<u32>,
    /// How long an outage or a rate limit is waited out.
    #[serde(default, alias = "outageTimeout", with = "humantime_serde")]
    pub outage_timeout: Option<Duration>,
    /// How long a stream may carry nothing but keep-alives.
    #[serde(default, alias = "idleTimeout", with = "humantime_serde")]
    pub idle_timeout: Option<Duration>,
    /// The turns that a `scripted` provider plays. Relative to the file that names it.
    pub script: Option<PathBuf>,
    /// What that file would hold, given here instead.
    #[serde(default)]
    pub scripts: Arc<Vec<Script>>,
    #[serde(default)]
    pub turns: Arc<Vec<ScriptedTurn>>,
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
    /// The model that it is, where its id is only a deployment's name or an alias.
    #[serde(alias = "baseModel")]
    pub base_model: Option<String>,
    /// More fields for each request's body, over the provider's.
    #[serde(default)]
    pub body: Map<String, Value>,
}

impl ModelFacts {
    /// These facts, with the gaps filled from `weaker`.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            context_window: self.context_window.or(weaker.context_window),
            max_output_tokens: self.max_output_tokens.or(weaker.max_output_tokens),
            input: self.input.or(weaker.input),
            thinking: self.thinking.or(weaker.thinking),
            price: self.price.or(weaker.price),
            ..self
        }
    }

    pub fn accepts_images(&self) -> bool {
        self.input.as_ref().is_some_and(|kinds| kinds.contains(&InputKind::Image))
    }
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    #[serde(alias = "cacheRead")]
    pub cache_read: Option<f64>,
    #[serde(alias = "cacheWrite")]
    pub cache_write: Option<f64>,
    #[serde(default)]
    pub tiers: Vec<Tier>,
}

/// The rates of a whole request whose prompt, cached or not, has more tokens than `above`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    pub above: u64,
    pub input: f64,
    pub output: f64,
    #[serde(alias = "cacheRead")]
    pub cache_read: Option<f64>,
    #[serde(alias = "cacheWrite")]
    pub cache_write: Option<f64>,
}

impl Price {
    fn first_tier(&self) -> Tier {
        let &Self { input, output, cache_read, cache_write, .. } = self;
        Tier { above: 0, input, output, cache_read, cache_write }
    }

    /// A negative rate would earn a run more budget with each request.
    pub fn is_valid(&self) -> bool {
        let tiers = self.tiers.iter().copied().chain([self.first_tier()]);
        let rates =
            tiers.flat_map(|it| [Some(it.input), Some(it.output), it.cache_read, it.cache_write]);
        rates.flatten().all(|rate| rate.is_finite() && rate >= 0.0)
    }

    /// US dollars for one request. Cached input with no rate of its own costs as other input does.
    pub fn of(&self, usage: &Usage) -> f64 {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let prompt = usage.input_tokens.saturating_add(cached);
        let reached = self.tiers.iter().filter(|it| prompt > it.above).max_by_key(|it| it.above);
        let rates = reached.copied().unwrap_or(self.first_tier());
        let millionths = usage.input_tokens as f64 * rates.input
            + usage.output_tokens as f64 * rates.output
            + usage.cache_read_tokens as f64 * rates.cache_read.unwrap_or(rates.input)
            + usage.cache_write_tokens as f64 * rates.cache_write.unwrap_or(rates.input);
        millionths / 1e6
    }
}
