//! A role file: YAML frontmatter, then the prompt.

use brood_protocol::api::Thinking;
use brood_protocol::snapshot::McpSelection;
use serde::Deserialize;

use super::Role;
use crate::config::Depth;

#[derive(Deserialize)]
struct Frontmatter {
    description: String,
    model: Option<String>,
    #[serde(default)]
    allow_parent_model_override: bool,
    thinking: Option<Thinking>,
    #[serde(default, deserialize_with = "names")]
    tools: Option<Vec<String>>,
    #[serde(default, deserialize_with = "names")]
    disallowed_tools: Option<Vec<String>>,
    #[serde(default)]
    read_only: bool,
    network: Option<bool>,
    #[serde(default)]
    load_mcp: bool,
    #[serde(default)]
    mcp_servers: Vec<McpSelection>,
    max_depth: Option<Depth>,
    max_turns: Option<u32>,
}

pub fn parse(name: &str, text: &str) -> Result<Role, String> {
    let text = text.trim_start_matches('\u{feff}').trim_start().replace("\r\n", "\n");
    let (yaml, prompt) = (text.strip_prefix("---").and_then(|rest| rest.split_once("\n---")))
        .ok_or("it does not begin with frontmatter between two `---` lines")?;
    let keys: Frontmatter = yaml_serde::from_str(yaml).map_err(|error| error.to_string())?;
    Ok(Role {
        name: name.into(),
        description: keys.description,
        prompt: prompt.trim().into(),
        model: keys.model,
        allow_parent_model_override: keys.allow_parent_model_override,
        thinking: keys.thinking,
        tools: keys.tools,
        disallowed_tools: keys.disallowed_tools.unwrap_or_default(),
        read_only: keys.read_only,
        network: keys.network,
        load_mcp: keys.load_mcp,
        mcp_servers: keys.mcp_servers,
        max_depth: keys.max_depth.map(|depth| depth.0),
        max_turns: keys.max_turns,
    })
}

/// A list, or names with commas between. A key with no value is an empty list.
fn names<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of names, or names with commas between")]
    enum Names {
        List(Vec<String>),
        Text(Option<String>),
    }
    Ok(Some(match Names::deserialize(value)? {
        Names::List(names) => names,
        Names::Text(text) => {
            let names = text.iter().flat_map(|text| text.split(',')).map(str::trim);
            names.filter(|name| !name.is_empty()).map(String::from).collect()
        }
    }))
}
