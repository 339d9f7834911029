//! Freezes a role into the snapshot that a child is built from.

use brood_protocol::snapshot::{Confinement, Snapshot, VERSION};
use globset::GlobBuilder;

use super::{RunHandle, instructions};
use crate::roles::{BUILTIN_TOOLS, Role};

/// A role's resources are its own. Only restrictions come from `parent`.
pub fn freeze(role: &Role, parent: Option<&RunHandle>, confinement: Confinement) -> Snapshot {
    let inherited = parent.iter().flat_map(|parent| &parent.charter.snapshot.disallowed_tools);
    let disallowed_tools: Vec<_> = inherited.chain(&role.disallowed_tools).cloned().collect();
    let is_selected = |tool: &&str| {
        role.tools
            .as_ref()
            .is_none_or(|tools| tools.iter().any(|name| name.eq_ignore_ascii_case(tool)))
            && !(confinement.read_only && matches!(*tool, "write" | "edit"))
            && !any_matches(&disallowed_tools, tool)
    };
    Snapshot {
        version: VERSION,
        system_prompt: instructions::system_prompt(&role.prompt, &confinement),
        builtin_tools: BUILTIN_TOOLS.into_iter().filter(is_selected).map(Into::into).collect(),
        disallowed_tools,
        load_mcp: role.load_mcp,
        mcp_servers: role.mcp_servers.clone(),
        confinement,
        ..Snapshot::default()
    }
}

/// Whether any of these patterns matches a tool's name, in any letter case.
pub fn any_matches(patterns: &[String], tool: &str) -> bool {
    patterns.iter().any(|pattern| {
        let glob = || GlobBuilder::new(pattern).case_insensitive(true).build();
        pattern.eq_ignore_ascii_case(tool)
            || pattern.contains('*')
                && glob().is_ok_and(|glob| glob.compile_matcher().is_match(tool))
    })
}
