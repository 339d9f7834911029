//! What a `scripted` provider plays.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// Text that a run's first prompt must contain. Without it, any run matches.
    #[serde(default, rename = "match")]
    pub matching: String,
    pub turns: Vec<ScriptedTurn>,
}

/// One reply. Its parts are played in the order of these fields.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptedTurn {
    #[serde(with = "humantime_serde")]
    pub delay: Option<Duration>,
    pub thinking: String,
    /// May quote `{{prompt}}`, `{{results}}` and `{{result:N}}`.
    pub text: String,
    pub calls: Vec<ScriptedCall>,
    /// Waits until the run is cancelled.
    pub hang: bool,
    /// Ends as a provider error with this message.
    pub fail: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptedCall {
    pub name: String,
    /// A string is passed on as it is, so that a script can play malformed arguments.
    pub arguments: Option<Value>,
}
