//! The `tool_search` tool, which a run has whenever some of its tools are deferred.

use std::fmt::Write;
use std::sync::Arc;

use brood_protocol::{ToolOutput, ToolSpec};
use serde::Deserialize;

use super::{Denial, Guard, parse};

const MAX_RESULTS: usize = 8;

/// Some providers take no more. A tool that is found later can still be called.
const MAX_DECLARED: usize = 128;

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: "tool_search".into(),
        description: "You have more tools than are shown. This finds them by words in their \
            names and descriptions, and you can then call those that it found."
            .into(),
        schema:
            r#"{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}"#
                .into(),
    }
}

pub fn call(guard: &Guard, arguments: &str) -> Result<ToolOutput, Denial> {
    let Arguments { query } = parse(arguments)?;
    let table = guard.table();
    let found = table.search(&query);
    let mut text = match found.len() {
        0 => "No tool matches. Try other words.".into(),
        count => format!("{} of {count} matching tools:", count.min(MAX_RESULTS)),
    };
    let mut current = guard.table.lock();
    let current = Arc::make_mut(&mut current);
    for ToolSpec { name, description, schema } in found.into_iter().take(MAX_RESULTS) {
        write!(text, "\n\n{name}: {description}\n{schema}").ok();
        if current.declared.len() < MAX_DECLARED {
            current.declared.extend(current.deferred.extract_if(.., |spec| spec.name == *name));
        }
    }
    Ok(ToolOutput::text(text))
}
