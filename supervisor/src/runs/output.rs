//! An answer that must be JSON of a given shape.

use brood_protocol::api::{Error, ErrorCode};
use serde_json::Value;

/// How often the model is asked to mend its answer.
pub const MAX_REPAIRS: u32 = 2;
const MAX_PROBLEMS: usize = 10;

/// Checks a schema, and gives the words that ask for it.
pub fn instructions(schema: &Value) -> Result<String, Error> {
    jsonschema::validator_for(schema)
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
    let validator = jsonschema::validator_for(schema).map_err(|error| error.to_string())?;
    let problems = validator.iter_errors(&value).take(MAX_PROBLEMS);
    let problems: Vec<_> = problems
        .map(|problem| format!("at `{}`, {}", problem.instance_path(), problem.masked()))
        .collect();
    if problems.is_empty() { Ok(value) } else { Err(problems.join("; ")) }
}

/// Models put JSON in a code block however they are asked.
fn fenced(answer: &str) -> Option<&str> {
    let (_language, rest) = answer.split_once("```")?.1.split_once('\n')?;
    Some(rest.rsplit_once("```")?.0)
}
