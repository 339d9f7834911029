//! An answer that must be JSON of a given shape.

use brood_protocol::api::{Entry, EntryKind, Error, ErrorCode};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::base::json::schemas;

/// How often the model is asked to mend its answer.
pub const MAX_REPAIRS: u32 = 2;

/// Follows the prompt of a follow-up, since the model was told before that it must give JSON.
pub const FOLLOW_UP: &str = "Answer this in plain words, unless it asks for a new JSON value.";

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

/// Whether an answer is meant as JSON. Plain words may quote some, but do not begin with it.
pub fn is_json(answer: &str) -> bool {
    let answer = answer.trim();
    answer.starts_with('{')
        || answer.starts_with("```json")
        || serde_json::from_str::<IgnoredAny>(answer).is_ok()
}

/// Whether the model has given an answer that fits.
pub fn is_answered(schema: &Value, branch: &[Entry]) -> bool {
    branch.iter().any(|entry| match &entry.kind {
        EntryKind::Assistant(reply) => {
            reply.calls().next().is_none() && parse(schema, &reply.text()).is_ok()
        }
        _ => false,
    })
}

/// Models put JSON in a code block however they are asked.
fn fenced(answer: &str) -> Option<&str> {
    let (_language, rest) = answer.split_once("```")?.1.split_once('\n')?;
    Some(rest.rsplit_once("```")?.0)
}
