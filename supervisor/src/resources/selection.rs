//! Choosing among skills or extensions.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::Found;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    #[default]
    None,
    All,
    /// Each is `NAME`, or to tell two apart, `global:NAME` or `project:NAME`.
    Named(Vec<String>),
}

impl From<bool> for Selection {
    fn from(all: bool) -> Self {
        if all { Self::All } else { Self::None }
    }
}

/// Two entries of one name and one text are copies, and leave nothing to choose.
pub trait Selectable {
    fn text(&self) -> &str;
}

pub struct Chosen<'a, T> {
    pub items: Vec<&'a Arc<T>>,
    /// Why a name selects nothing.
    pub problems: Vec<String>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.is_within(&Self::None)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, _) | (_, Self::All) => true,
            (Self::All, _) => false,
            (Self::Named(names), Self::None) => names.is_empty(),
            (Self::Named(names), Self::Named(others)) => names.iter().all(|it| others.contains(it)),
        }
    }

    /// `kind` is what problems call an entry.
    pub fn choose<'a, T: Selectable>(&self, kind: &str, found: &'a [Found<T>]) -> Chosen<'a, T> {
        let mut rivals: BTreeMap<String, Vec<&Found<T>>> = BTreeMap::new();
        match self {
            Self::None => {}
            Self::All => {
                for entry in found.iter().filter(|it| it.usable().is_some()) {
                    rivals.entry(entry.listing.name.to_lowercase()).or_default().push(entry);
                }
            }
            Self::Named(names) => rivals.extend(names.iter().map(|name| {
                let mut named: Vec<_> = found.iter().filter(|it| answers_to(it, name)).collect();
                if named.is_empty() {
                    // A plugin's role names its plugin's skills without `PLUGIN:`.
                    let is_it = |own: &str| {
                        own.split_once(':').is_some_and(|it| it.1.eq_ignore_ascii_case(name))
                    };
                    named.extend(found.iter().filter(|it| is_it(&it.listing.name)));
                }
                (name.to_lowercase(), named)
            })),
        }
        let mut chosen = Chosen { items: Vec::new(), problems: Vec::new() };
        for (name, entries) in rivals {
            match only(&entries) {
                Ok(item) if chosen.items.iter().any(|it| Arc::ptr_eq(it, item)) => {}
                Ok(item) => chosen.items.push(item),
                Err(why) => {
                    chosen.problems.push(format!("the {kind} `{name}` is not selected: {why}"))
                }
            }
        }
        chosen
    }
}

fn answers_to<T>(entry: &Found<T>, wanted: &str) -> bool {
    let (name, source) = (&entry.listing.name, entry.listing.source);
    name.eq_ignore_ascii_case(wanted)
        || wanted
            .split_once(':')
            .is_some_and(|it| name.eq_ignore_ascii_case(it.1) && source.to_string() == it.0)
}

fn only<'a, T: Selectable>(entries: &[&'a Found<T>]) -> Result<&'a Arc<T>, String> {
    let usable: Vec<_> = entries.iter().filter_map(|it| Some((it, it.usable()?))).collect();
    match (&usable[..], entries.first()) {
        ([others @ .., (_, last)], _) if others.iter().all(|(_, it)| it.text() == last.text()) => {
            Ok(last)
        }
        ([], None) => Err("there is none of that name".into()),
        ([], Some(entry)) => Err(entry.listing.reason.clone().unwrap_or_default()),
        (several, _) => {
            let origins: Vec<_> = several.iter().map(|(entry, _)| entry.origin()).collect();
            Err(format!(
                "it is ambiguous between {}; rename one, or put `global:` or `project:` before the name",
                origins.join(" and ")
            ))
        }
    }
}
