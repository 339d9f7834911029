//! Keeps `schema.json` and the reference page in step with the Rust types.
#![allow(clippy::unwrap_used)]

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use brood_protocol::api::{
    self, EVENT_METHOD, HOST_CALL_METHOD, HOST_CANCEL_METHOD, PROTOCOL_VERSION,
};
use brood_protocol::with_methods;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

fn schema() -> Value {
    // A client may leave out what it sends, and can count on what it is sent.
    let mut sent = SchemaSettings::draft2020_12().for_deserialize().into_generator();
    let mut received = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut methods = Map::new();
    macro_rules! describe {
        ($($name:literal: $params:ident => $result:ident,)*) => {$(
            let (params, result) = (sent.subschema_for::<api::$params>(), received.subschema_for::<api::$result>());
            methods.insert($name.into(), json!({ "params": params, "result": result }));
        )*};
    }
    with_methods!(describe);
    let notifications = json!({
        EVENT_METHOD: received.subschema_for::<api::Event>(),
        HOST_CALL_METHOD: received.subschema_for::<api::HostCall>(),
        HOST_CANCEL_METHOD: received.subschema_for::<api::HostCancel>(),
    });
    let mut definitions = received.take_definitions(true);
    definitions.extend(sent.take_definitions(true));
    definitions.sort_keys();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "brood's socket API",
        "protocolVersion": PROTOCOL_VERSION,
        "methods": methods,
        "notifications": notifications,
        "$defs": definitions,
    })
}

fn reference(schema: &Value) -> String {
    let mut page = "# Socket API reference\n\nGenerated from [`protocol/schema.json`](../protocol/schema.json). \
        [The socket API](socket.md) explains how these fit together.\nA `?` marks a field that may be absent.\n\n\
        ## Methods\n\n| Method | Params | Result |\n|---|---|---|\n"
        .to_owned();
    for (name, method) in schema["methods"].as_object().unwrap() {
        writeln!(
            page,
            "| `{name}` | {} | {} |",
            shape(&method["params"]),
            shape(&method["result"])
        )
        .unwrap();
    }
    page += "\n## Notifications\n\n| Method | Params |\n|---|---|\n";
    for (name, params) in schema["notifications"].as_object().unwrap() {
        writeln!(page, "| `{name}` | {} |", shape(params)).unwrap();
    }
    page += "\n## Types\n";
    for (name, definition) in schema["$defs"].as_object().unwrap() {
        writeln!(
            page,
            "\n### {name}\n\n{}",
            [words(definition), body(definition)].join("\n\n").trim()
        )
        .unwrap();
    }
    page
}

fn body(definition: &Value) -> String {
    let rows = fields(definition)
        .map(|(name, field)| format!("\n| {name} | {} | {} |", shape(field), words(field)));
    let table = Some(rows.collect::<String>())
        .filter(|it| !it.is_empty())
        .map(|it| format!("| Field | Type | |\n|---|---|---|{it}"));
    let variants = variants(definition)
        .map(|it| format!("\n- {} {}", shape(it), words(it)).trim_end().to_owned());
    let list = Some(variants.collect::<String>())
        .filter(|it| !it.is_empty())
        .map(|it| format!("One of:\n{it}"));
    let parts: Vec<_> = table.into_iter().chain(list).collect();
    if parts.is_empty() { shape(definition) } else { parts.join("\n\n") }
}

fn fields(object: &Value) -> impl Iterator<Item = (String, &Value)> {
    object["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let is_required =
            object["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        (format!("`{name}{}`", if is_required { "" } else { "?" }), field)
    })
}

fn variants(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

/// A schema in a few words.
fn shape(schema: &Value) -> String {
    let any_of = |parts: Vec<String>| parts.join(" or ");
    if let Some(name) = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next()) {
        format!("[{name}](#{})", name.to_lowercase())
    } else if let Some(values) =
        schema["enum"].as_array().cloned().or(schema.get("const").map(|it| vec![it.clone()]))
    {
        any_of(values.iter().map(|value| format!("`{value}`")).collect())
    } else if variants(schema).next().is_some() {
        any_of(variants(schema).map(shape).collect())
    } else if fields(schema).next().is_some() {
        let fields: Vec<_> =
            fields(schema).map(|(name, field)| format!("{name}: {}", shape(field))).collect();
        format!("{{ {} }}", fields.join(", "))
    } else {
        let kinds =
            schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
        let kind = |kind: &Value| match kind.as_str() {
            Some("array") => format!("list of {}", shape(&schema["items"])),
            other => other.unwrap_or("any").to_owned(),
        };
        any_of(kinds.iter().map(kind).collect())
    }
}

fn words(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}

#[test]
fn the_schema_and_the_reference_are_current() {
    let schema = schema();
    for (file, expected) in
        [("schema.json", format!("{schema:#}\n")), ("../docs/reference.md", reference(&schema))]
    {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        if env::var_os("UPDATE_SCHEMA").is_some() {
            fs::write(&file, &expected).unwrap();
        }
        let fix = "run `UPDATE_SCHEMA=1 cargo test -p brood-protocol --test schema`";
        assert!(
            fs::read_to_string(&file).unwrap() == expected,
            "{} is stale; {fix}",
            file.display()
        );
    }
}
