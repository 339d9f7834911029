//! Adds to a JSON file, and keeps its comments and layout.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use super::settings::lenient;

/// `text` with `name` added to the object at the top-level `key`.
pub fn insert(text: &str, key: &str, name: &str, value: &Value) -> Result<String, String> {
    let root =
        CstRootNode::parse(text, &lenient()).map_err(|error| format!("it is not JSON: {error}"))?;
    let top = root.object_value_or_create().ok_or("it is not a JSON object")?;
    let object = top.object_value_or_create(key).ok_or(format!("its `{key}` is not an object"))?;
    object.append(name, input(value));
    Ok(root.to_string())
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
