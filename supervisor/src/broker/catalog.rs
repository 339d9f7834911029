//! A server's tools, in a shape that every provider takes. One that cannot be costs only itself.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::base::{files, secrets};
use crate::models::schema;
use crate::policy::mcp_access::Need;

/// The longest name of a tool or an argument that every provider takes.
const MAX_NAME_BYTES: usize = 64;
const DIGEST_BYTES: usize = 8;

const MAX_DESCRIPTION_BYTES: usize = 8 << 10;
const MAX_SCHEMA_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct ToolCatalog {
    /// By the server's own names.
    pub tools: BTreeMap<String, std::sync::Arc<RemoteTool>>,
    /// Which tools were left out, and why.
    pub problems: Vec<String>,
}

pub struct RemoteTool {
    pub name: String,
    pub description: String,
    pub schema: String,
    pub is_read_only: bool,
    /// The server's name for each argument that a model knows by another.
    renamed: BTreeMap<String, String>,
}

impl ToolCatalog {
    pub fn new(listed: Vec<Value>) -> Self {
        let mut catalog = Self::default();
        for tool in listed {
            let Some(name) = tool["name"].as_str().filter(|name| !name.is_empty()) else {
                continue;
            };
            match RemoteTool::new(name, &tool) {
                Ok(tool) => drop(catalog.tools.entry(name.into()).or_insert(tool.into())),
                Err(why) => catalog.problems.push(format!("its tool `{name}` is left out: {why}")),
            }
        }
        catalog
    }
}

impl RemoteTool {
    /// What a call of it asks of its server.
    pub fn need(&self) -> Need<'_> {
        Need::Tool { name: &self.name, is_read_only: self.is_read_only }
    }

    fn new(name: &str, listed: &Value) -> Result<Self, String> {
        let written = secrets::mask(&listed["inputSchema"].to_string()).into_owned();
        if written.len() > MAX_SCHEMA_BYTES {
            return Err(format!("its schema is over {} KiB", MAX_SCHEMA_BYTES >> 10));
        }
        let mut schema = Value::from(schema::adapted(&written));
        let renamed = rename_arguments(&mut schema);
        jsonschema::draft202012::new(&schema)
            .map_err(|error| format!("its schema is invalid at `{}`", error.instance_path()))?;
        let description = listed["description"].as_str().or(listed["title"].as_str());
        let description = secrets::mask(description.unwrap_or_default());
        Ok(Self {
            name: name.into(),
            description: description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)]
                .into(),
            schema: schema.to_string(),
            is_read_only: listed["annotations"]["readOnlyHint"] == true,
            renamed,
        })
    }

    /// A model's arguments, as the server names them.
    pub fn restore(&self, arguments: Map<String, Value>) -> Map<String, Value> {
        let own = |name: String| self.renamed.get(&name).cloned().unwrap_or(name);
        arguments.into_iter().map(|(name, value)| (own(name), value)).collect()
    }

    /// `wanted` if providers take it and it is free, and else a likeness that `origin` makes unique.
    pub fn fit_name(wanted: &str, origin: &str, is_free: impl Fn(&str) -> bool) -> String {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        if (1..=MAX_NAME_BYTES).contains(&wanted.len())
            && wanted.chars().all(is_allowed)
            && is_free(wanted)
        {
            return wanted.into();
        }
        let likeness = wanted.chars().map(|it| if is_allowed(it) { it } else { '_' });
        let likeness: String = likeness.take(MAX_NAME_BYTES - DIGEST_BYTES - 1).collect();
        let name = |attempt: u64| {
            let digest = files::digest([wanted, origin, &attempt.to_string()]);
            format!("{likeness}_{}", &digest[..DIGEST_BYTES])
        };
        (0..).map(name).find(|name| is_free(name)).expect("some digest is free")
    }
}

/// One argument named `$filter` would make a provider refuse the whole request.
fn rename_arguments(schema: &mut Value) -> BTreeMap<String, String> {
    let mut renamed = BTreeMap::new();
    let Value::Object(written) = schema["properties"].take() else { return renamed };
    let mut properties = Map::new();
    for (own, property) in &written {
        let name = RemoteTool::fit_name(own, "", |name| name == own || !written.contains_key(name));
        if name != *own {
            let required =
                schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten();
            required.filter(|it| *it == own).for_each(|it| *it = name.clone().into());
            renamed.insert(name.clone(), own.clone());
        }
        properties.insert(name, property.clone());
    }
    schema["properties"] = properties.into();
    renamed
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_schema_costs_only_its_tool() {
        let with =
            |name, property| json!({"name": name, "inputSchema": {"properties": {"a": property}}});
        let catalog = ToolCatalog::new(vec![
            json!({"name": "bare"}),
            json!(7),
            with("repaired", json!({"type": "array", "required": true})),
            with("mistyped", json!({"type": "str"})),
            with("dangling", json!({"$ref": "#/$defs/gone"})),
        ]);
        assert_eq!(Vec::from_iter(catalog.tools.keys()), ["bare", "repaired"]);
        assert_eq!(catalog.problems.len(), 2);
    }

    #[test]
    fn an_argument_is_renamed_for_the_model_alone() {
        let schema = json!({"properties": {"$top": {}, "id": {}}, "required": ["$top"]});
        let tool = RemoteTool::new("it", &json!({"inputSchema": schema})).unwrap();
        let shown: Value = serde_json::from_str(&tool.schema).unwrap();
        assert!(
            !tool.schema.contains('$')
                && shown["properties"][shown["required"][0].as_str().unwrap()].is_object()
        );
        assert_eq!(
            Value::from(tool.restore(shown["properties"].as_object().unwrap().clone())),
            schema["properties"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn names_fit_and_never_collide(wanted in prop::collection::vec("(x{62})?[a._é ]{0,3}", 0..20)) {
            let mut taken = Vec::new();
            for wanted in wanted {
                let name = RemoteTool::fit_name(&wanted, "", |name| taken.iter().all(|it| it != name));
                prop_assert!((1..=64).contains(&name.len()) && !name.contains(['.', 'é', ' ']) && !taken.contains(&name));
                taken.push(name);
            }
        }
    }
}
