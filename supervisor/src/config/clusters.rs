//! `[clusters.NAME]`: a Kubernetes namespace in which runs get Pods.

use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Config;

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterConfig {
    pub image: String,
    /// By default, that of the context.
    pub namespace: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The `metadata` and `spec` that each Pod starts from.
    #[serde(default)]
    pub pod: Map<String, Value>,
    #[serde(default = "start_timeout", with = "humantime_serde")]
    pub start_timeout: Duration,
}

fn start_timeout() -> Duration {
    Duration::from_secs(30 * 60)
}

impl Config {
    pub fn cluster(&self, name: &str) -> Result<&ClusterConfig, Error> {
        self.clusters.get(name).ok_or_else(|| {
            let known = Vec::from_iter(self.clusters.keys().map(String::as_str)).join(", ");
            let known = if known.is_empty() { known } else { format!(", which has {known}") };
            ErrorCode::InvalidConfig.with(format!(
                "there is no cluster `{name}`; add [clusters.{name}] to the global config{known}"
            ))
        })
    }
}
