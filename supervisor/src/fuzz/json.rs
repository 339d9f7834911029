use serde_json::{Map, Value, json};

use super::parts;
use crate::base::files::{json_patch, lenient_json};
use crate::base::json::coercion;

/// Given a schema and arguments: a conversion gives JSON, and keeps each argument's name.
pub fn arguments(data: &[u8]) {
    let Some([schema, given]) = parts(data) else { return };
    let Some(converted) = coercion::arguments(&schema, &given) else { return };
    let [before, after] =
        [given, converted].map(|it| serde_json::from_str::<Value>(&it).expect("it is JSON"));
    assert_ne!(before, after);
    if let (Value::Object(before), Value::Object(after)) = (before, after) {
        assert!(before.keys().eq(after.keys()));
    }
}

/// An entry that is added to another tool's file changes nothing else in it.
pub fn patch(data: &[u8]) {
    let Some([text]) = parts(data) else { return };
    let entries = Map::from_iter([("added".into(), json!({"args": ["a\"\\", 1, null]}))]);
    let (Ok(mut expected), Ok(patched)) =
        (lenient_json(&text), json_patch::insert(&text, &["servers"], &entries))
    else {
        return;
    };
    expected["servers"]["added"] = entries["added"].clone();
    assert_eq!(lenient_json(&patched), Ok(expected), "{patched}");
}
