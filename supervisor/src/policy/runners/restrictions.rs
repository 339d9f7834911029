//! Whether a run's restrictions can be enforced on its runner.
//!
//! The kernel holds the workspace, read-only and the hosts. A rule about one tool holds only if the
//! agent asks before it uses that tool.

use brood_protocol::api::{AGENT_TOOL, Error, ErrorCode, NoticeCode};

use super::Runner;
use crate::config::Config;
use crate::policy::RunSpec;
use crate::policy::rules::{self, Tool};
use crate::roles::{BUILTIN_TOOLS, Permission, is_writing_tool};

impl Runner {
    /// Fails if something that is denied could happen anyway. Otherwise it gives notices.
    pub fn check_restrictions(
        &self,
        spec: &RunSpec,
        config: &Config,
    ) -> Result<Vec<(NoticeCode, String)>, Error> {
        let (name, snapshot) = (&self.name, &spec.snapshot);
        let refuse =
            |what: String| Err(ErrorCode::InvalidConfig.with(format!("the runner {name} {what}")));
        if !snapshot.extensions.is_empty() || snapshot.code_mode {
            return refuse(
                "runs neither extensions nor Code mode; take them out of the role".into(),
            );
        }
        if self.config.login && config.limits.max_cost.is_some() {
            return refuse("has `login = true`, so brood cannot hold it to `max_cost`".into());
        }
        let confinement = &snapshot.confinement;
        if confinement.unsandboxed && confinement.read_only && !self.asks_before("edit") {
            return refuse("cannot be kept read-only without the sandbox".into());
        }
        let is_held = |tool: &str| match tool {
            AGENT_TOOL => true,
            "web_fetch" => !confinement.unsandboxed && !confinement.may_be_online(),
            _ => is_writing_tool(tool) && confinement.read_only,
        };
        let mut notices = Vec::new();
        for tool in BUILTIN_TOOLS.into_iter().filter(|it| !is_held(it) && !self.asks_before(it)) {
            let rules = || spec.tool_rules.iter().filter(|rule| rule.tool == tool);
            let is_denied = !snapshot.builtin_tools.iter().any(|it| it == tool)
                || rules::is_off(&config.approvals, Tool::named(tool))
                || rules().any(|it| !it.deny.is_empty() || it.otherwise == Permission::Deny);
            if is_denied {
                return refuse(format!(
                    "may use `{tool}` without asking, so brood cannot enforce this run's limit on \
                     that tool. If it always asks, add the tool to `asks` in [runners.{name}]"
                ));
            }
            if rules::judge(&config.approvals, &spec.tool_rules, Tool::named(tool), || None)
                != Permission::Allow
            {
                let text = format!(
                    "`{tool}` needs approval only when the runner {name} asks before it uses it"
                );
                notices.push((NoticeCode::RunnerMayNotAsk, text));
            }
        }
        Ok(notices)
    }

    pub(super) fn asks_before(&self, tool: &str) -> bool {
        self.built_in.is_some() || self.config.asks.iter().any(|it| it == tool)
    }
}
