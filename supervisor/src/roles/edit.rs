//! The new text of a role file, with only what was asked changed.

use std::collections::BTreeSet;

use brood_protocol::api::{Error, ErrorCode};
use serde_json::Value;

use super::keys::Key;
use super::{Dialect, Fields, Role, parse, permissions, values, yaml};
use crate::base::files::toml_patch;

pub const EMPTY_FILE: &str = "---\n---\n";

/// Applies `changes`, where null removes a key, and gives the text and the role that it holds.
pub fn change(
    stem: &str,
    text: &str,
    dialect: Dialect,
    changes: &Fields,
) -> Result<(String, Role), Error> {
    let mut expected = parse::fields(text, dialect).map_err(invalid)?;
    // A client that sends back all that it read has asked only for what differs.
    let stored = |key: &str| parse::get(&expected, Key::of(key)?);
    let changes = changes.clone().into_iter().filter(|(key, value)| stored(key) != Some(value));
    let changes = &with_model_and_level_apart(changes.collect(), &expected, dialect);
    let mut checked: Fields = Fields::clone(changes);
    // Any key that the file has can be removed, a misspelt one above all.
    checked.retain(|key, value| !(value.is_null() && expected.contains_key(key)));
    parse::check(&checked)?;
    if let Some(key) = changes.keys().find(|key| stored(key).is_some_and(|it| is_unshown(key, it)))
    {
        let reason =
            "it holds definitions for another tool, which this would erase; edit the file by hand";
        return Err(bad_key(key, reason));
    }
    let mut text = text.to_owned();
    for (written, value) in spelled(changes, &expected, dialect) {
        if expected.get(&written) == Some(&value) {
            continue;
        }
        let is_prompt = Key::of(&written) == Some(Key::Prompt);
        text = match dialect {
            Dialect::Codex => {
                let patch = |value| Fields::from_iter([(written.clone(), value)]);
                // A table is replaced, where a merge would keep its other entries.
                if value.is_object() {
                    text = toml_patch::merge(&text, &patch(Value::Null), |path| path.is_empty())?;
                }
                toml_patch::merge(&text, &patch(value.clone()), |path| path.is_empty())?
            }
            _ if is_prompt => yaml::set(&text, &written, &Value::Null)
                .and_then(|text| yaml::set_body(&text, value.as_str().unwrap_or_default()))
                .map_err(invalid)?,
            _ => yaml::set(&text, &written, &value).map_err(invalid)?,
        };
        // The result is read back, since a layout that fools the editor must not cost a key.
        let mut found = parse::fields(&text, dialect).map_err(invalid)?;
        let now = found.remove(&written);
        expected.remove(&written);
        if found != expected || value.is_null() && now.is_some() {
            return Err(bad_key(&written, "it cannot be changed alone; edit the file by hand"));
        }
        expected.extend(now.map(|value| (written, value)));
    }
    let role = parse::define(&parse::name(stem, &expected, dialect), &expected, dialect)?;
    if role.read_only && lifts_read_only(changes) {
        let reason = "its `permission_mode` or `sandbox_mode` still says read-only";
        return Err(bad_key(Key::ReadOnly.name(), reason));
    }
    Ok((text, role))
}

/// pi's `model: ID:LEVEL` holds two values, and a change to one must keep the other.
fn with_model_and_level_apart(mut changes: Fields, stored: &Fields, dialect: Dialect) -> Fields {
    let joined = |fields| parse::split_level(parse::get(fields, Key::Model)?.as_str()?, dialect);
    let Some((id, level)) = joined(stored) else { return changes };
    let has = |fields, key| parse::get(fields, key).is_some();
    let keeps_level = has(&changes, Key::Model) && joined(&changes).is_none();
    match (has(&changes, Key::Model), has(&changes, Key::Thinking)) {
        (false, true) => changes.insert(Key::Model.name().into(), id.into()),
        (true, false) if keeps_level && !has(stored, Key::Thinking) => {
            changes.insert(Key::Thinking.name().into(), serde_json::json!(level))
        }
        _ => None,
    };
    changes
}

/// Whether the file's own tool would still take the file with this change in it.
pub fn suits(dialect: Dialect, key: Key, value: &Value) -> bool {
    use Dialect::{Brood, Codex, Gemini, OpenCode, Pi};
    match (dialect, key) {
        (Brood, _) | (_, Key::Name | Key::Description | Key::Prompt) => true,
        _ if value.is_null() => true,
        (Pi | OpenCode, Key::Model) => true,
        (_, Key::Model) => !value.as_str().is_some_and(|it| it.contains('/')),
        (_, Key::McpServers | Key::LoadMcp) => false,
        // These two refuse a key that they do not know.
        (Codex, key) => key == Key::Thinking,
        (Gemini, key) => matches!(key, Key::Tools | Key::MaxTurns),
        _ => true,
    }
}

pub fn lifts_read_only(changes: &Fields) -> bool {
    parse::get(changes, Key::ReadOnly).is_some_and(|it| values::flag(it) == Ok(false))
}

/// Keys that mean in a file of brood's own what `fields` mean in `dialect`, or else less.
pub fn translated(fields: &Fields, dialect: Dialect) -> Result<Fields, Error> {
    let (original, mut own) =
        (parse::define("copy", fields, dialect).map_err(invalid)?, own_fields(fields));
    own.retain(|key, _| !matches!(Key::of(key), Some(Key::Name | Key::Mode)));
    own.insert(Key::Model.name().into(), original.model.clone().into());
    own.insert(Key::Thinking.name().into(), serde_json::json!(original.thinking));
    if original.mcp_servers.is_empty() {
        let names = Some(original.unscoped_servers.clone()).filter(|it| !it.is_empty());
        own.insert(Key::McpServers.name().into(), names.into());
    }
    if !original.load_mcp && dialect != Dialect::Brood {
        // What another tool implies, a role of brood's own must say.
        let implied =
            original.server_tools.iter().map(|it| &it.server).chain(&original.unscoped_servers);
        let implied: BTreeSet<_> = implied.collect();
        if !implied.is_empty() {
            own.insert(Key::McpServers.name().into(), serde_json::json!(implied));
            own.insert(Key::LoadMcp.name().into(), true.into());
        }
    }
    if let Some(tools) = own.get_mut(Key::Tools.name()).filter(|it| it.is_null()) {
        *tools = Value::Array(Vec::new());
    }
    own.retain(|_, value| !value.is_null());
    match parse::define("copy", &own, Dialect::Brood).map_err(invalid)?.wider_than(&original) {
        Some(key) => Err(bad_key(key, "it would allow more in a copy; write the new role by hand")),
        None => Ok(own),
    }
}

/// A role's keys by brood's names, without those that only another tool reads.
pub fn own_fields(fields: &Fields) -> Fields {
    let shown = fields.iter().filter(|(key, value)| !is_unshown(key, value));
    shown.filter_map(|(key, value)| Some((Key::of(key)?.name().into(), value.clone()))).collect()
}

/// Another tool's own tables: its settings for skills, and its servers, which may hold a key.
fn is_unshown(key: &str, value: &Value) -> bool {
    let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    match Key::of(key) {
        Some(Key::McpServers) => {
            entries.iter().filter_map(Value::as_object).any(|it| it.values().any(Value::is_object))
        }
        Some(Key::Skills) => value.is_object(),
        _ => false,
    }
}

/// The keys to write for `changes`, as this file and its dialect spell them.
fn spelled(changes: &Fields, stored: &Fields, dialect: Dialect) -> Vec<(String, Value)> {
    let spellings = |key| stored.keys().filter(move |it| Key::of(it) == Some(key)).cloned();
    let mut writes = Vec::new();
    for (key, value) in changes.iter().filter_map(|(key, value)| Some((Key::of(key)?, value))) {
        // Another dialect's key for the same thing must not overrule the change.
        let is_on = values::flag(value).unwrap_or(!value.is_null());
        let (rival, agreeing) = match key {
            Key::Enabled => (Some(Key::Disable), !is_on && !value.is_null()),
            Key::Skills => (Some(Key::LoadSkills), is_on),
            Key::Extensions => (Some(Key::LoadExtensions), is_on),
            _ => (None, false),
        };
        writes.extend(rival.into_iter().flat_map(spellings).map(|it| (it, agreeing.into())));
        if key == Key::Enabled && spellings(Key::Disable).count() > spellings(key).count() {
            continue;
        }
        if key == Key::Timeout {
            writes.extend(spellings(Key::TimeoutMins).map(|it| (it, Value::Null)));
        }
        let mut present = spellings(key);
        let written = present.next().unwrap_or_else(|| new_key(key, dialect).into());
        writes.extend(present.map(|other| (other, Value::Null)));
        let value = match key {
            Key::Tools | Key::DisallowedTools => {
                tools_in(dialect, key, value, stored.get(&written))
            }
            _ => value.clone(),
        };
        writes.push((written, value));
    }
    writes
}

/// The spelling that the file's own tool reads too, where it has one.
fn new_key(key: Key, dialect: Dialect) -> &'static str {
    match (dialect, key) {
        (Dialect::Claude, Key::DisallowedTools) => "disallowedTools",
        (Dialect::Claude, Key::MaxTurns) => "maxTurns",
        (Dialect::Claude, Key::Thinking) => "effort",
        (Dialect::Codex, Key::Prompt) => "developer_instructions",
        (Dialect::Codex, Key::Thinking) => "model_reasoning_effort",
        (Dialect::OpenCode, Key::MaxTurns) => "steps",
        _ => key.name(),
    }
}

fn tools_in(dialect: Dialect, key: Key, value: &Value, stored: Option<&Value>) -> Value {
    let names = values::names(value, &[',']).ok().filter(|_| !value.is_null());
    let Some(names) = names else { return value.clone() };
    if dialect == Dialect::OpenCode && key == Key::Tools {
        let none = || Fields::from_iter([("*".to_owned(), Value::Bool(false))]);
        let switches = stored.and_then(Value::as_object).cloned().unwrap_or_else(none);
        return permissions::switched_to(&names, switches).into();
    }
    names.iter().map(|name| dialect.spell(name)).collect()
}

fn bad_key(key: &str, reason: &str) -> Error {
    parse::BadKey { key: key.into(), reason: reason.into() }.into()
}

fn invalid(reason: impl ToString) -> Error {
    ErrorCode::InvalidRole.with(reason)
}
