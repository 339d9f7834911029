//! The one rule for what looks like a secret.
//!
//! Text that is shown to a person hides every value that is not a [reference](is_reference). Tools'
//! output is masked only for values that look secret, since masking `production` would garble it.

use std::path::Path;

/// How the name of a secret ends. `AUTH_MODE` and `--max-tokens` name none.
const TELLING_ENDS: &[&str] = &[
    "auth",
    "authorization",
    "cookie",
    "credentials",
    "key",
    "pass",
    "pat",
    "pw",
    "pwd",
    "salt",
    "token",
];

/// With no telling name, a value shorter than this is a setting, such as `development`.
const SETTING_BYTES: usize = 12;

/// A word this long, with both letters and digits, is taken for a token.
const TOKEN_BYTES: usize = 20;

/// A server that wants no key is given one that is made of these, such as `not-needed`.
const PLACEHOLDER_WORDS: &[&str] = &[
    "any",
    "anything",
    "api",
    "dummy",
    "empty",
    "fake",
    "ignored",
    "key",
    "lm",
    "lmstudio",
    "local",
    "needed",
    "no",
    "none",
    "not",
    "ollama",
    "placeholder",
    "required",
    "sk",
    "studio",
    "unused",
    "whatever",
];

pub fn is_placeholder(value: &str) -> bool {
    value
        .split(['-', '_'])
        .all(|word| PLACEHOLDER_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it)))
}

/// What examples and local set-ups use, and what other text is full of.
#[rustfmt::skip]
const ORDINARY_PASSWORDS: &[&str] = &[
    "admin", "changeme", "dev", "example", "false", "mysql", "null", "off", "on", "pass", "passwd",
    "password", "postgres", "pwd", "redis", "root", "secret", "test", "token", "true", "yes",
];

/// Whether `value` is a common word, a small number or the blank of a template.
pub fn is_ordinary_password(value: &str) -> bool {
    ORDINARY_PASSWORDS.iter().any(|it| value.eq_ignore_ascii_case(it))
        || value.len() < 4
        || is_placeholder(value)
        || is_reference(value)
        || value.starts_with(['{', '<', '[', '*'])
        || ["${", "$(", "#{", "%("].iter().any(|it| value.starts_with(it))
}

/// Whether a value that is written out under `name`, as in a header, is to be masked.
pub fn is_secret(name: &str, value: &str) -> bool {
    is_telling(name) || value.starts_with("Bearer ") || value.split_whitespace().any(is_token)
}

/// The same for the value of a variable. That a user kept it out of the file is itself a sign.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let is_setting = value.len() < SETTING_BYTES && !is_telling(name);
    !(is_setting || is_path(value))
}

pub fn is_path(value: &str) -> bool {
    value.starts_with('/') && Path::new(value).exists()
}

pub fn is_telling(name: &str) -> bool {
    let name = name.trim_end_matches(|it: char| !it.is_alphabetic()).to_lowercase();
    TELLING_ENDS.iter().any(|end| name.ends_with(end))
        || name.contains("secret")
        || name.contains("passw")
}

fn is_token(word: &str) -> bool {
    word.len() >= TOKEN_BYTES
        && word.bytes().filter(u8::is_ascii_digit).count() > 2
        && word.contains(|it: char| it.is_ascii_alphabetic())
}

/// Whether it only names a variable, as `$KEY`, `${KEY:-}` and `Bearer ${KEY}` do.
pub fn is_reference(value: &str) -> bool {
    let name = value.trim_start_matches("Bearer ").strip_prefix('$').unwrap_or_default();
    let name = name.trim_start_matches('{').trim_end_matches('}').trim_end_matches(":-");
    !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// The secrets among the words of a command line, such as what follows `--api-key`.
pub fn in_words<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let (mut found, mut before) = (Vec::new(), "");
    for word in words {
        let is_label = before.starts_with('-') && !before.contains('=') || before.ends_with(':');
        if ends_with_scheme(before) || is_label && is_telling(before) && !word.starts_with('-') {
            found.push(word);
        }
        let pairs = word.split(['?', '&', ';', ',']).filter_map(|it| it.split_once(['=', ':']));
        let pairs = pairs.filter(|(name, _)| is_telling(name) && !name.contains('/'));
        found.extend(pairs.map(|(_, value)| value).filter(|_| !is_reference(word)));
        let authority = word.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        found.extend(authority.map(|(user, _)| user.split_once(':').map_or(user, |it| it.1)));
        let is_part = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        let is_file = word.starts_with(['/', '~', '.']);
        found.extend(word.split(|it| !is_part(it)).filter(|it| !is_file && is_token(it)));
        before = word;
    }
    found.retain(|it| !ends_with_scheme(it));
    found
}

fn ends_with_scheme(word: &str) -> bool {
    matches!(
        word.rsplit([':', '=']).next(),
        Some("Bearer" | "bearer" | "Basic" | "Token" | "token")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_or_a_path_is_not_masked_in_every_output() {
        assert!(!is_secret_variable("NODE_ENV", "development"));
        assert!(!is_secret_variable("DATA", "/usr/share/../lib"));
        assert!(is_secret_variable("DB_PASS", "hunter22"));
        assert!(is_secret_variable("DSN", "any longer value"));
    }
}
