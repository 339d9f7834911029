//! The `role_search` tool, which a parent has when the catalog does not fit in its `agent` tool.

use brood_protocol::{ToolOutput, ToolSpec};
use serde::Deserialize;

use crate::roles::Catalog;

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: "role_search".into(),
        description: "Finds roles for the agent tool by words in their names and descriptions."
            .into(),
        schema:
            r#"{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}"#
                .into(),
    }
}

pub fn call(roles: &Catalog, arguments: &str) -> Result<ToolOutput, String> {
    let Arguments { query } = super::parse(arguments)?;
    Ok(ToolOutput::text(roles.search(&query).text))
}
