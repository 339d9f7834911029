//! Config values that may be secret: where they come from, and keeping them out of text.
//!
//! A value is text, `$VAR`, text with `${VAR}` or `${VAR:-default}` in it, or `!command`.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use brood_protocol::link::FileSecret;
use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};

use super::files::digest;
pub use brood_child_host::common::secrets::*;

pub const MASK: &str = brood_protocol::SECRET_MASK;

/// Anything shorter is a placeholder such as `none`, and masking it would garble ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// A shorter line of a secret, such as `"type": "account",`, may stand in other text too.
const MIN_LINE_BYTES: usize = 40;

/// How many values of a token that is renewed stay masked. Every output is searched for each.
const KEPT_RENEWALS: usize = 16;

/// Every secret resolved so far, apart from those in [`RENEWABLE`].
static KNOWN: RwLock<Known> = RwLock::new(Known(Vec::new()));

/// The latest secrets from each source that gives new ones, oldest first.
static RENEWABLE: RwLock<BTreeMap<String, VecDeque<Known>>> = RwLock::new(BTreeMap::new());

/// Looks up an environment variable.
pub type Variables = fn(&str) -> Option<String>;

/// The supervisor's own environment. A blank variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Why a value could not be resolved. It never holds the value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unresolved {
    #[error("the variable {0} is not set; export it where brood starts")]
    Unset(String),
    #[error("its command {0}")]
    Command(String),
}

/// The command that gives `value`, if one does.
pub fn command(value: &str) -> Option<&str> {
    value.strip_prefix('!')
}

/// Finds what would stop a value from being resolved, short of running a command.
pub fn check(value: &str, variables: Variables) -> Result<(), Unresolved> {
    if command(value).is_some() { Ok(()) } else { expand(value, variables).map(drop) }
}

/// Fills in the variables of `value`, without treating the result as a secret.
pub fn expand(value: &str, variables: Variables) -> Result<String, Unresolved> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let lookup = |name: &str| variables(name).ok_or_else(|| Unresolved::Unset(name.to_owned()));
    if let Some(name) = value.strip_prefix('$').filter(|name| is_name(name)) {
        return lookup(name);
    }
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inside, after)) = after.split_once('}')
    {
        expanded += before;
        expanded += &match inside.split_once(":-") {
            Some((name, default)) => variables(name).unwrap_or_else(|| default.to_owned()),
            None if is_name(inside) => lookup(inside)?,
            None => format!("${{{inside}}}"),
        };
        rest = after;
    }
    Ok(expanded + rest)
}

/// Has [`mask`] hide `secret` from now on.
pub fn remember(secret: &str) {
    KNOWN.write().remember(secret);
}

/// Has [`mask`] hide `secrets`, until `source` has given many newer ones.
pub fn remember_renewable<'a>(source: &str, secrets: impl IntoIterator<Item = &'a str>) {
    let mut latest = Known::default();
    for secret in secrets {
        latest.remember(secret);
    }
    let mut sources = RENEWABLE.write();
    let renewals = sources.entry(digest([source])).or_default();
    renewals.retain(|earlier| !earlier.texts().eq(latest.texts()));
    renewals.push_back(latest);
    if renewals.len() > KEPT_RENEWALS {
        renewals.pop_front();
    }
}

/// `text` without any secret resolved so far.
pub fn mask(text: &str) -> Cow<'_, str> {
    hide(text, resolved_places(text))
}

/// A tool's output without those, the secrets `found` in a run's files, or any of a known shape.
pub fn mask_output<'a>(text: &'a str, found: &[FileSecret]) -> Cow<'a, str> {
    hide(text, [resolved_places(text), evident_places(text, found)].concat())
}

/// The same for the output of a command that has not ended, which may stop within a secret.
pub fn mask_unfinished<'a>(text: &'a str, found: &[FileSecret]) -> Cow<'a, str> {
    let unfinished = with_resolved(|resolved| {
        let found = found.iter().map(|it| it.value.as_str());
        unfinished_place(text, resolved.into_iter().chain(found))
    });
    hide(
        text,
        [resolved_places(text), evident_places(text, found), Vec::from_iter(unfinished)].concat(),
    )
}

fn resolved_places(text: &str) -> Vec<Range<usize>> {
    with_resolved(|secrets| places(text, secrets).collect())
}

fn with_resolved<T>(read: impl FnOnce(Vec<&str>) -> T) -> T {
    let (fixed, renewable) = (KNOWN.read(), RENEWABLE.read());
    let secrets = fixed.texts().chain(renewable.values().flatten().flat_map(Known::texts));
    read(secrets.collect())
}

/// Kept in order.
#[derive(Default)]
pub struct Known(Vec<SecretString>);

impl Known {
    /// Takes it also as JSON spells it, and those parts that are secret alone.
    pub fn remember(&mut self, secret: &str) {
        let quoted = serde_json::Value::from(secret).to_string();
        let password =
            secret.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
        let lines = secret
            .lines()
            .filter(|line| line.len() >= MIN_LINE_BYTES && !line.starts_with("-----"));
        for text in [secret, &quoted[1..quoted.len() - 1]]
            .into_iter()
            .chain(password.map(|it| it.1))
            .chain(lines)
        {
            if text.len() >= MIN_SECRET_BYTES
                && !is_placeholder(text)
                && let Err(place) = self.0.binary_search_by(|it| it.expose_secret().cmp(text))
            {
                self.0.insert(place, text.into());
            }
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(ExposeSecret::expose_secret)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_variables_and_leaves_other_dollars() {
        let expand = |value| expand(value, |name| (name == "KEY").then(|| "k${X}".to_owned()));
        assert_eq!(expand("$KEY").unwrap(), "k${X}");
        assert_eq!(expand("Bearer ${KEY}/${GONE:-none}").unwrap(), "Bearer k${X}/none");
        for text in ["pa$$word", "$2b$10$abc", "a${b", "${not a name}", "$"] {
            assert_eq!(expand(text).unwrap(), text);
        }
        assert_eq!(expand("x${GONE}"), Err(Unresolved::Unset("GONE".into())));
    }

    #[test]
    fn masks_whole_secrets_and_no_placeholders() {
        for secret in ["sk-masked-1", "sk-masked-1-and-more", "none", "placeholder"] {
            remember(secret);
        }
        assert_eq!(mask("sk-masked-1-and-more, sk-masked-1, none"), "[secret], [secret], none");
        remember("db://me:pass\"word@host");
        assert_eq!(mask(r#"["db://me:pass\"word@host"], pass"word"#), r#"["[secret]"], [secret]"#);
        remember("and-more-of-another");
        assert_eq!(mask("sk-masked-1-and-more-of-another"), MASK);
        assert!(matches!(mask("a placeholder"), Cow::Borrowed(_)));
    }

    #[test]
    fn only_the_latest_renewals_of_a_token_are_kept() {
        let tokens: Vec<_> = (0..=KEPT_RENEWALS).map(|it| format!("renewed-{it:03}")).collect();
        for token in &tokens {
            remember_renewable("a login", [token.as_str()]);
            remember_renewable("a login", [token.as_str()]);
        }
        assert_eq!(mask(&tokens[0]), tokens[0]);
        assert!(tokens[1..].iter().all(|token| mask(token) == MASK));
    }
}
