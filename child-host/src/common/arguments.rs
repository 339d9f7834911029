//! Reads a call's arguments, and says what is wrong with them.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Failure;

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Failure> {
    let text = if text.trim().is_empty() { "{}" } else { text };
    let mut fields: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
        Failure::new(format!("The arguments must be one JSON object: {error}."))
    })?;
    // Models write null for an argument that they mean to leave out.
    fields.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let reason = error.inner().to_string();
        let reason = reason.replace("expected usize", "expected a whole number, not negative");
        let reason = reason.replace("expected f64", "expected a number");
        Failure::new(match error.path().iter().next() {
            Some(_) => format!("Bad argument `{}`: {reason}.", error.path()),
            None => format!("Bad arguments: {reason}."),
        })
    })
}

/// The default of `path`.
pub fn here() -> String {
    ".".into()
}

/// The arguments of `web_fetch`, which the supervisor reads too.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebFetch {
    pub url: String,
    pub offset: Option<usize>,
}
