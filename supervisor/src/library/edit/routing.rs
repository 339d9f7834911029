//! Where each change to a role must be written to take effect.

use brood_protocol::api::{FileScope, Source};
use serde_json::Value;

use crate::resources::Found;
use crate::roles::keys::Key;
use crate::roles::{Dialect, Fields, Role, edit, parse};

#[derive(Default)]
pub struct Routed {
    /// For the role's own file or table.
    pub own: Option<Fields>,
    pub overlays: Vec<(FileScope, Fields)>,
}

impl Routed {
    pub fn overlay(&mut self, scope: FileScope) -> &mut Fields {
        let index = self.overlays.iter().position(|it| it.0 == scope).unwrap_or_else(|| {
            self.overlays.push((scope, Fields::new()));
            self.overlays.len() - 1
        });
        &mut self.overlays[index].1
    }
}

/// `own` has the role's own keys, and `overlays` are weakest first.
pub fn route(
    entry: &Found<Role>,
    own: &Fields,
    overlays: &[(Source, &Fields)],
    changes: &Fields,
) -> Routed {
    let mut changes = changes.clone();
    // Another tool's file may imply the switch, which a list with scopes does not.
    if parse::get(&changes, Key::McpServers).is_some()
        && parse::get(&changes, Key::LoadMcp).is_none()
    {
        let is_on = entry.item.as_ref().is_some_and(|role| role.load_mcp);
        changes.insert(Key::LoadMcp.field(), is_on.into());
    }
    let is_built_in = entry.listing.source == Source::Builtin;
    let dialect = entry.listing.path.as_deref().map(Dialect::of).unwrap_or_default();
    let mut routed = Routed::default();
    for (name, value) in changes {
        let key = Key::of(&name);
        let sets_it = |fields| key.is_some_and(|key| parse::get(fields, key).is_some());
        let overlay =
            overlays.iter().rev().filter(|it| sets_it(it.1)).find_map(|it| scope_of(it.0));
        let is_foreign = key.is_some_and(|key| !edit::suits(dialect, key, &value));
        let beside_file = scope_of(entry.listing.source).filter(|_| is_foreign);
        let Some(scope) = overlay.or(beside_file).or(is_built_in.then_some(FileScope::Global))
        else {
            routed.own.get_or_insert_default().insert(name, value);
            continue;
        };
        // Removing a key from an overlay would only uncover the role's own value.
        let uncovers = value.is_null() && sets_it(own);
        let value = match key {
            Some(Key::Model | Key::Thinking) if uncovers => "inherit".into(),
            Some(Key::Tools) if uncovers => "*".into(),
            _ if uncovers && !is_built_in => {
                routed.own.get_or_insert_default().insert(name.clone(), Value::Null);
                value
            }
            _ => value,
        };
        routed.overlay(scope).insert(name, value);
    }
    routed
}

pub fn scope_of(source: Source) -> Option<FileScope> {
    match source {
        Source::Global => Some(FileScope::Global),
        Source::Project => Some(FileScope::Project),
        Source::Builtin | Source::Session => None,
    }
}
