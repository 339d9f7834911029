//! A role and its overlays, as the values of a form.

use brood_protocol::api::{Error, RoleValues, Selected, SelectedServer};
use brood_protocol::snapshot::McpSelection;
use serde_json::Value;

use super::keys::Key;
use super::parse::{self, BadKey};
use super::{Dialect, Fields, Role, edit, tools, values};
use crate::resources::Selection;

/// `role` is what `own` and `overlays` came to, or `None` if they are invalid.
pub fn values(role: Option<&Role>, own: &Fields, overlays: &[&Fields]) -> RoleValues {
    let mut written = own.clone();
    for overlay in overlays {
        lay_over(&mut written, overlay);
    }
    let salvaged = salvage(&written);
    let role = role.unwrap_or(&salvaged);
    RoleValues {
        enabled: !role.disabled,
        description: role.description.clone(),
        prompt: role.prompt.clone(),
        model: role.model.clone(),
        allow_parent_model_override: role.allow_parent_model_override,
        thinking: role.thinking,
        runner: role.runner.clone(),
        cluster: role.cluster.clone(),
        tools: parse::get(&written, Key::Tools)
            .filter(|it| *it != "*")
            .map(|it| values::names(it, tools::SEPARATORS).unwrap_or_else(|_| role.tool_names())),
        read_only: role.read_only,
        network: role.network.clone(),
        max_depth: role.max_depth,
        skills: selected(&role.skills),
        extensions: selected(&role.extensions),
        code_mode: role.code_mode,
        load_mcp: role.load_mcp,
        mcp_servers: servers(role, &written),
    }
}

/// Puts `changes` in place of the same keys, however those are spelled.
pub fn lay_over(fields: &mut Fields, changes: &Fields) {
    fields.retain(|key, _| !changes.keys().any(|it| Key::of(it) == Key::of(key)));
    fields.extend(changes.clone());
}

/// The keys that make a file mean what `own` means under `overlays`.
pub fn flattened(own: &Fields, overlays: &[&Fields]) -> Result<Fields, Error> {
    let mut changes = Fields::new();
    for overlay in overlays {
        let mut overlay = edit::own_fields(overlay);
        // An overlay can only add restrictions, so it does not replace these keys.
        if edit::lifts_read_only(&overlay) {
            overlay.remove(Key::ReadOnly.name());
        }
        let earlier = |key| parse::get(&changes, key).or_else(|| parse::get(own, key));
        if let Some(more) = overlay.get_mut(Key::DisallowedTools.name()) {
            let lists = earlier(Key::DisallowedTools).into_iter().chain([&*more]);
            *more = lists.flat_map(|it| values::names(it, tools::SEPARATORS)).flatten().collect();
        }
        let permission = parse::get(&overlay, Key::Permission).zip(earlier(Key::Permission));
        if permission.is_some_and(|(new, old)| new != old) {
            let reason = "both the role and its overlay have it; write the new role by hand".into();
            return Err(BadKey { key: Key::Permission.name().into(), reason }.into());
        }
        changes.extend(overlay);
    }
    Ok(changes)
}

/// What can be read of an invalid role, so that its form starts from what its file says.
fn salvage(written: &Fields) -> Role {
    let mut role = Role::default();
    for (key, value) in written {
        parse::apply(&mut role, &Fields::from_iter([(key.clone(), value.clone())]), Dialect::Brood)
            .ok();
    }
    role
}

fn selected(selection: &Selection) -> Selected {
    match selection {
        Selection::None => Selected::Named(Vec::new()),
        Selection::All => Selected::All(true),
        Selection::Named(names) => Selected::Named(names.clone()),
    }
}

fn servers(role: &Role, written: &Fields) -> Vec<SelectedServer> {
    let found = role.mcp_servers.iter().cloned();
    let found = found.map(|McpSelection { scope, name, tools }| SelectedServer::Found {
        scope,
        name,
        tools,
    });
    let entries = match parse::get(written, Key::McpServers) {
        Some(Value::Array(entries)) => entries.as_slice(),
        entry => entry.map_or(&[][..], std::slice::from_ref),
    };
    let missing = entries
        .iter()
        .filter(|entry| entry.is_string())
        .flat_map(|entry| values::names(entry, &[',', '\n']).unwrap_or_default())
        .filter(|name| role.mcp_servers.iter().all(|it| it.name != *name));
    found.chain(missing.map(SelectedServer::Missing)).collect()
}
