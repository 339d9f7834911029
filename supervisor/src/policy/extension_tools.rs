//! Which tools of its extensions a run may use.

use brood_protocol::snapshot::{Snapshot, ToolPolicy, ToolPolicyMode};

use super::rules::{self, Tool};
use super::snapshot::any_matches;
use crate::config::Approvals;
use crate::roles::BUILTIN_TOOLS;

/// Whether the tool that a model would call `name` is offered. A denial wins over a selection.
pub fn is_allowed(snapshot: &Snapshot, approvals: &Approvals, name: &str, tool: Tool<'_>) -> bool {
    let ToolPolicy { mode, selectors, deny } = &snapshot.tool_policy;
    let is_meant = |patterns| {
        any_matches(patterns, tool.identity)
            || tool.group.is_some_and(|it| any_matches(patterns, it))
    };
    // A built-in's name in a list means the built-in, so it selects nothing here.
    let is_builtin = BUILTIN_TOOLS.iter().any(|it| it.eq_ignore_ascii_case(name));
    let is_selected = match mode {
        ToolPolicyMode::ImplicitAll => true,
        ToolPolicyMode::Selectors => {
            is_meant(selectors) || !is_builtin && any_matches(selectors, name)
        }
        ToolPolicyMode::None => false,
    };
    let is_denied = |patterns| is_meant(patterns) || any_matches(patterns, name);
    is_selected
        && !is_denied(deny)
        && !is_denied(&snapshot.disallowed_tools)
        && !rules::is_off(approvals, tool)
}
