//! An answer that must be JSON of a given shape.

use brood_protocol::ToolSpec;
use brood_protocol::api::{Entry, EntryKind, Error, ErrorCode};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::base::json::{coercion, schemas};
use crate::policy::RunSpec;

/// How often the model is asked to mend its answer.
const MAX_REPAIRS: u32 = 2;

/// The tool through which a model gives such an answer.
pub const SUBMIT: &str = "submit";

/// At this many calls of it that do not fit, the run fails.
pub const MAX_BAD_SUBMISSIONS: u32 = 5;

/// A tool's arguments are an object, so any other answer is given in this property.
const WRAPPER: &str = "value";

/// Follows the prompt of a follow-up, since the model was told before that it must give JSON.
pub const FOLLOW_UP: &str = "Answer this in plain words, unless it asks for a new JSON value.";

/// Checks a schema, and gives the words that ask for it.
pub fn instructions(schema: &Value) -> Result<String, Error> {
    schemas::compile(schema)
        .map_err(|error| ErrorCode::InvalidParams.with(format!("outputSchema: {error}")))?;
    Ok(format!(
        "Give your answer by calling `{SUBMIT}`. It must fit this schema:\n{schema}\nIf you cannot \
         call tools, your last message must be that JSON value and nothing else."
    ))
}

/// The schema that a run's `submit` takes, if it has that tool. A host's tool keeps the name.
pub fn for_submit(spec: &RunSpec) -> Option<&Value> {
    spec.output_schema.as_ref().filter(|_| spec.host_tools.iter().all(|name| name != SUBMIT))
}

pub fn submit_spec(schema: &Value) -> ToolSpec {
    ToolSpec {
        name: SUBMIT.into(),
        description: "Gives your final answer, and ends your work.".into(),
        schema: parameters(schema).to_string(),
    }
}

fn parameters(schema: &Value) -> Value {
    if schema["type"] == "object" {
        return schema.clone();
    }
    let mut wrapped =
        json!({ "type": "object", "properties": { WRAPPER: schema }, "required": [WRAPPER] });
    // References start from the root.
    for table in ["$defs", "definitions"] {
        let inner = wrapped["properties"][WRAPPER].as_object_mut();
        if let Some(definitions) = inner.and_then(|it| it.shift_remove(table)) {
            wrapped[table] = definitions;
        }
    }
    wrapped
}

/// The value in the `arguments` of a call of `submit`, or what is wrong with it.
pub fn submitted(schema: &Value, arguments: &str) -> Result<Value, String> {
    let coerced = coercion::arguments(&parameters(schema).to_string(), arguments);
    let written = coerced.as_deref().unwrap_or(arguments).trim();
    let mut value: Value = serde_json::from_str(if written.is_empty() { "{}" } else { written })
        .map_err(|error| format!("it is not JSON: {error}"))?;
    if schema["type"] != "object" {
        value = value.get_mut(WRAPPER).ok_or_else(|| format!("`{WRAPPER}` is missing"))?.take();
    }
    schemas::check(&schemas::compile(schema)?, &value).map(|()| value)
}

/// The output of a run's last message, if it needs one, or else the advice for a repair.
pub fn judge(
    spec: &RunSpec,
    answer: &str,
    repairs: &mut u32,
) -> Result<Result<Option<Value>, String>, Error> {
    let is_plain_follow_up = spec.is_follow_up && !is_json(answer);
    let schema = spec.output_schema.as_ref().filter(|_| !is_plain_follow_up);
    match schema.map(|schema| parse(schema, answer)).transpose() {
        Ok(output) => Ok(Ok(output)),
        Err(problem) if *repairs < MAX_REPAIRS => {
            *repairs += 1;
            Ok(Err(format!(
                "That does not fit the schema: {problem}. Reply with the corrected JSON alone."
            )))
        }
        Err(problem) => Err(ErrorCode::InvalidOutput.with(format!(
            "its answer does not fit outputSchema after {repairs} repairs: {problem}"
        ))),
    }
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
        EntryKind::ToolResult { tool, output, .. } => tool == SUBMIT && !output.is_error,
        _ => false,
    })
}

/// Models put JSON in a code block however they are asked.
fn fenced(answer: &str) -> Option<&str> {
    let (_language, rest) = answer.split_once("```")?.1.split_once('\n')?;
    Some(rest.rsplit_once("```")?.0)
}
