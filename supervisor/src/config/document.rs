//! A config file as clients see and change it: JSON without secrets, over TOML that keeps its
//! comments.

use brood_protocol::api::Error;
use serde_json::{Map, Value};

use crate::base::files::same_word;
use crate::base::files::toml_patch::{self, camel_case};
use crate::base::secrets::{MASK, is_reference};

/// What a valid config file says, in the socket's spelling, without any secret.
pub fn masked(text: &str) -> Map<String, Value> {
    show(&toml::from_str(text).unwrap_or_default(), &[])
}

fn show(table: &Map<String, Value>, path: &[&str]) -> Map<String, Value> {
    // A role's overlay may spell one key in two ways, and then both count.
    let spelled = |key: &String| {
        let has_twin = || table.keys().any(|it| it != key && same_word(it, key));
        if holds_fields(path) && !has_twin() { camel_case(key) } else { key.clone() }
    };
    let shown = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::Object(inner) => show(inner, &[path, &[key]].concat()).into(),
            Value::String(text) if is_secret(path, key, text) => MASK.into(),
            other => other.clone(),
        };
        (spelled(key), value)
    };
    // JSON reads TOML's `inf` as null, which would remove the key if it were sent back.
    table.iter().filter(|(_, value)| !value.is_null()).map(shown).collect()
}

fn is_secret(path: &[&str], key: &str, text: &str) -> bool {
    match path {
        ["providers", _] if same_word(key, "base_url") => text.contains(['@', '?', '#', '!']),
        ["providers", _] => same_word(key, "api_key") && !is_reference(text),
        ["providers", _, "headers"] => !is_reference(text),
        _ => false,
    }
}

/// Whether the keys of the table at `path` are brood's own, and not names that the user chose.
fn holds_fields(path: &[&str]) -> bool {
    matches!(
        path,
        [] | ["limits" | "sandbox"]
            | ["providers" | "models" | "roles", _]
            | ["models", _, "price"]
            | ["sandbox", "mcp", _]
    )
}

/// Merges `patch` into a config file. Null removes a key, and a mask changes nothing.
pub fn merge(text: &str, patch: &Map<String, Value>) -> Result<String, Error> {
    toml_patch::merge(text, patch, holds_fields)
}
