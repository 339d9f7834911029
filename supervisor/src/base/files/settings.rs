//! Other tools' settings files: TOML, or JSON with comments and trailing commas.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Fault, Scan};

/// Its values stay text until they are asked for, since `~/.claude.json` can be megabytes long.
type Table = HashMap<String, Box<RawValue>>;

/// The tables that one scan has opened, by file and by the keys that lead to each.
#[derive(Default)]
pub struct Tables(HashMap<(PathBuf, Vec<String>), Table>);

impl Scan {
    /// The value that `keys` lead to. A file that cannot be read is skipped once, and has none.
    pub fn setting(&mut self, path: &Path, keys: &[&str]) -> Option<Value> {
        let (last, outer) = keys.split_last()?;
        let parsed = serde_json::from_str::<Value>(self.table(path, outer).get(*last)?.get());
        let value = parsed.inspect_err(|error| self.skip(path, format!("`{last}`: {error}")));
        value.ok().filter(|it| !it.is_null())
    }

    fn table(&mut self, path: &Path, keys: &[&str]) -> &Table {
        let id = (path.to_owned(), keys.iter().map(|&it| it.to_owned()).collect());
        if !self.tables.0.contains_key(&id) {
            let table = match keys.split_last() {
                Some((last, outer)) => {
                    let inner = self.table(path, outer).get(*last);
                    inner.and_then(|it| serde_json::from_str(it.get()).ok())
                }
                None => self.read(path).and_then(|text| {
                    let table = text.map_err(|it| it.to_string()).and_then(|it| top(path, &it));
                    table.inspect_err(|reason| self.skip(path, reason)).ok()
                }),
            };
            self.tables.0.insert(id.clone(), table.unwrap_or_default());
        }
        &self.tables.0[&id]
    }
}

fn top(path: &Path, text: &str) -> Result<Table, String> {
    let value = if path.extension().is_some_and(|it| it == "toml") {
        // Not the error's own display, which quotes the line, and so perhaps a key.
        toml::from_str(text).map_err(|error| {
            Fault::at(text, error.span().unwrap_or_default().start, error.message()).to_string()
        })?
    } else if let Ok(table) = serde_json::from_str(text) {
        return Ok(table);
    } else {
        lenient_json(text)?
    };
    let table = serde_json::from_str::<Option<Table>>(&Value::to_string(&value));
    table.map(Option::unwrap_or_default).map_err(|_| "expected an object".into())
}

/// JSON that may have comments and trailing commas. A text with no value in it is null.
pub fn lenient_json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).or_else(|_| {
        jsonc_parser::parse_to_serde_value::<Option<Value>>(text, &lenient())
            .map(Option::unwrap_or_default)
            .map_err(|error| format!("it is not JSON: {error}"))
    })
}

pub(super) fn lenient() -> jsonc_parser::ParseOptions {
    jsonc_parser::ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(18),
            ..ProptestConfig::default()
        })]

        #[test]
        fn comments_and_trailing_commas_change_no_value(
            texts in proptest::collection::vec(r#"[a-c/*,"\\\]} ]{0,8}"#, 1..5),
        ) {
            let items: Vec<_> = texts.iter().map(|it| format!("{} /* ] */,", Value::from(&**it))).collect();
            let text = format!("// \"top\n{{\"a\": [{}], // }}\n}}", items.concat());
            prop_assert_eq!(lenient_json(&text), Ok(serde_json::json!({"a": texts})));
        }
    }

    #[test]
    fn deep_nesting_is_an_error() {
        assert!(lenient_json(&"[".repeat(100_000)).is_err());
    }
}
