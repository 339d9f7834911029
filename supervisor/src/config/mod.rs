//! `config.toml`, and the layers that are laid over it.

mod layer;
mod limits;
mod providers;

pub use layer::{Config, Sandbox, Settings};
pub use limits::{Depth, Dollars, Limits, LimitsLayer};
pub use providers::{Api, InputKind, ModelFacts, Price, ProviderConfig};
