//! `[approvals]`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::roles::BUILTIN_TOOLS;

/// What a request for a network host has in place of a tool's name.
pub const NETWORK_APPROVAL: &str = "network";

#[rustfmt::skip]
const OTHER_TOOLS: &[&str] = &[
    "agent_apply", "agent_result", "agent_steer", "agent_stop", "code", "list_mcp_resource_templates",
    "list_mcp_resources", "read_mcp_resource", "role_search", "tool_search", "workflow",
];
const PREFIXES: [&str; 3] = ["mcp__", "ext:", "host:"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Approvals {
    /// How long a question may wait for its answer.
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// By tool name.
    #[serde(flatten, deserialize_with = "by_known_tool")]
    pub tools: BTreeMap<String, Approval>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// Every call is refused.
    Off,
    Ask,
    /// A call that fits one of these patterns is allowed, and any other is asked about.
    Allowlist(Vec<String>),
    Allow,
}

/// A mode under a misspelt name would guard nothing.
fn by_known_tool<'de, D: Deserializer<'de>>(
    modes: D,
) -> Result<BTreeMap<String, Approval>, D::Error> {
    let known = |(name, mode): (String, Approval)| {
        let own =
            BUILTIN_TOOLS.iter().chain(OTHER_TOOLS).find(|tool| tool.eq_ignore_ascii_case(&name));
        match own {
            _ if name == NETWORK_APPROVAL => match mode {
                Approval::Ask | Approval::Off => Ok((name, mode)),
                Approval::Allow | Approval::Allowlist(_) => Err(D::Error::custom(
                    "`network` is `ask` or `off`; to allow hosts, list them under [sandbox]",
                )),
            },
            _ if name.contains('*') => Err(D::Error::custom(format!(
                "`{name}` is a pattern; name one tool, or a server as mcp__SERVER"
            ))),
            Some(&tool) => Ok((tool.into(), mode)),
            None if PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => Ok((name, mode)),
            None => Err(D::Error::custom(format!(
                "there is no tool `{name}`; use {}, mcp__SERVER, ext:NAME/TOOL or host:TOOL",
                BUILTIN_TOOLS.join(", ")
            ))),
        }
    };
    BTreeMap::deserialize(modes)?.into_iter().map(known).collect()
}

impl Approvals {
    pub fn with(mut self, layer: Self) -> Self {
        self.tools.extend(layer.tools);
        Self { timeout: layer.timeout.or(self.timeout), tools: self.tools }
    }

    /// These approvals, with those of `layer` that are stricter in their place.
    pub fn tightened(mut self, layer: &Self) -> Self {
        for (tool, wanted) in layer.tools.iter().filter(|(_, it)| **it != Approval::Allow) {
            let present = self.tools.remove(tool).unwrap_or(Approval::Allow);
            self.tools.insert(tool.clone(), present.stricter(wanted.clone()));
        }
        Self { timeout: self.timeout.into_iter().chain(layer.timeout).min(), tools: self.tools }
    }
}

impl Approval {
    fn stricter(self, other: Self) -> Self {
        match (self, other) {
            (Self::Off, _) | (_, Self::Off) => Self::Off,
            (Self::Ask, _) | (_, Self::Ask) => Self::Ask,
            (Self::Allow, only) | (only, Self::Allow) => only,
            (Self::Allowlist(mut patterns), Self::Allowlist(others)) => {
                patterns.retain(|it| others.contains(it));
                Self::Allowlist(patterns)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_only_tightens() {
        let read = |text| toml::from_str::<Approvals>(text).unwrap();
        let own = read("timeout = '1m'\nedit = 'ask'\nbash = { allowlist = ['ls', 'pwd'] }");
        let project = read(
            "timeout = '2m'\nedit = 'allow'\nagent = 'off'\nbash = { allowlist = ['ls', 'rm'] }",
        );
        let tightened =
            read("timeout = '1m'\nedit = 'ask'\nagent = 'off'\nbash = { allowlist = ['ls'] }");
        assert_eq!(own.tightened(&project), tightened);
    }
}
