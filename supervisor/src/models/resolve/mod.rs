//! Which model runs, and why. Nothing here runs or contacts anything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode, ModelSource, Thinking};

use super::catalog::Catalog;
use super::endpoint::{self, Endpoint};
use super::known::{self, Family};
use super::table;
use crate::base::secrets::{self, Variables};
use crate::config::{Config, ModelFacts};

/// What one party would like. A blank model, or `inherit`, is no wish.
#[derive(Debug, Clone, Copy, Default)]
pub struct ModelPreference<'a> {
    pub model: Option<&'a str>,
    pub thinking: Option<Thinking>,
}

/// Strongest first.
#[derive(Debug, Default)]
pub struct ModelPreferences<'a> {
    /// A person's.
    pub pick: ModelPreference<'a>,
    /// The parent agent's.
    pub requested: ModelPreference<'a>,
    pub role: ModelPreference<'a>,
    pub allow_parent_model_override: bool,
    /// What the parent itself runs on. Without a model, the config's `model` stands in.
    pub parent: ModelPreference<'a>,
}

impl<'a> ModelPreferences<'a> {
    /// The name of the model that wins, with aliases followed. A loser is not looked at.
    pub fn model(&self, config: &'a Config) -> Result<(&'a str, ModelSource), Error> {
        let wished = |name: Option<&'a str>| name.map_or(Ok(None), |name| follow(name, config));
        let is_open =
            self.allow_parent_model_override || matches!(wished(self.role.model), Ok(None));
        for (name, source) in [
            (self.pick.model, ModelSource::Override),
            (self.requested.model.filter(|_| is_open), ModelSource::Requested),
            (self.role.model, ModelSource::Role),
            (config.subagent_model.as_deref(), ModelSource::SubagentModel),
            (self.parent.model, ModelSource::Inherited),
            (config.model.as_deref(), ModelSource::Inherited),
        ] {
            if let Some(name) = wished(name)? {
                return Ok((name, source));
            }
        }
        Err(ErrorCode::UnknownModel.with(
            "no model is chosen; pass `--model PROVIDER/ID`, or set `model = \"PROVIDER/ID\"` in \
             config.toml (`brood models` lists them)",
        ))
    }

    pub fn thinking(&self) -> Option<Thinking> {
        let is_open = self.allow_parent_model_override || self.role.thinking.is_none();
        let requested = self.requested.thinking.filter(|_| is_open);
        self.pick.thinking.or(requested).or(self.role.thinking).or(self.parent.thinking)
    }
}

/// What `name` stands for, or `None` if it names no model.
fn follow<'a>(name: &'a str, config: &'a Config) -> Result<Option<&'a str>, Error> {
    let mut current = name.trim();
    for _ in 0..=config.aliases.len() {
        if current.is_empty() || current.eq_ignore_ascii_case("inherit") {
            return Ok(None);
        }
        let folded =
            || config.aliases.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(current));
        match config.aliases.get_key_value(current).or_else(folded) {
            Some((_, target)) if target.trim() != current => current = target.trim(),
            _ => return Ok(Some(current)),
        }
    }
    let message =
        format!("the alias {name:?} leads in a circle; point it at a PROVIDER/ID in `[aliases]`");
    Err(ErrorCode::InvalidConfig.with(message))
}

/// The level nearest to `wanted` that a model offers. A wish to think is never turned into none.
pub fn nearest_level(wanted: Thinking, offered: Option<&[Thinking]>) -> Option<Thinking> {
    let Some(offered) = offered else {
        // Any server that takes a level takes these.
        return (wanted != Thinking::Off).then(|| wanted.clamp(Thinking::Low, Thinking::High));
    };
    let levels = offered.iter().copied().filter(|it| *it != Thinking::Off || *it == wanted);
    levels.min_by_key(|level| ((*level as u8).abs_diff(wanted as u8), *level))
}

/// Facts from the config, else from the provider's catalog, else from what brood knows.
pub fn facts(model: &str, id: &str, config: &Config, catalog: Option<&Catalog>) -> ModelFacts {
    let own = config.models.get(model).cloned().unwrap_or_default();
    let listed = catalog.and_then(|catalog| catalog.get(id)).cloned().unwrap_or_default();
    let known = known::facts(vendor(model, config), own.base_model.as_deref().unwrap_or(id));
    own.or(listed).or(known)
}

/// Whether the config, or the table for this very provider, has the price of `model`.
pub fn has_own_price(model: &str, id: &str, config: &Config) -> bool {
    config.models.get(model).is_some_and(|it| it.price.is_some())
        || vendor(model, config).and_then(|vendor| table::facts(vendor, id)).is_some()
}

fn vendor(model: &str, config: &Config) -> Option<&'static str> {
    endpoint::vendor(model.split_once('/')?.0, config)
}

/// The catalogs that a [`Lookup`] asked for, by provider.
pub type Catalogs<'a> = BTreeMap<&'a str, Result<Arc<Catalog>, Error>>;

/// How to get from a name to a provider and an id.
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<'a> {
    Exact {
        provider: &'a str,
        id: &'a str,
    },
    Newest {
        family: &'static Family,
        provider: &'a str,
    },
    /// The same at the cloud that is in use, unless Claude Code's variable has `pinned` an id.
    NewestAtCloud {
        family: &'static Family,
        provider: &'a str,
        like: &'a str,
        pinned: Option<String>,
    },
    Unique {
        id: &'a str,
        providers: BTreeSet<&'a str>,
    },
}

impl<'a> Lookup<'a> {
    /// `parent` is the parent's model, whose provider counts as named.
    pub fn of(
        name: &'a str,
        parent: Option<&'a str>,
        config: &'a Config,
        variables: Variables,
    ) -> Self {
        let name = name.trim_end_matches("[1m]").trim_end_matches(" (copilot)");
        if let Some((provider, id)) = name.split_once('/') {
            // OpenCode's and pi's name for it.
            let is_gemini = provider == "google" && !config.providers.contains_key(provider);
            let provider = if is_gemini { "gemini" } else { provider };
            return Self::Exact { provider, id };
        }
        let providers = endpoint::named(config, parent);
        if let Some(family) = Family::named(name)
            && !providers.iter().any(|provider| configured(provider, config).any(|id| id == name))
        {
            // Someone who works through a cloud does not want a role to go round it.
            let in_use =
                parent.or(config.model.as_deref()).and_then(|it| follow(it, config).ok()?);
            if let Some((provider, like)) = in_use.and_then(|it| it.split_once('/'))
                && Endpoint::of(provider, config, variables)
                    .is_ok_and(|it| it.platform.is_some_and(|it| it.may_have(family.vendor, like)))
            {
                let variable = format!("ANTHROPIC_DEFAULT_{}_MODEL", family.name.to_uppercase());
                return Self::NewestAtCloud {
                    family,
                    provider,
                    like,
                    pinned: variables(&variable),
                };
            }
            let provider = endpoint::of_vendor(family.vendor, config);
            if Endpoint::of(provider, config, variables).is_ok() {
                return Self::Newest { family, provider };
            }
        }
        Self::Unique { id: name, providers }
    }

    /// The providers whose live catalogs it takes.
    pub fn needs(&self, config: &Config) -> Vec<&'a str> {
        let mut providers = match self {
            Self::Exact { .. } | Self::NewestAtCloud { pinned: Some(_), .. } => Vec::new(),
            Self::Newest { provider, .. } | Self::NewestAtCloud { provider, .. } => vec![*provider],
            Self::Unique { providers, .. } => providers.iter().copied().collect(),
        };
        providers.retain(|provider| closed_list(provider, config).is_none());
        providers
    }

    pub fn finish(
        &self,
        config: &Config,
        catalogs: &Catalogs<'_>,
    ) -> Result<(&'a str, String), Error> {
        let unknown = |message: String| Err(ErrorCode::UnknownModel.with(message));
        let ids = |provider| {
            let live = catalogs.get(provider).and_then(|catalog| catalog.as_ref().ok());
            let live = live.into_iter().flat_map(|catalog| catalog.keys().map(String::as_str));
            configured(provider, config).chain(live)
        };
        let failures = || -> String {
            let errors = catalogs.values().filter_map(|catalog| catalog.as_ref().err());
            errors.map(|error| format!(" ({error})")).collect()
        };
        match *self {
            Self::Exact { provider, id } => match closed_list(provider, config) {
                Some(listed) if !listed.iter().any(|it| it == id) => unknown(format!(
                    "provider `{provider}` has no model {id:?}; use one of {}, or add it to \
                     `providers.{provider}.models`",
                    listed.join(", ")
                )),
                None if id.is_empty() || id.contains(char::is_control) => {
                    unknown(format!("{id:?} is not a model id; write `{provider}/ID`"))
                }
                _ => Ok((provider, id.to_owned())),
            },
            // Without the catalog, an older model that the config mentions would pass for newest.
            Self::Newest { family, provider } => match family.newest(ids(provider)) {
                Some(id) if catalogs.values().all(Result::is_ok) => Ok((provider, id.to_owned())),
                _ => unknown(format!(
                    "found no `{}` model at provider `{provider}`{}; {}",
                    family.name,
                    failures(),
                    alias_fix(family.name)
                )),
            },
            Self::NewestAtCloud { provider, pinned: Some(ref id), .. } => {
                Ok((provider, id.trim().trim_end_matches("[1m]").into()))
            }
            Self::NewestAtCloud { family, provider, like, pinned: None } => {
                // What comes before the maker in a Bedrock id says where the data may go.
                let region = |id: &str| id.split_once("anthropic.").map(|it| it.0.to_owned());
                match family.newest(ids(provider).filter(|id| region(id) == region(like))) {
                    Some(id) if catalogs.values().all(Result::is_ok) => Ok((provider, id.into())),
                    _ => unknown(format!(
                        "found no `{}` model beside {provider}/{like}; {}",
                        family.name,
                        alias_fix(family.name)
                    )),
                }
            }
            Self::Unique { id, ref providers } => {
                let serves = |provider: &&'a str| ids(*provider).any(|it| it == id);
                let alike = providers.iter().flat_map(|&provider| {
                    ids(provider).filter(|it| is_display_name(id, it)).map(move |it| (provider, it))
                });
                let alike = Vec::from_iter(alike.collect::<BTreeSet<_>>());
                match providers.iter().copied().filter(serves).collect::<Vec<_>>()[..] {
                    [provider] => Ok((provider, id.to_owned())),
                    [] if let [(provider, id)] = alike[..] => Ok((provider, id.to_owned())),
                    [] => unknown(format!(
                        "no provider in use has a model {id:?}{}; write it as PROVIDER/ID \
                         (`brood models` lists them), or {}",
                        failures(),
                        alias_fix(id)
                    )),
                    ref several => {
                        let names: Vec<_> = several.iter().map(|it| format!("{it}/{id}")).collect();
                        let message = format!("{id:?} is ambiguous; write {}", names.join(" or "));
                        Err(ErrorCode::AmbiguousModel.with(message))
                    }
                }
            }
        }
    }
}

/// Whether `name` is how a menu shows `id`, as `Claude Sonnet 4.6` is for `claude-sonnet-4-6`.
fn is_display_name(name: &str, id: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace([' ', '.'], "-");
    plain(name) == plain(id)
}

fn alias_fix(name: &str) -> String {
    let is_bare = name.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '-' | '_'));
    let key = if is_bare { name.to_owned() } else { format!("{name:?}") };
    format!("add `{key} = \"PROVIDER/ID\"` under `[aliases]` in config.toml")
}

/// The only models that `provider` has, if the config lists them.
pub fn closed_list<'a>(provider: &str, config: &'a Config) -> Option<&'a [String]> {
    config.providers.get(provider)?.models.as_deref()
}

/// The ids that the config gives for `provider`, perhaps more than once.
pub fn configured<'a>(provider: &str, config: &'a Config) -> impl Iterator<Item = &'a str> {
    let listed = closed_list(provider, config);
    let mentioned = endpoint::mentioned(config)
        .filter(move |_| listed.is_none())
        .filter_map(move |model| model.strip_prefix(provider)?.strip_prefix('/'));
    listed.into_iter().flatten().map(String::as_str).chain(mentioned)
}

/// Why a role could not be bound to `model`, as far as can be told without running a command or
/// asking a provider.
pub fn check(config: &Config, model: &str) -> Result<(), Error> {
    let Some(name) = follow(model, config)? else { return Ok(()) };
    let lookup = Lookup::of(name, None, config, secrets::variable);
    match lookup.finish(config, &Catalogs::new()) {
        Ok((provider, _)) => Endpoint::of(provider, config, secrets::variable).map(drop),
        // A live catalog may have it, though hardly under a family's name.
        Err(error) if error.code == ErrorCode::UnknownModel && !lookup.needs(config).is_empty() => {
            let is_family =
                matches!(lookup, Lookup::Unique { id, .. } if Family::named(id).is_some());
            if is_family { Err(error) } else { Ok(()) }
        }
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests;
