//! JSON Schemas that users give. A `$ref` to a file or a URL is refused, never followed.

use jsonschema::Validator;
use serde_json::Value;

const MAX_PROBLEMS: usize = 10;

pub fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| error.to_string())
}

/// Says what is wrong with `value`, in words for the model that wrote it.
pub fn check(validator: &Validator, value: &Value) -> Result<(), String> {
    let problems = validator.iter_errors(value).take(MAX_PROBLEMS);
    let problems =
        problems.map(|problem| format!("at `{}`, {}", problem.instance_path(), problem.masked()));
    problems.reduce(|all, next| format!("{all}; {next}")).map_or(Ok(()), Err)
}
