use serde_json::{Map, Value};

use super::parts;
use crate::base::files::same_word;
use crate::base::secrets::MASK;
use crate::config::rename::Rename;
use crate::config::{Config, Settings, document};

fn settings(text: &str) -> Option<Settings> {
    Settings::from_toml(text, "config.toml".as_ref()).ok()
}

/// Each value of a TOML file that is no table, after the keys that lead to it.
fn leaves(text: &str) -> Vec<(Vec<String>, Value)> {
    let mut open = vec![(Vec::new(), toml::from_str(text).expect("it is TOML"))];
    let mut leaves = Vec::new();
    while let Some((path, value)) = open.pop() {
        let Value::Object(table) = value else {
            leaves.push((path, value));
            continue;
        };
        open.extend(table.into_iter().map(|(key, it)| ([&path[..], &[key]].concat(), it)));
    }
    leaves.sort_by(|one, other| one.0.cmp(&other.0));
    leaves
}

/// Given a file, keys with spaces between and a JSON value: no key is shown, sending back what was
/// shown changes nothing, and an edit changes that value alone.
pub fn config(data: &[u8]) {
    let Some([before, path, value]) = parts(data) else { return };
    let Some(read) = settings(&before) else { return };
    let shown = document::masked(&before);
    for (name, provider) in &read.providers {
        let shown = &shown["providers"][name];
        let headers = provider.headers.iter().map(|(name, it)| (it, &shown["headers"][name]));
        for (secret, shown) in provider.api_key.iter().zip([&shown["apiKey"]]).chain(headers) {
            assert!(shown == MASK || secret.starts_with('$'), "{shown} is shown");
        }
    }
    let mut old = leaves(&before);
    assert_eq!(leaves(&document::merge(&before, &shown).expect("it is merged")), old);

    let Ok(value) = serde_json::from_str::<Value>(&value) else { return };
    let nest = |inner, key: &str| Map::from_iter([(key.into(), inner)]).into();
    let Value::Object(patch) = path.rsplit(' ').fold(value.clone(), nest) else { return };
    let Ok(after) = document::merge(&before, &patch) else { return };
    let mut new = leaves(&after);
    let is_asked =
        |keys: &[String]| keys.iter().zip(path.split(' ')).all(|it| same_word(it.0, it.1));
    let is_plain = value
        .as_array()
        .map_or(!value.is_object() && value != MASK, |items| items.iter().all(Value::is_string));
    if is_plain && !value.is_null() && settings(&after).is_some() {
        let is_set = |it: &Value| *it == value || it.is_f64() && it.as_f64() == value.as_f64();
        assert!(new.iter().any(|(keys, it)| is_asked(keys) && is_set(it)), "not set: {after}");
    }
    [&mut old, &mut new].into_iter().for_each(|it| it.retain(|(keys, _)| !is_asked(keys)));
    assert_eq!(old, new, "{after}");
}

/// Given a file and two names: every binding follows the rename, and no value is lost.
pub fn rename(data: &[u8]) {
    let Some([before, from, to]) = parts(data) else { return };
    let Some(old) = settings(&before) else { return };
    let config = Config::default().with(&old);
    let Ok(rename) = Rename::new(&from, to.trim_end(), &config) else { return };
    let Ok(after) = rename.config(&before) else { return };
    let new = settings(&after).unwrap_or_else(|| panic!("no longer valid: {after}"));
    assert_eq!(leaves(&after).len(), leaves(&before).len(), "{after}");
    let bindings = |it: Settings| {
        it.model.into_iter().chain(it.subagent_model).chain(it.aliases.into_values())
    };
    let expected = bindings(old).map(|it| rename.binding(&it).unwrap_or(it));
    assert!(bindings(new).eq(expected), "{after}");
}
