//! The schemas that a script gives to `agent()`, read as Claude Code reads them.

use serde_json::{Map, Value, json};

/// Those whose value is a schema, or a list of them.
const NESTING: &str = "items prefixItems additionalItems unevaluatedItems contains \
    additionalProperties unevaluatedProperties propertyNames allOf anyOf oneOf not if then else \
    contentSchema";

/// Those whose value is a schema for each of several names.
const NAMING: &str = "properties patternProperties $defs definitions dependentSchemas dependencies";

const OTHERS: &str = "type enum const required dependentRequired nullable format pattern minLength \
    maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems \
    uniqueItems minContains maxContains minProperties maxProperties title description default \
    examples deprecated readOnly writeOnly contentEncoding contentMediaType";

/// Spells `nullable` as JSON Schema does, and refuses what would never be checked or never fit.
pub fn prepare(schema: &mut Value) -> Result<(), String> {
    if schema["type"] != "object" {
        return Err(r#"a `schema` needs `type: "object"` at its root"#.into());
    }
    visit(schema)
}

fn visit(schema: &mut Value) -> Result<(), String> {
    let schema = match schema {
        Value::Object(schema) => schema,
        Value::Array(schemas) => return schemas.iter_mut().try_for_each(visit),
        _ => return Ok(()),
    };
    check_required(schema)?;
    if schema.shift_remove("nullable") == Some(true.into())
        && let Some(kind) = schema.get_mut("type").filter(|it| it.is_string())
    {
        *kind = json!([kind, "null"]);
    }
    for (keyword, value) in schema {
        let is_in = |list: &str| list.split(' ').any(|it| it == keyword);
        if is_in(NESTING) {
            visit(value)?;
        } else if is_in(NAMING) {
            value.as_object_mut().into_iter().flat_map(Map::values_mut).try_for_each(visit)?;
        } else if !is_in(OTHERS) && !keyword.starts_with('$') {
            return Err(format!("its `schema` has the unknown keyword {keyword:?}"));
        }
    }
    Ok(())
}

fn check_required(schema: &Map<String, Value>) -> Result<(), String> {
    let is_closed = schema.get("additionalProperties") == Some(&false.into())
        && !schema.contains_key("patternProperties");
    let required = schema.get("required").and_then(Value::as_array).filter(|_| is_closed);
    let is_forbidden = |key: &&str| schema.get("properties").and_then(|it| it.get(key)).is_none();
    match required.into_iter().flatten().filter_map(Value::as_str).find(is_forbidden) {
        Some(key) => Err(format!("its `schema` both requires and forbids {key:?}")),
        None => Ok(()),
    }
}
