//! What a command line sets, for every session of its supervisor.

use std::time::Duration;

use brood_protocol::hosts::{HostPattern, NetworkSetting};

use super::{Config, Depth, Dollars, LimitsLayer};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Flags {
    /// How many levels of delegation there may be, from 0 to 5
    #[arg(long, value_name = "N", value_parser = checked::<i64, Depth>, allow_negative_numbers = true)]
    pub max_depth: Option<Depth>,
    /// Stop a tree of runs once it has cost this many US dollars
    #[arg(long, value_name = "DOLLARS", value_parser = checked::<f64, Dollars>)]
    pub max_cost: Option<Dollars>,
    /// Give the network to the shells of roles that can write
    #[arg(long)]
    pub network: bool,
    /// Let runs reach this host, such as example.com, *.example.com or 10.0.0.5:8080. It may be repeated
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<HostPattern>,
    /// The command is `brood resume`, so `--network` is meant for a run that lacked it.
    #[arg(skip)]
    pub is_resume: bool,
    /// Do not confine children, for a machine that is a sandbox already
    #[arg(long)]
    pub no_sandbox: bool,
    /// Trust the project's files as they are now, for this invocation only
    #[arg(long)]
    pub trust: bool,
    /// What to do when something needs approval
    #[arg(long, value_enum, default_value_t)]
    pub on_ask: OnAsk,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OnAsk {
    /// Wait for an answer, here or from `brood approve`
    #[default]
    Wait,
    /// Deny it at once
    Deny,
}

impl Flags {
    pub fn apply(&self, mut config: Config) -> Config {
        let limits = LimitsLayer {
            max_depth: self.max_depth,
            max_cost: self.max_cost,
            ..Default::default()
        };
        config.limits = config.limits.with(&limits);
        if self.network {
            config.sandbox.network = NetworkSetting::ON;
            config.sandbox.widens_resumed = self.is_resume;
        }
        config.sandbox.added_hosts.clone_from(&self.allow_host);
        config.sandbox.enabled &= !self.no_sandbox;
        if self.on_ask == OnAsk::Deny {
            config.approvals.timeout = Some(Duration::ZERO);
        }
        config
    }
}

fn checked<Number, T>(text: &str) -> Result<T, String>
where
    Number: std::str::FromStr<Err: ToString>,
    T: TryFrom<Number, Error = String>,
{
    text.parse::<Number>().map_err(|error| error.to_string())?.try_into()
}
