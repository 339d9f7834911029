//! Converts arguments that a model wrote in the wrong JSON type, where the schema leaves no doubt.

use serde_json::{Number, Value};

use super::shape;

/// How many references and alternatives are followed for one value. A schema can refer to itself.
const MAX_SCHEMAS: usize = 64;
const MAX_DEPTH: usize = 16;

/// `arguments` in the types that `schema` asks for, if that changes any.
pub fn arguments(schema: &str, arguments: &str) -> Option<String> {
    let mut value = parse(arguments)?;
    let root = serde_json::from_str(schema).ok()?;
    convert(&root, vec![&root], &mut value, MAX_DEPTH).then(|| value.to_string())
}

fn parse(text: &str) -> Option<Value> {
    shape::check_values(text.as_bytes()).ok()?;
    serde_json::from_str(text).ok()
}

/// Makes `value` fit one of `schemas`, and says whether it changed anything.
fn convert(root: &Value, schemas: Vec<&Value>, value: &mut Value, depth: usize) -> bool {
    let Some(choices) = alternatives(root, schemas).filter(|_| depth > 0) else { return false };
    let fits = |value: &Value| choices.iter().any(|schema| takes(schema, value));
    let mut is_changed = false;
    if !fits(value)
        && let Some(converted) = readings(value).into_iter().find(fits)
    {
        (*value, is_changed) = (converted, true);
    }
    let fitting: Vec<_> = choices.into_iter().filter(|schema| takes(schema, value)).collect();
    let mut descend = |inner: &mut Value, schema_of: &dyn Fn(&Value) -> &Value| {
        let schemas = fitting.iter().map(|schema| schema_of(schema)).collect();
        is_changed |= convert(root, schemas, inner, depth - 1);
    };
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                descend(field, &|it| {
                    it["properties"].get(name).unwrap_or(&it["additionalProperties"])
                });
            }
        }
        Value::Array(items) => {
            for (place, item) in items.iter_mut().enumerate() {
                descend(item, &|it| it["prefixItems"].get(place).unwrap_or(&it["items"]));
            }
        }
        _ => {}
    }
    is_changed
}

/// The schemas that name a type, behind any references and choices. `None` if any type would do.
fn alternatives<'a>(root: &'a Value, mut open: Vec<&'a Value>) -> Option<Vec<&'a Value>> {
    let mut typed = Vec::new();
    for _ in 0..MAX_SCHEMAS {
        let Some(schema) = open.pop() else { return Some(typed) };
        if ["type", "enum", "const"].iter().any(|key| schema.get(key).is_some()) {
            typed.push(schema);
        } else if let Some(reference) = schema["$ref"].as_str() {
            open.push(root.pointer(reference.strip_prefix('#')?)?);
        } else if *schema != false {
            open.extend(["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].as_array())?);
        }
    }
    None
}

/// Whether `value` has a type that `schema` allows.
fn takes(schema: &Value, value: &Value) -> bool {
    let is_named = |name: &Value| match (name.as_str(), value) {
        (Some("integer"), Value::Number(number)) => !number.is_f64(),
        (Some("number"), Value::Number(_))
        | (Some("string"), Value::String(_))
        | (Some("boolean"), Value::Bool(_))
        | (Some("array"), Value::Array(_))
        | (Some("object"), Value::Object(_))
        | (Some("null"), Value::Null) => true,
        _ => false,
    };
    match (&schema["type"], &schema["enum"]) {
        (Value::Array(names), _) => names.iter().any(is_named),
        (Value::Null, Value::Array(values)) => values.contains(value),
        (Value::Null, _) => schema["const"] == *value,
        (name, _) => is_named(name),
    }
}

/// The other values that `value` may stand for, closest first. None of them loses anything.
fn readings(value: &Value) -> Vec<Value> {
    let alone = || Value::Array(vec![value.clone()]);
    match value {
        Value::String(text) => {
            let parsed = match text.trim() {
                // As Python writes them.
                "True" => Some(true.into()),
                "False" => Some(false.into()),
                text => parse(text).filter(|it| !it.is_string()),
            };
            let whole = parsed.as_ref().and_then(Value::as_number).and_then(whole_number);
            // This may be several items, or none.
            let is_one_item = !text.trim().is_empty()
                && !text.contains([',', '\n', '['])
                && parsed != Some(Value::Null);
            // A long integer would be rounded.
            let is_exact = |it: &Value| !it.is_f64() || text.contains(['.', 'e', 'E']);
            let parsed = parsed.filter(is_exact);
            [parsed, whole, is_one_item.then(alone)].into_iter().flatten().collect()
        }
        // How a fraction was spelled is lost, and 1.10 is not the text "1.1".
        Value::Number(number) if number.is_f64() => {
            whole_number(number).into_iter().chain([alone()]).collect()
        }
        Value::Number(_) | Value::Bool(_) => vec![value.to_string().into(), alone()],
        Value::Object(_) => vec![alone()],
        Value::Null | Value::Array(_) => Vec::new(),
    }
}

fn whole_number(number: &Number) -> Option<Value> {
    const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let float = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < MAX_EXACT)?;
    Some((float as i64).into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn converted(schema: Value, value: Value) -> Option<Value> {
        let definitions = json!({"count": {"type": "integer"}, "loop": {"$ref": "#/$defs/loop"}});
        let schema = json!({"type": "object", "properties": {"a": schema}, "$defs": definitions});
        let text = arguments(&schema.to_string(), &json!({"a": value}).to_string())?;
        Some(serde_json::from_str::<Value>(&text).unwrap()["a"].take())
    }

    fn of(kind: &str) -> Value {
        json!({"type": kind})
    }

    #[test]
    fn converts_what_can_mean_only_one_thing() {
        let list = |kind| json!({"type": "array", "items": of(kind)});
        for (schema, written, meant) in [
            (of("integer"), json!(" 2"), json!(2)),
            (of("integer"), json!("2.0"), json!(2)),
            (of("integer"), json!(2.0), json!(2)),
            (of("number"), json!("0.5"), json!(0.5)),
            (of("boolean"), json!("False"), json!(false)),
            (of("string"), json!(404), json!("404")),
            (list("integer"), json!(r#"["1", 2]"#), json!([1, 2])),
            (list("string"), json!("a.txt"), json!(["a.txt"])),
            (json!({"enum": [1, 2]}), json!("2"), json!(2)),
            (json!({"anyOf": [{"$ref": "#/$defs/count"}, of("null")]}), json!("7"), json!(7)),
        ] {
            assert_eq!(converted(schema, written), Some(meant));
        }
        let twice = json!(r#"{"a":1}"#).to_string();
        assert_eq!(arguments(r#"{"type":"object"}"#, &twice).unwrap(), r#"{"a":1}"#);
    }

    #[test]
    fn leaves_what_fits_or_is_in_doubt() {
        for (schema, written) in [
            (json!({"type": ["integer", "string"]}), json!("2")),
            (json!({"anyOf": [of("integer"), {}]}), json!("2")),
            (json!({"$ref": "#/$defs/loop"}), json!("2")),
            (of("integer"), json!("2.5")),
            (of("integer"), json!("007")),
            (of("number"), json!("123456789012345678901234567890")),
            (of("boolean"), json!("yes")),
            (of("boolean"), json!(1)),
            (of("string"), json!(1.10)),
            (of("string"), json!({"b": 1})),
            (of("array"), json!("a.txt, b.txt")),
            (of("array"), Value::Null),
        ] {
            assert_eq!(converted(schema, written.clone()), None, "{written}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_value_comes_back_from_its_text_and_is_then_left_alone(
            (count, flag, words) in any::<(i64, bool, Vec<String>)>(),
        ) {
            let list = json!({"type": "array", "items": of("string")});
            let fields = json!({"count": of("integer"), "flag": of("boolean"), "words": list});
            let schema = json!({"type": "object", "properties": fields});
            let meant = json!({"count": count, "flag": flag, "words": words});
            let written = json!({
                "count": count.to_string(), "flag": flag.to_string(), "words": json!(words).to_string(),
            });
            prop_assert_eq!(converted(schema.clone(), written.to_string().into()), Some(meant.clone()));
            prop_assert_eq!(converted(schema, meant), None);
        }
    }
}
