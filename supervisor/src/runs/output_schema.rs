//! An answer that must be JSON of a given shape.

use brood_protocol::api::{Error, ErrorCode};
use serde_json::Value;

use crate::base::json::schemas;

/// How often the model is asked to mend its answer.
pub const MAX_REPAIRS: u32 = 2;

/// Checks a schema, and gives the words that ask for it.
pub fn instructions(schema: &Value) -> Result<String, Error> {
    schemas::compile(schema)
        .map_err(|error| ErrorCode::InvalidParams.with(format!("outputSchema: {error}")))?;
    Ok(format!(
        "Your last message must be one JSON value that fits this schema, and nothing else:\n{schema}"
    ))
}

/// The value in `answer`, or what is wrong with it.
pub fn parse(schema: &Value, answer: &str) -> Result<Value, String> {
    let value = serde_json::from_str(answer)
        .or_else(|error| fenced(answer).map_or(Err(error), serde_json::from_str));
    let value = value.map_err(|error| format!("it is not JSON: {error}"))?;
    schemas::check(&schemas::compile(schema)?, &value).map(|()| value)
}

/// Models put JSON in a code block however they are asked.
fn fenced(answer: &str) -> Option<&str> {
    let (_language, rest) = answer.split_once("```")?.1.split_once('\n')?;
    Some(rest.rsplit_once("```")?.0)
}
