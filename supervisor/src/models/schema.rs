//! A tool's JSON Schema, in a shape that every provider accepts.
//!
//! Adapting loses some of what a schema says. The tool still checks its own arguments.

use serde_json::{Map, Value, json};

/// Keywords whose value is a schema, or a list of them.
const NESTING: &[&str] =
    &["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"];
/// Keywords whose value is a schema for each of several names.
const NAMING: &[&str] = &["properties", "patternProperties", "$defs", "definitions"];

pub fn adapted(schema: &str) -> Map<String, Value> {
    let mut root: Map<String, Value> = serde_json::from_str(schema).unwrap_or_default();
    let mut properties = take_object(root.get_mut("properties"));
    // The root must be a plain object, so it takes the properties of all its alternatives.
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let Some(Value::Array(branches)) = root.shift_remove(keyword) else { continue };
        for mut branch in branches {
            let pointer = branch["$ref"].as_str().and_then(|it| it.strip_prefix("#/"));
            if let Some((table, name)) = pointer.and_then(|it| it.split_once('/')) {
                branch = root.get(table).map(|table| table[name].clone()).unwrap_or_default();
            }
            for (name, schema) in take_object(branch.get_mut("properties")) {
                let known = properties.entry(name).or_insert_with(|| schema.clone());
                if *known == schema {
                    continue;
                }
                match known.get_mut("anyOf") {
                    Some(Value::Array(choices)) => choices.push(schema),
                    _ => *known = json!({"anyOf": [known.take(), schema]}),
                }
            }
        }
    }
    for keyword in ["$schema", "$id", "enum", "const", "not"] {
        root.shift_remove(keyword);
    }
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    repair(&mut root);
    root
}

fn take_object(value: Option<&mut Value>) -> Map<String, Value> {
    value.and_then(Value::as_object_mut).map(std::mem::take).unwrap_or_default()
}

/// Rewrites what older drafts allowed and providers refuse.
fn repair(schema: &mut Map<String, Value>) {
    if schema.get("required").is_some_and(|required| !required.is_array()) {
        schema.shift_remove("required");
    }
    for bound in ["exclusiveMinimum", "exclusiveMaximum"] {
        if schema.get(bound).is_some_and(Value::is_boolean) {
            schema.shift_remove(bound);
        }
    }
    // Gemini ignores `const`.
    if !schema.contains_key("enum")
        && let Some(only) = schema.get("const").filter(|it| it.is_string())
    {
        schema.insert("enum".into(), json!([only]));
        schema.shift_remove("const");
    }
    let is_array = schema.get("type").is_some_and(|kind| {
        kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|it| it == "array"))
    });
    if is_array {
        let items = schema.entry("items").or_insert(Value::Null);
        match items {
            Value::Object(_) => {}
            Value::Array(tuple) if !tuple.is_empty() => *items = json!({"anyOf": tuple}),
            _ => *items = json!({}),
        }
    }
    for (keyword, value) in schema {
        let nested: Vec<_> = match value {
            Value::Object(named) if NAMING.contains(&keyword.as_str()) => {
                named.values_mut().collect()
            }
            _ if !NESTING.contains(&keyword.as_str()) => continue,
            Value::Array(list) => list.iter_mut().collect(),
            one => vec![one],
        };
        nested.into_iter().filter_map(Value::as_object_mut).for_each(repair);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapt(schema: &Value) -> Value {
        adapted(&schema.to_string()).into()
    }

    #[test]
    fn leaves_a_plain_schema_alone_whatever_its_properties_are_called() {
        let properties = json!({"required": {"type": "boolean"}, "not": {"type": "string"}});
        let schema = json!({"type": "object", "properties": properties, "required": ["not"]});
        assert_eq!(adapt(&schema), schema);
    }

    #[test]
    fn anything_becomes_an_object() {
        for schema in ["", "true", "{}", r#"{"$schema":"x","properties":null}"#] {
            assert_eq!(Value::from(adapted(schema)), json!({"type": "object", "properties": {}}));
        }
    }

    #[test]
    fn flattens_alternatives_and_repairs_arrays() {
        let schema = json!({"oneOf": [
            {"properties": {"op": {"const": "a"}, "list": {"type": "array", "required": true}}},
            {"properties": {"op": {"const": "b"}}, "required": ["op"]},
        ]});
        let properties = json!({
            "op": {"anyOf": [{"enum": ["a"]}, {"enum": ["b"]}]},
            "list": {"type": "array", "items": {}},
        });
        assert_eq!(adapt(&schema), json!({"type": "object", "properties": properties}));
    }
}
