//! JSON from outside brood: its size, its half characters, its schemas and its mistaken types.

pub mod coercion;
pub mod schemas;
pub mod shape;
pub mod surrogates;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// For a field in which null differs from having no value.
pub fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}
