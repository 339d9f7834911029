//! Which model serves a run, and what it used.

use std::ops::AddAssign;

use super::wire;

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
