//! `[approvals]`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Approvals {
    /// How long a question may wait for its answer.
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// By tool name.
    #[serde(flatten)]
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
