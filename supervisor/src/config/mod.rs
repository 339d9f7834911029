//! `config.toml`, and the layers that are laid over it.

mod approvals;
pub mod document;
mod flags;
mod layer;
mod limits;
mod providers;
pub mod rename;
mod script;

pub use approvals::{Approval, Approvals};
pub use flags::Flags;
pub use layer::{Config, Restrictions, Sandbox, Settings};
pub use limits::{Depth, Dollars, Limits, LimitsLayer};
pub use providers::{Api, ModelFacts, Price, ProviderConfig};
pub use script::{Script, ScriptedTurn};
