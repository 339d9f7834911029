//! Values as people write them.

use std::time::Duration;

use brood_protocol::api::Thinking;
use brood_protocol::hosts::NetworkSetting;
use serde_json::Value;

use crate::base::files::same_word;
use crate::resources::Selection;

/// The error says what was expected. It never quotes the value, which may be anything.
pub type Parsed<T = ()> = Result<T, String>;

pub fn text(value: &Value) -> Parsed<String> {
    match value {
        Value::String(text) => Ok(text.trim().into()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("expected text".into()),
    }
}

pub fn word<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Parsed<T> {
    let written = text(value).unwrap_or_default();
    let choice = choices.iter().find(|(word, _)| same_word(word, &written));
    choice.map(|&(_, meaning)| meaning).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        format!("expected one of {}", words.join(", "))
    })
}

pub fn flag(value: &Value) -> Parsed<bool> {
    let words = [
        ("true", true),
        ("yes", true),
        ("on", true),
        ("false", false),
        ("no", false),
        ("off", false),
    ];
    word(value, &words).map_err(|_| "expected true or false".into())
}

pub fn number<T: TryFrom<u64>>(value: &Value, least: u64, most: u64) -> Parsed<T> {
    let number = text(value).ok().and_then(|it| it.parse().ok());
    let number =
        number.filter(|it| (least..=most).contains(it)).and_then(|it| T::try_from(it).ok());
    number.ok_or_else(|| format!("expected a whole number from {least} to {most}"))
}

pub fn duration(value: &Value) -> Parsed<Duration> {
    let time = humantime::parse_duration(&text(value)?).ok().filter(|it| !it.is_zero());
    time.ok_or_else(|| "expected a time such as 90s or 10m".into())
}

pub fn thinking(value: &Value) -> Parsed<Option<Thinking>> {
    use Thinking::{High, Low, Max, Medium, Minimal, Off, Xhigh};
    if flag(value) == Ok(false) {
        return Ok(Some(Off));
    }
    let levels = [
        ("off", Some(Off)),
        ("none", Some(Off)),
        ("minimal", Some(Minimal)),
        ("low", Some(Low)),
        ("medium", Some(Medium)),
        ("high", Some(High)),
        ("xhigh", Some(Xhigh)),
        ("max", Some(Max)),
        ("inherit", None),
    ];
    word(value, &levels)
}

/// A list, or text. Names are split at each of `separators` that is outside parentheses.
pub fn names(value: &Value, separators: &[char]) -> Parsed<Vec<String>> {
    let items = match value {
        Value::Null => &[],
        Value::Array(items) => &items[..],
        other => std::slice::from_ref(other),
    };
    let mut names = Vec::new();
    for item in items {
        let item =
            text(item).map_err(|_| "expected a list of names, or names with commas between")?;
        let mut depth = 0;
        let parts = item.split(|it| {
            depth += i32::from(it == '(') - i32::from(it == ')');
            depth == 0 && separators.contains(&it)
        });
        names.extend(parts.map(str::trim).filter(|it| !it.is_empty()).map(String::from));
        if depth != 0 {
            return Err("a parenthesis is not closed; quote an entry that has a comma".into());
        }
    }
    Ok(names)
}

pub fn network(value: &Value) -> Parsed<NetworkSetting> {
    const EXPECTED: &str = "expected true, false or a list of hosts";
    if let Ok(is_on) = flag(value) {
        return Ok(NetworkSetting::All(is_on));
    }
    // A bare word is more likely a misspelt `false` than a host.
    if !value.is_array() && !value.as_str().is_some_and(|it| it.contains(['.', ':'])) {
        return Err(EXPECTED.into());
    }
    let hosts = names(value, &[',', ' ', '\n']).map_err(|_| EXPECTED)?;
    let host = |(index, host): (usize, &String)| {
        host.parse().map_err(|problem| format!("host {}: {problem}", index + 1))
    };
    hosts.iter().enumerate().map(host).collect::<Parsed<_>>().map(NetworkSetting::Hosts)
}

pub fn selection(value: &Value) -> Parsed<Selection> {
    match flag(value).or_else(|_| word(value, &[("all", true), ("*", true), ("none", false)])) {
        Ok(all) => Ok(all.into()),
        Err(_) => names(value, &[',', '\n']).map(Selection::Named),
    }
}
