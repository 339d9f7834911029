//! Giving a provider or a model another name.

use brood_protocol::api::{Error, ErrorCode};
use toml_edit::{Item, Key, TableLike, Value};

use super::Config;
use crate::base::files::same_word;

pub struct Rename<'a> {
    from: Name<'a>,
    to: Name<'a>,
    /// The old id with no provider means this model and no other.
    bare_id_is_its: bool,
}

#[derive(Clone, Copy)]
struct Name<'a> {
    provider: &'a str,
    id: Option<&'a str>,
}

impl<'a> Name<'a> {
    fn of(text: &'a str) -> Self {
        let (provider, id) =
            text.split_once('/').map_or((text, None), |(provider, id)| (provider, Some(id)));
        Self { provider, id }
    }
}

impl<'a> Rename<'a> {
    pub fn new(from: &'a str, to: &'a str, config: &Config) -> Result<Self, Error> {
        let refuse = |why: String| Err(ErrorCode::InvalidParams.with(why));
        if to.is_empty()
            || to.ends_with('/')
            || to.contains(|it: char| it.is_whitespace() || it.is_control())
        {
            return refuse(format!("{to:?} cannot be a name"));
        }
        let (from, to) = (Name::of(from), Name::of(to));
        let lists = |provider: &str, id| {
            config
                .providers
                .get(provider)
                .and_then(|it| it.models.as_ref())
                .is_some_and(|ids| ids.iter().any(|it| it == id))
        };
        let bare_id_is_its = match (from.id, to.id) {
            (None, None) => {
                if config.providers.get(from.provider).is_none_or(|it| it.api.is_none()) {
                    return refuse(format!(
                        "the config defines no provider `{}` with an `api` of its own",
                        from.provider
                    ));
                }
                if config.providers.contains_key(to.provider) {
                    return refuse(format!("there is a provider `{}` already", to.provider));
                }
                false
            }
            (Some(old), Some(new)) if from.provider == to.provider => {
                if lists(to.provider, new)
                    || config.models.contains_key(&format!("{}/{new}", to.provider))
                {
                    return refuse(format!("there is a model `{}/{new}` already", to.provider));
                }
                !config.aliases.contains_key(old)
                    && config.providers.keys().filter(|it| lists(it, old)).eq([from.provider])
            }
            _ => {
                return refuse(
                    "give two providers, or two models of one provider as PROVIDER/ID".into(),
                );
            }
        };
        Ok(Self { from, to, bare_id_is_its })
    }

    /// What `binding` becomes, if it names the old provider or model.
    pub fn binding(&self, binding: &str) -> Option<String> {
        let named = Name::of(binding.trim());
        let id = match (named.id, self.from.id) {
            (None, Some(old)) if self.bare_id_is_its && named.provider == old => self.to.id?,
            (Some(id), None) if named.provider == self.from.provider => id,
            (Some(id), Some(old)) if named.provider == self.from.provider && id == old => {
                self.to.id?
            }
            _ => return None,
        };
        Some(format!("{}/{id}", self.to.provider))
    }

    /// The text of a config file, with the definition and every binding renamed.
    pub fn config(&self, text: &str) -> Result<String, Error> {
        let mut document = crate::base::files::toml_patch::parse(text)?;
        for (key, item) in document.iter_mut() {
            match (key.get(), item.as_table_like_mut()) {
                ("providers", Some(providers)) => self.definition(providers)?,
                ("models", Some(models)) => rename_keys(models, |model| self.binding(model))?,
                ("aliases", Some(aliases)) => {
                    aliases.iter_mut().for_each(|(_, it)| self.rebind(it))
                }
                ("roles", Some(roles)) => {
                    let overlays = roles.iter_mut().filter_map(|(_, it)| it.as_table_like_mut());
                    let fields = overlays.flat_map(|overlay| overlay.iter_mut());
                    fields
                        .filter(|(key, _)| same_word(key, "model"))
                        .for_each(|(_, it)| self.rebind(it));
                }
                // Only `model` and `subagent_model` are no tables.
                (_, None) => self.rebind(item),
                _ => {}
            }
        }
        Ok(document.to_string())
    }

    fn definition(&self, providers: &mut dyn TableLike) -> Result<(), Error> {
        let Some((old, new)) = self.from.id.zip(self.to.id) else {
            return rename_keys(providers, |name| {
                (name == self.from.provider).then(|| self.to.provider.into())
            });
        };
        let provider = providers.get_mut(self.from.provider).and_then(Item::as_table_like_mut);
        let ids = provider.and_then(|it| it.get_mut("models")?.as_array_mut());
        for id in ids.into_iter().flat_map(|it| it.iter_mut()).filter(|it| it.as_str() == Some(old))
        {
            retext(id, new);
        }
        Ok(())
    }

    fn rebind(&self, item: &mut Item) {
        if let Some(value) = item.as_value_mut()
            && let Some(new) = value.as_str().and_then(|old| self.binding(old))
        {
            retext(value, &new);
        }
    }
}

fn retext(value: &mut Value, text: &str) {
    let decor = value.decor().clone();
    *value = text.into();
    *value.decor_mut() = decor;
}

/// Every entry is taken out and put back, which keeps their order and comments.
fn rename_keys(
    table: &mut dyn TableLike,
    new_name: impl Fn(&str) -> Option<String>,
) -> Result<(), Error> {
    let keys: Vec<_> = table.iter().filter_map(|(name, _)| table.key(name).cloned()).collect();
    for key in keys {
        let Some(item) = table.remove(&key) else { continue };
        let renamed =
            new_name(&key).map(|name| Key::new(name).with_leaf_decor(key.leaf_decor().clone()));
        let key = renamed.unwrap_or(key);
        if table.contains_key(&key) {
            let why = format!("the config has an entry `{}` already; remove it first", key.get());
            return Err(ErrorCode::InvalidParams.with(why));
        }
        table.entry_format(&key).or_insert(item);
    }
    Ok(())
}
