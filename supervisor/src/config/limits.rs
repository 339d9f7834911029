//! `[limits]`.

use std::num::NonZero;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::base::os::memory;

/// How many agents a workflow may start, unless `max_runs` is set.
pub const WORKFLOW_AGENTS: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_depth: u8,
    pub max_running: u32,
    pub max_runs: u32,
    /// `max_runs` if it was set. A workflow has a higher default.
    #[serde(skip)]
    pub chosen_max_runs: Option<u32>,
    pub max_turns: u32,
    pub max_tokens: u64,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub max_cost: Option<f64>,
    /// By default, half the machine's.
    pub max_memory: Option<u64>,
    /// By default, three quarters of the machine's or of its cgroup's.
    pub max_total_memory: Option<u64>,
    pub max_processes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_depth: 1,
            max_running: 64,
            max_runs: 256,
            chosen_max_runs: None,
            max_turns: 200,
            max_tokens: 5_000_000,
            timeout: Duration::from_secs(3600),
            max_cost: None,
            max_memory: None,
            max_total_memory: None,
            max_processes: 4096,
        }
    }
}

/// The limits that one source sets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LimitsLayer {
    #[serde(alias = "maxDepth")]
    pub max_depth: Option<Depth>,
    #[serde(alias = "maxRunning")]
    pub max_running: Option<NonZero<u32>>,
    #[serde(alias = "maxRuns")]
    pub max_runs: Option<NonZero<u32>>,
    #[serde(alias = "maxTurns")]
    pub max_turns: Option<NonZero<u32>>,
    #[serde(alias = "maxTokens")]
    pub max_tokens: Option<NonZero<u64>>,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    #[serde(alias = "maxCost")]
    pub max_cost: Option<Dollars>,
    #[serde(alias = "maxMemory")]
    pub max_memory: Option<ByteSize>,
    #[serde(alias = "maxTotalMemory")]
    pub max_total_memory: Option<ByteSize>,
    #[serde(alias = "maxProcesses")]
    pub max_processes: Option<NonZero<u32>>,
}

impl Limits {
    /// These limits, with those that `layer` sets in their place.
    pub fn with(self, layer: &LimitsLayer) -> Self {
        Self {
            max_depth: layer.max_depth.map_or(self.max_depth, |depth| depth.0),
            max_running: layer.max_running.map_or(self.max_running, NonZero::get),
            max_runs: layer.max_runs.map_or(self.max_runs, NonZero::get),
            chosen_max_runs: layer.max_runs.map(NonZero::get).or(self.chosen_max_runs),
            max_turns: layer.max_turns.map_or(self.max_turns, NonZero::get),
            max_tokens: layer.max_tokens.map_or(self.max_tokens, NonZero::get),
            timeout: layer.timeout.unwrap_or(self.timeout),
            max_cost: layer.max_cost.map(|cost| cost.0).or(self.max_cost),
            max_memory: layer.max_memory.map(|size| size.0).or(self.max_memory),
            max_total_memory: layer.max_total_memory.map(|size| size.0).or(self.max_total_memory),
            max_processes: layer.max_processes.map_or(self.max_processes, NonZero::get),
        }
    }

    /// These limits, with those that `layer` sets lower in their place.
    pub fn tightened(self, layer: &LimitsLayer) -> Self {
        let other = self.with(layer);
        Self {
            max_depth: self.max_depth.min(other.max_depth),
            max_running: self.max_running.min(other.max_running),
            max_runs: self.max_runs.min(other.max_runs),
            chosen_max_runs: layer.max_runs.map_or(self.chosen_max_runs, |it| {
                Some(it.get().min(self.chosen_max_runs.unwrap_or(WORKFLOW_AGENTS)))
            }),
            max_turns: self.max_turns.min(other.max_turns),
            max_tokens: self.max_tokens.min(other.max_tokens),
            timeout: self.timeout.min(other.timeout),
            max_cost: self.max_cost.into_iter().chain(other.max_cost).reduce(f64::min),
            max_memory: other
                .max_memory
                .map(|it| it.min(self.max_memory.unwrap_or_else(half_of_memory))),
            max_total_memory: other
                .max_total_memory
                .map(|it| it.min(self.max_total_memory.unwrap_or_else(default_total_memory))),
            max_processes: self.max_processes.min(other.max_processes),
        }
    }
}

/// Three quarters of the machine's memory, or of its cgroup's.
pub fn default_total_memory() -> u64 {
    memory::usable() / 4 * 3
}

fn half_of_memory() -> u64 {
    memory::of_machine() / 2
}

/// Levels of delegation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "i64")]
pub struct Depth(pub u8);

impl TryFrom<i64> for Depth {
    type Error = String;

    fn try_from(depth: i64) -> Result<Self, String> {
        match u8::try_from(depth) {
            Ok(depth @ 0..=5) => Ok(Self(depth)),
            _ => Err(format!("{depth} is out of range; use a depth from 0 to 5")),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        if amount.is_finite() && amount > 0.0 {
            Ok(Self(amount))
        } else {
            Err(format!("{amount} is out of range; use an amount of US dollars above 0"))
        }
    }
}
