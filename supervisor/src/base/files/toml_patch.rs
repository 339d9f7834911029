//! Changes a TOML file by a JSON patch, and keeps its comments and layout.

use brood_protocol::api::{Error, ErrorCode};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike};

use super::{Fault, same_word};
use crate::base::secrets::MASK;

/// Whether the keys of the table at a path are brood's own, and not names that the user chose.
/// Only those are respelled.
pub type HoldsFields = fn(&[&str]) -> bool;

/// Merges `patch` into TOML text. Null removes a key, and a mask changes nothing.
pub fn merge(
    text: &str,
    patch: &Map<String, Value>,
    holds_fields: HoldsFields,
) -> Result<String, Error> {
    let mut document = parse(text)?;
    merge_table(document.as_table_mut(), patch, &[], false, holds_fields)?;
    Ok(document.to_string())
}

pub fn parse(text: &str) -> Result<DocumentMut, Error> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let fault = Fault::at(text, error.span().unwrap_or_default().start, error.message());
        ErrorCode::InvalidConfig.with(format!("the file is not TOML, so edit it by hand: {fault}"))
    })
}

fn merge_table(
    table: &mut dyn TableLike,
    patch: &Map<String, Value>,
    path: &[&str],
    is_inline: bool,
    holds_fields: HoldsFields,
) -> Result<(), Error> {
    for (key, value) in patch {
        let present =
            || table.iter().map(|(it, _)| it).find(|it| same_word(it, key)).map(String::from);
        let key = if holds_fields(path) && !table.contains_key(key) {
            present().unwrap_or_else(|| snake_case(key))
        } else {
            key.clone()
        };
        match value {
            Value::Null => drop(table.remove(&key)),
            Value::String(text) if text == MASK && table.contains_key(&key) => {}
            Value::String(text) if text == MASK => {
                return Err(ErrorCode::InvalidParams
                    .with(format!("`{key}` is a mask; give its real value")));
            }
            Value::Object(inner) => {
                let item = table.entry(&key).or_insert(Item::None);
                if !item.is_table_like() {
                    let mut section = Table::new();
                    section.set_implicit(true);
                    *item = if is_inline { InlineTable::new().into() } else { section.into() };
                }
                let is_inline = item.is_inline_table();
                if let Some(table) = item.as_table_like_mut() {
                    merge_table(table, inner, &[path, &[&key]].concat(), is_inline, holds_fields)?;
                }
            }
            other => replace(table.entry(&key).or_insert(Item::None), other),
        }
    }
    Ok(())
}

/// Keeps the comment after the old value, and the old spelling if the meaning is the same.
fn replace(item: &mut Item, value: &Value) {
    let mut new = to_toml(value);
    if let Some(old) = item.as_value() {
        let read = toml::from_str::<Map<String, Value>>(&format!("value = {old}"));
        if read.is_ok_and(|it| it.get("value") == Some(value)) {
            return;
        }
        if let Some((new, old)) = new.as_array_mut().zip(old.as_array()) {
            keep_layout(new, old);
        }
        *new.decor_mut() = old.decor().clone();
    }
    *item = new.into();
}

/// The comment after an item is stored before the next one, so layout goes by position.
fn keep_layout(new: &mut toml_edit::Array, old: &toml_edit::Array) {
    let text = |raw: Option<&toml_edit::RawString>| {
        raw.and_then(|it| it.as_str()).unwrap_or_default().to_owned()
    };
    let gaps: Vec<_> = old
        .iter()
        .map(|item| text(item.decor().prefix()))
        .chain([text(Some(old.trailing()))])
        .collect();
    let mut gaps = gaps.into_iter();
    if !gaps.clone().any(|gap| gap.contains('#')) {
        return;
    }
    new.iter_mut()
        .for_each(|item| item.decor_mut().set_prefix(gaps.next().unwrap_or_else(|| "\n".into())));
    new.set_trailing(
        gaps.chain(["\n".into()])
            .filter(|gap| gap.contains('#') || gap == "\n")
            .collect::<String>(),
    );
    new.set_trailing_comma(!new.is_empty());
}

fn to_toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Null => "".into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(to_toml).collect(),
        Value::Object(map) => {
            map.iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, to_toml(it))).collect()
        }
    }
}

fn snake_case(key: &str) -> String {
    key.chars()
        .flat_map(|it| {
            it.is_ascii_uppercase().then_some('_').into_iter().chain([it.to_ascii_lowercase()])
        })
        .collect()
}

pub fn camel_case(key: &str) -> String {
    let capital = |word: &str| -> String {
        word.char_indices()
            .map(|(at, it)| if at == 0 { it.to_ascii_uppercase() } else { it })
            .collect()
    };
    key.split('_')
        .enumerate()
        .map(|(at, word)| if at == 0 { word.into() } else { capital(word) })
        .collect()
}
