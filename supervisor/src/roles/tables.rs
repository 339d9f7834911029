//! Roles that are entries in another tool's settings file, and not files of their own.

use std::path::{Path, PathBuf};

use brood_protocol::api::Listing;
use serde_json::Value;

use super::keys::Key;
use super::{Dialect, Fields, Role, parse};
use crate::base::files::{self, Scan};
use crate::resources::other_tools::Holds;
use crate::resources::{Folders, Found};

/// An entry of OpenCode's, which that lays over its other definitions of the role. Its restrictions
/// bind those with no trust.
#[derive(Clone)]
pub struct RoleOverride {
    pub name: String,
    pub path: PathBuf,
    pub fields: Fields,
}

pub fn overrides(scan: &mut Scan, folders: &Folders) -> Vec<RoleOverride> {
    let restricts = |key: &str| {
        use Key::{Disable, MaxTurns, Permission, Tools};
        matches!(Key::of(key), Some(Tools | Permission | MaxTurns | Disable))
    };
    let all = entries(scan, folders).into_iter().filter(|it| it.dialect == Dialect::OpenCode);
    all.filter_map(|Entry { name, path, mut fields, .. }| {
        fields.retain(|key, _| restricts(key));
        (!fields.is_empty()).then_some(RoleOverride { name, path, fields })
    })
    .collect()
}

struct Entry {
    name: String,
    path: PathBuf,
    dialect: Dialect,
    fields: Fields,
}

/// Weakest first.
fn entries(scan: &mut Scan, folders: &Folders) -> Vec<Entry> {
    let mut entries = Vec::new();
    for file in folders.others(|it| matches!(it, Holds::Roles(_))) {
        let Holds::Roles(key) = file.row.holds else { continue };
        let Some(Value::Object(table)) = file.setting(scan, key) else { continue };
        let is_toml = file.row.name.ends_with(".toml");
        let dialect = if is_toml { Dialect::Codex } else { Dialect::OpenCode };
        for (name, entry) in table {
            let Value::Object(fields) = entry else { continue };
            entries.push(Entry { name, path: file.path.clone(), dialect, fields });
        }
    }
    entries.reverse();
    entries
}

/// Adds them to `roles`, in place of any role that came from a file which an entry names.
pub fn discover(scan: &mut Scan, folders: &Folders, roles: &mut Vec<Found<Role>>) {
    for Entry { name, path, dialect, mut fields } in entries(scan, folders) {
        let mut read = |name: &str| {
            let path = path.with_file_name(name);
            roles.retain(|it| it.listing.path.as_ref() != Some(&path));
            named_file(scan, &path, folders.root())
        };
        let filled = fill_in(&mut fields, dialect, &mut read);
        let is_its_file = |it: &&mut Found<Role>| {
            it.listing.name == name && it.own_file().is_some_and(|it| Dialect::of(it) == dialect)
        };
        let its_file = roles.iter_mut().rev().find(is_its_file);
        if let Some(found) = its_file.filter(|_| dialect == Dialect::OpenCode && filled.is_ok()) {
            complete(found, fields);
            continue;
        }
        let is_described = parse::get(&fields, Key::Description).is_some();
        let no_role = parse::not_a_subagent(&fields)
            .or((filled.is_ok() && !is_described).then_some(
                "it has no `description`, so it only adjusts that tool's agent of that name",
            ));
        if let Some(reason) = no_role {
            scan.skip(&path, format!("{name}: {reason}"));
            continue;
        }
        let role = filled
            .and_then(|()| parse::define(&name, &fields, dialect).map_err(|it| it.to_string()));
        roles.push(Found::new(name, folders.source, Some(path), role).fixed());
    }
}

/// Gives a role of OpenCode's what its file leaves to the `entry` of its name.
fn complete(found: &mut Found<Role>, mut entry: Fields) {
    let Listing { name, source, path, .. } = found.listing.clone();
    let text = path.as_deref().and_then(|it| files::read(it).ok());
    let Some(own) = text.and_then(|it| parse::fields(&it, Dialect::OpenCode).ok()) else { return };
    // Its restrictions come as a `RoleOverride`.
    entry.retain(|key, _| {
        use Key::{Description, Model, Prompt, Thinking};
        let is_left = |key| parse::get(&own, key).is_none();
        Key::of(key)
            .is_some_and(|it| matches!(it, Description | Prompt | Model | Thinking) && is_left(it))
    });
    if !entry.is_empty() {
        entry.extend(own);
        let role = parse::define(&name, &entry, Dialect::OpenCode).map_err(|it| it.to_string());
        *found = Found::new(name, source, path, role);
    }
}

/// Brings in Codex's `config_file` and OpenCode's `{file:PATH}`.
fn fill_in(
    fields: &mut Fields,
    dialect: Dialect,
    read: &mut impl FnMut(&str) -> Result<String, String>,
) -> Result<(), String> {
    if let Some(Value::String(name)) = fields.remove("config_file") {
        let more = parse::fields(&read(&name)?, dialect).map_err(|it| format!("{name}: {it}"))?;
        for (key, value) in more {
            fields.entry(key).or_insert(value);
        }
    }
    if let Some(Value::String(prompt)) = fields.get_mut("prompt")
        && let Some(name) = prompt.trim().strip_prefix("{file:").and_then(|it| it.strip_suffix('}'))
    {
        *prompt = read(name)?;
    }
    Ok(())
}

/// A trusted role's prompt may change freely, so a project's must not come from outside it.
fn named_file(scan: &mut Scan, path: &Path, project: Option<&Path>) -> Result<String, String> {
    let path: PathBuf = path.components().collect();
    let fault = |why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    let text = scan.read(&path).ok_or_else(|| fault(&"there is no such file"))?;
    if project.is_some_and(|root| !path.canonicalize().is_ok_and(|it| it.starts_with(root))) {
        return Err(fault(&"it is outside the project"));
    }
    text.map_err(|error| fault(&error))
}
