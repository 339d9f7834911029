//! The `code` tool as a model is told of it, and what its scripts may call.

use std::borrow::Cow;

use brood_protocol::link::CODE;
use brood_protocol::{ToolOutput, ToolSpec};
use serde_json::{Value, json};

use super::ToolOwner;
use super::table::Table;

const DESCRIPTION: &str = "Runs JavaScript that calls your tools, and gives you only what it returns \
    or logs. Use it to filter large results, or to make many calls at once with Promise.all. `source` \
    is the body of an async function. `await tools.NAME(args)` gives a tool's output as a string \
    (JSON.parse it if it is JSON), and throws if the call fails. `await searchTools(words)` gives \
    [{name, description, parameters}]. There are no files, network, timers or imports, and nothing is \
    kept between scripts.\n";

/// Tools past this are left to `searchTools`.
const SIGNATURES_BYTES: usize = 8 << 10;
const SUMMARY_BYTES: usize = 100;

/// Below this, a type is only said to be an object or a list.
const TYPE_DEPTH: u8 = 3;

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: CODE.into(),
        description: DESCRIPTION.into(),
        schema:
            r#"{"type":"object","properties":{"source":{"type":"string"}},"required":["source"]}"#
                .into(),
    }
}

impl Table {
    /// What the model is sent. `code` lists the tools of this moment.
    pub fn for_model(&self) -> Cow<'_, [ToolSpec]> {
        let mut specs = Cow::from(&self.declared);
        if let Some(place) = specs.iter().position(|spec| spec.name == CODE) {
            specs.to_mut()[place].description += &self.signatures();
        }
        specs
    }

    /// A script cannot delegate, start another script, or give the run's answer.
    pub fn is_scriptable(&self, name: &str) -> bool {
        !matches!(
            self.owner(name),
            Some(ToolOwner::Delegation | ToolOwner::Code | ToolOwner::Submit)
        )
    }

    /// In an order that `tool_search` does not change, so that a provider's cache stays good.
    fn signatures(&self) -> String {
        let is_builtin =
            |spec: &ToolSpec| matches!(self.owner(&spec.name), Some(ToolOwner::Builtin));
        let mut specs: Vec<_> = self
            .callable()
            .filter(|it| self.is_scriptable(&it.name) && it.name != "tool_search")
            .collect();
        specs.sort_by_key(|spec| (!is_builtin(spec), &spec.name));
        let mut text = String::new();
        for (listed, spec) in specs.iter().enumerate() {
            let mut line = signature(spec);
            if let Some(summary) = spec.description.lines().next().filter(|_| !is_builtin(spec)) {
                line =
                    format!("{line} // {}", &summary[..summary.floor_char_boundary(SUMMARY_BYTES)]);
            }
            if text.len() + line.len() > SIGNATURES_BYTES {
                return format!(
                    "{text}\n… and {} more, which searchTools finds.",
                    specs.len() - listed
                );
            }
            text = text + "\n" + &line;
        }
        text
    }
}

/// What `searchTools` gives, as JSON.
pub fn search(table: &Table, query: &str) -> ToolOutput {
    let found = table.search(query).into_iter().filter(|spec| table.is_scriptable(&spec.name));
    let describe = |spec: &ToolSpec| json!({ "name": spec.name, "description": spec.description, "parameters": schema(spec) });
    ToolOutput::text(found.map(describe).collect::<Value>().to_string())
}

fn schema(spec: &ToolSpec) -> Value {
    serde_json::from_str(&spec.schema).unwrap_or_default()
}

fn signature(spec: &ToolSpec) -> String {
    let (name, arguments) = (&spec.name, type_of(&schema(spec), TYPE_DEPTH));
    if is_identifier(name) {
        format!("tools.{name}({arguments})")
    } else {
        format!("tools[{name:?}]({arguments})")
    }
}

/// A JSON Schema as a TypeScript type.
fn type_of(schema: &Value, depth: u8) -> String {
    let any_of = |key: &str, each: &dyn Fn(&Value) -> String| {
        Some(schema[key].as_array()?.iter().map(each).collect::<Vec<_>>().join(" | "))
    };
    let inner =
        |schema: &Value| depth.checked_sub(1).map_or("any".into(), |depth| type_of(schema, depth));
    let of_kind = |kind: &Value| match (kind.as_str(), schema["properties"].as_object()) {
        (Some("integer"), _) => "number".into(),
        (Some("array"), _) => format!("Array<{}>", inner(&schema["items"])),
        (Some("object"), Some(fields)) if depth > 0 => {
            let field = |(name, field): (&String, &Value)| {
                let is_required = schema["required"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|it| it == name));
                let name = if is_identifier(name) { name.clone() } else { format!("{name:?}") };
                format!("{name}{}: {}", if is_required { "" } else { "?" }, inner(field))
            };
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        (kind, _) => kind.unwrap_or("any").into(),
    };
    any_of("enum", &Value::to_string)
        .or_else(|| any_of("anyOf", &inner))
        .or_else(|| any_of("oneOf", &inner))
        .or_else(|| any_of("type", &of_kind))
        .unwrap_or_else(|| of_kind(&schema["type"]))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_numeric())
        && name.chars().all(|it| it.is_alphanumeric() || it == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_reads_as_a_signature() {
        let schema = json!({"type": "object", "required": ["repo"], "properties": {
            "repo": {"type": "string"},
            "state": {"enum": ["open", "closed"]},
            "per-page": {"type": ["integer", "null"]},
            "labels": {"type": "array", "items": {"anyOf": [{"type": "string"}, {"$ref": "#/x"}]}},
        }});
        let spec = ToolSpec {
            name: "list-issues".into(),
            description: String::new(),
            schema: schema.to_string(),
        };
        assert_eq!(
            signature(&spec),
            r#"tools["list-issues"]({repo: string, state?: "open" | "closed", "per-page"?: number | null, labels?: Array<string | any>})"#
        );
    }
}
