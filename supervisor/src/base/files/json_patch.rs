//! Adds to a JSON file, and keeps its comments and layout.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Map, Value};

use super::settings::lenient;

/// JavaScript writes half of a surrogate pair where it cuts a text, and the parser refuses that. So
/// the start of each such escape is swapped for a harmless one meanwhile.
const SURROGATE: (&str, &str) = ("\\ud", "\\u0000\u{fdd0}");

/// `text` with `entries` set in the object that `keys` lead to.
pub fn insert(text: &str, keys: &[&str], entries: &Map<String, Value>) -> Result<String, String> {
    let text = text.replace(SURROGATE.0, SURROGATE.1);
    let root = CstRootNode::parse(&text, &lenient())
        .map_err(|error| format!("it is not JSON: {error}"))?;
    let mut object = root.object_value_or_create().ok_or("it is not a JSON object")?;
    for key in keys {
        object =
            object.object_value_or_create(key).ok_or(format!("its `{key}` is not an object"))?;
    }
    for (name, value) in entries {
        match object.get(name) {
            Some(property) => property.set_value(input(value)),
            None => drop(object.append(name, input(value))),
        }
    }
    Ok(root.to_string().replace(SURROGATE.1, SURROGATE.0))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}
