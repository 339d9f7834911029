//! Roles that are entries in another tool's settings file, and not files of their own.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::keys::Key;
use super::{Dialect, Fields, Role, parse};
use crate::base::files::Scan;
use crate::resources::other_tools::Holds;
use crate::resources::{Folders, Found};

/// Adds them to `roles`, in place of any role that came from a file which an entry names.
pub fn discover(scan: &mut Scan, folders: &Folders, roles: &mut Vec<Found<Role>>) {
    for file in folders.others() {
        let Holds::Roles(key) = file.row.holds else { continue };
        let Some(Value::Object(table)) = file.setting(scan, key) else { continue };
        let is_toml = file.row.name.ends_with(".toml");
        let dialect = if is_toml { Dialect::Codex } else { Dialect::OpenCode };
        for (name, entry) in table {
            let Value::Object(mut fields) = entry else { continue };
            let mut read = |name: &str| {
                let path = file.path.with_file_name(name);
                roles.retain(|it| it.listing.path.as_ref() != Some(&path));
                named_file(scan, &path, folders.root())
            };
            let filled = fill_in(&mut fields, dialect, &mut read);
            let is_described = parse::get(&fields, Key::Description).is_some();
            let no_role = parse::not_a_subagent(&fields).or((filled.is_ok() && !is_described)
                .then_some("it has no `description`, so it only adjusts that tool's own agent"));
            if let Some(reason) = no_role {
                scan.skip(&file.path, format!("{name}: {reason}"));
                continue;
            }
            let role = filled
                .and_then(|()| parse::define(&name, &fields, dialect).map_err(|it| it.to_string()));
            roles.push(Found::new(name, folders.source, Some(file.path.clone()), role).fixed());
        }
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
