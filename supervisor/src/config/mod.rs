//! `config.toml`, and the layers that are laid over it.

mod approvals;
mod clusters;
pub mod document;
mod flags;
mod layer;
mod limits;
mod providers;
pub mod rename;
mod runners;
mod script;

pub use self::approvals::{Approval, Approvals, NETWORK_APPROVAL};
pub use self::clusters::ClusterConfig;
pub use self::flags::Flags;
pub use self::layer::{Config, Restrictions, Sandbox, ServerSandbox, Settings};
pub use self::limits::{
    Depth, Dollars, Limits, LimitsLayer, WORKFLOW_AGENTS, default_total_memory,
};
pub use self::providers::{Api, Cloud, ModelFacts, Price, ProviderConfig, Tier};
pub use self::runners::RunnerConfig;
pub use self::script::{Script, ScriptedTurn};
