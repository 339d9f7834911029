//! `[providers.NAME]` and `[models."PROVIDER/ID"]`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{InputKind, Thinking, Usage};
use serde::Deserialize;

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
    /// More headers for each request, with values written like `api_key`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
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
        }
    }

    pub fn accepts_images(&self) -> bool {
        self.input.as_ref().is_some_and(|kinds| kinds.contains(&InputKind::Image))
    }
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

impl Price {
    /// A negative rate would earn a run more budget with each request.
    pub fn is_valid(&self) -> bool {
        let rates = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        rates.into_iter().flatten().all(|rate| rate.is_finite() && rate >= 0.0)
    }

    /// US dollars. Cached input with no rate of its own costs as other input does.
    pub fn of(&self, usage: &Usage) -> f64 {
        let millionths = usage.input_tokens as f64 * self.input
            + usage.output_tokens as f64 * self.output
            + usage.cache_read_tokens as f64 * self.cache_read.unwrap_or(self.input)
            + usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input);
        millionths / 1e6
    }
}
