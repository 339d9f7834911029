//! Which model serves a run, and what it used.

use std::fmt;
use std::ops::AddAssign;

use super::{Error, wire};

wire! {
    /// How hard a model is asked to reason.
    #[derive(Copy, Eq, PartialOrd, Ord, Hash)]
    pub enum Thinking {
        Off,
        Minimal,
        Low,
        Medium,
        High,
        Xhigh,
        Max,
    }

    /// Who chose a run's model, strongest first.
    #[derive(Copy, Eq, Default)]
    pub enum ModelSource {
        /// A person's pick.
        Override,
        /// The parent agent's `model` argument.
        Requested,
        Role,
        SubagentModel,
        /// The model that the parent itself runs on.
        #[default]
        Inherited,
    }

    /// A model that a person picked.
    #[serde(untagged, rename_all_fields = "camelCase")]
    #[serde(expecting = "expected \"PROVIDER/ID\", or an object with providerId and modelId")]
    pub enum ModelPick {
        Name(String),
        Parts { provider_id: String, model_id: String },
    }

    #[derive(Default)]
    pub struct ModelChoice {
        /// `provider/id`.
        pub model: String,
        pub model_source: ModelSource,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub thinking: Option<Thinking>,
    }

    #[derive(Copy, Default)]
    pub struct Usage {
        pub requests: u64,
        /// Input that was neither read from the provider's cache nor written to it.
        pub input_tokens: u64,
        /// Reasoning included.
        pub output_tokens: u64,
        pub cache_read_tokens: u64,
        pub cache_write_tokens: u64,
        /// US dollars, or null if any request had no known price.
        pub cost: Option<f64>,
    }
}

wire! {
    pub struct ModelCatalog {
        /// Sorted by provider, and then by id.
        pub models: Vec<ListedModel>,
        /// The providers that cannot be used, or did not answer.
        pub problems: Vec<ProviderProblem>,
        /// Built-in providers that have a key, but were not contacted because nothing names them.
        pub unnamed_providers: Vec<String>,
    }

    /// A model, and what is known of it. What is not known is null.
    pub struct ListedModel {
        /// `provider/id`.
        pub model: String,
        pub provider_id: String,
        pub model_id: String,
        pub context_window: Option<u32>,
        pub max_output_tokens: Option<u32>,
        pub input: Option<Vec<InputKind>>,
        /// The levels that it offers.
        pub thinking: Option<Vec<Thinking>>,
        pub price: Option<ListedPrice>,
    }

    #[derive(Copy, Eq)]
    pub enum InputKind {
        Text,
        Image,
    }

    /// US dollars for a million tokens.
    pub struct ListedPrice {
        pub input: f64,
        pub output: f64,
        pub cache_read: Option<f64>,
        pub cache_write: Option<f64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub tiers: Vec<ListedTier>,
    }

    /// The rates of a whole request whose prompt has more tokens than `above`.
    pub struct ListedTier {
        pub above: u64,
        pub input: f64,
        pub output: f64,
        pub cache_read: Option<f64>,
        pub cache_write: Option<f64>,
    }

    pub struct ProviderProblem {
        pub provider_id: String,
        pub error: Error,
    }
}

impl Default for ModelPick {
    fn default() -> Self {
        Self::Name(String::new())
    }
}

impl fmt::Display for ModelPick {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Parts { provider_id, model_id } => write!(formatter, "{provider_id}/{model_id}"),
        }
    }
}

impl Usage {
    /// The tokens that count against a budget: all but cache reads.
    pub fn budgeted_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens).saturating_add(self.cache_write_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.cost = match (self.requests, more.requests) {
            (0, _) => more.cost,
            (_, 0) => self.cost,
            _ => self.cost.zip(more.cost).map(|(so_far, more)| so_far + more),
        };
        // The counts come from providers, which may send anything.
        for (total, more) in [
            (&mut self.requests, more.requests),
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.cache_read_tokens, more.cache_read_tokens),
            (&mut self.cache_write_tokens, more.cache_write_tokens),
        ] {
            *total = total.saturating_add(more);
        }
    }
}
