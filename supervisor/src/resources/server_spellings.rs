//! Other tools' ways to write an MCP entry, put into brood's own.

use serde_json::{Map, Value, json};

use super::servers::{HEADERS_HELPER, Timeouts};
use crate::base::files::same_word;

/// Another tool's key, and brood's.
const KEYS: &[(&str, &str)] = &[
    ("environment", "env"),
    ("httpUrl", "url"),
    ("serverUrl", "url"),
    ("http_headers", "headers"),
    ("enabled_tools", "includeTools"),
    ("allowedTools", "includeTools"),
    ("disabledTools", "excludeTools"),
];

/// A key whose number is a timeout: which one, and its unit.
const TIMEOUTS: &[(&str, &str, f64)] = &[
    ("startup_timeout_sec", "start", 1000.0),
    ("startup_timeout_ms", "start", 1.0),
    ("tool_timeout_sec", "call", 1000.0),
];

#[rustfmt::skip]
const OWN_KEYS: &[&str] = &[
    "type", "command", "args", "env", "cwd", "url", "headers", "oauth", "instance", "enabled",
    "disabled", "timeouts", "includeTools", "excludeTools",
];

/// They describe a server, or give it more than brood would. Nothing is lost without them.
#[rustfmt::skip]
const HARMLESS_KEYS: &[&str] = &[
    "alwaysAllow", "alwaysLoad", "autoApprove", "description", "dev", "directTools", "gallery",
    "icon", "lifecycle", "name", "note", "required", "source", "supports_parallel_tool_calls",
    "title", "trust", "version",
];

/// The entry with brood's keys and variables, and the keys that brood does not act on.
pub fn translate(entry: &Map<String, Value>) -> Result<(Map<String, Value>, Vec<String>), String> {
    let (mut own, mut ignored) = (Map::new(), Vec::new());
    for (written, value) in entry.iter().filter(|(_, value)| !value.is_null()) {
        let is = |key: &str| same_word(key, written);
        let renamed = KEYS.iter().find(|it| is(it.0)).map(|it| it.1);
        let text = || value.as_str().ok_or_else(|| format!("`{written}`: expected text"));
        if let (true, Some([program, args @ ..])) =
            (is("command"), value.as_array().map(|it| &it[..]))
        {
            merge(&mut own, "command", program.clone());
            merge(&mut own, "args", args.into());
        } else if is("tools") && value.is_array() {
            merge(&mut own, "includeTools", value.clone());
        } else if let Some(key) = renamed.or(OWN_KEYS.iter().copied().find(|it| is(it))) {
            merge(&mut own, key, value.clone());
        } else if is("bearer_token_env_var") {
            merge(
                &mut own,
                "headers",
                json!({"Authorization": format!("Bearer ${{{}}}", text()?)}),
            );
        } else if is("exposure") || is("toolExposure") {
            hide_tools(&mut own, entry)?;
        } else if is("default_tools_approval_mode") && value == "approve" {
            // It spares a question, where its other values ask for one.
        } else if is("headersHelper") {
            merge(&mut own, "headers", json!({HEADERS_HELPER: format!("!{}", text()?)}));
        } else if is("timeout") {
            // Some tools mean seconds and others milliseconds, so it never shortens the wait.
            let default = Timeouts::default().call.as_millis();
            if let Some(millis) = value.as_u64().filter(|it| u128::from(*it) > default) {
                merge(&mut own, "timeouts", json!({"call": format!("{millis}ms")}));
            }
        } else if is("env_http_headers") {
            for (header, name) in value.as_object().into_iter().flatten() {
                merge(&mut own, "headers", json!({header: optional(name)}));
            }
        } else if is("env_vars") {
            for name in value.as_array().into_iter().flatten() {
                let name = name.get("name").unwrap_or(name);
                merge(&mut own, "env", json!({name.as_str().unwrap_or_default(): optional(name)}));
            }
        } else if let Some((_, which, unit)) = TIMEOUTS.iter().find(|it| is(it.0)) {
            let number = value.as_f64().ok_or_else(|| format!("`{written}`: expected a number"))?;
            merge(&mut own, "timeouts", json!({*which: format!("{}ms", (number * unit) as u64)}));
        } else if !HARMLESS_KEYS.iter().any(|it| is(it)) && !written.starts_with(['$', '_', '/']) {
            ignored.push(written.clone());
        }
    }
    for (key, value) in &mut own {
        let mut asks_host = false;
        each_text(value, &mut |text| {
            asks_host |= ["${input:", "${command:", "${config:", "{file:"]
                .iter()
                .any(|it| text.contains(it));
            *text = with_plain_variables(text);
        });
        if asks_host {
            return Err(format!(
                "`{key}`: only the tool that it was written for can fill in `input:`, `command:`, \
                 `config:` or `file:`; use a variable, as in ${{TOKEN}}"
            ));
        }
    }
    Ok((own, ignored))
}

/// pi's `exposure` and `toolExposure`, of whose values only `hidden` restricts.
fn hide_tools(own: &mut Map<String, Value>, entry: &Map<String, Value>) -> Result<(), String> {
    let none = Map::new();
    let tools = entry.get("toolExposure").filter(|it| !it.is_null());
    let tools = tools.map_or(Some(&none), Value::as_object);
    let tools = tools.ok_or("`toolExposure`: expected an object")?;
    let names = |is_hidden: bool| {
        let named =
            tools.iter().filter(|(name, it)| *name != "*" && (*it == "hidden") == is_hidden);
        Vec::from_iter(named.map(|(name, _)| name.as_str()))
    };
    if tools.get("*").or(entry.get("exposure")).is_some_and(|it| it == "hidden") {
        match names(false) {
            shown if shown.is_empty() => merge(own, "disabled", true.into()),
            shown => merge(own, "includeTools", shown.into()),
        }
    }
    merge(own, "excludeTools", names(true).into());
    Ok(())
}

fn optional(variable: &Value) -> String {
    format!("${{{}:-}}", variable.as_str().unwrap_or_default())
}

/// Two spellings of one key add up, except that two lists of the only tools narrow each other.
fn merge(entry: &mut Map<String, Value>, key: &str, value: Value) {
    match (entry.get_mut(key), value) {
        (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
        (Some(Value::Array(known)), Value::Array(more)) if key == "includeTools" => {
            if known.contains(&"*".into()) {
                *known = more;
            } else if !more.contains(&"*".into()) {
                known.retain(|it| more.contains(it));
            }
        }
        (Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
        (_, value) => drop(entry.insert(key.into(), value)),
    }
}

pub fn each_text(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|it| each_text(it, change)),
        Value::Object(table) => table.values_mut().for_each(|it| each_text(it, change)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn with_plain_variables(text: &str) -> String {
    let spellings = [
        ("${env:", "${"),
        ("{env:", "${"),
        ("${userHome}", "${HOME}"),
        ("${pathSeparator}", "/"),
        ("${/}", "/"),
    ];
    spellings.iter().fold(text.into(), |text: String, (theirs, ours)| text.replace(theirs, ours))
}
