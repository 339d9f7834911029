//! Every model that a run could be bound to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{
    ErrorCode, ListedModel, ListedPrice, ListedTier, ModelCatalog, ProviderProblem,
};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::catalog::Catalog;
use super::endpoint::{self, Endpoint};
use super::resolve::Catalogs;
use super::{Gateway, resolve};
use crate::base::secrets;
use crate::config::{Config, Price, Tier};

impl Gateway {
    /// The models of `only`, or if that is empty, of each provider that the config or the
    /// `parent`'s model names.
    pub async fn list(
        &self,
        config: &Config,
        parent: Option<&str>,
        only: &[String],
        refresh: bool,
    ) -> ModelCatalog {
        let (mut providers, mut unnamed_providers) = (BTreeSet::new(), Vec::new());
        providers.extend(only.iter().map(String::as_str));
        if providers.is_empty() {
            providers = endpoint::named(config, parent);
            let unnamed =
                endpoint::with_keys(secrets::variable).filter(|it| !providers.contains(it));
            unnamed_providers.extend(unnamed.map(str::to_owned));
        }
        let open =
            providers.iter().copied().filter(|it| resolve::closed_list(it, config).is_none());
        let catalogs = self.catalogs(config, open.collect(), refresh).await;

        ModelCatalog { unnamed_providers, ..gather(config, providers, &catalogs) }
    }

    /// The same for the named providers. One that takes longer than `patience` costs only its own list.
    pub async fn list_within(
        &self,
        config: &Arc<Config>,
        parent: Option<&str>,
        patience: Duration,
    ) -> ModelCatalog {
        let providers = endpoint::named(config, parent);
        let open =
            providers.iter().copied().filter(|it| resolve::closed_list(it, config).is_none());
        let fetches = open.map(|name| {
            let (gateway, config, owned) = (self.clone(), Arc::clone(config), name.to_owned());
            // In a task of its own, so that a slow answer is still cached for the next request.
            let fetch = tokio::spawn(async move {
                gateway.provider(&config, &owned).await?.catalog(false).await
            });
            let slow = move || {
                let patience = humantime::format_duration(patience);
                Err(ErrorCode::ProviderError
                    .with(format!("{name} listed no models within {patience}")))
            };
            timeout(patience, fetch)
                .map(move |it| (name, it.ok().and_then(Result::ok).unwrap_or_else(slow)))
        });
        let catalogs = join_all(fetches).await.into_iter().collect();
        gather(config, providers, &catalogs)
    }
}

fn gather(config: &Config, providers: BTreeSet<&str>, catalogs: &Catalogs<'_>) -> ModelCatalog {
    let (mut models, mut problems) = (Vec::new(), Vec::new());
    for provider in providers {
        let (live, error) = match catalogs.get(provider) {
            Some(catalog) => (catalog.as_deref().ok(), catalog.as_ref().err().cloned()),
            None => (None, Endpoint::of(provider, config, secrets::variable).err()),
        };
        problems.extend(error.map(|error| ProviderProblem { provider_id: provider.into(), error }));
        let live_ids = live.into_iter().flat_map(Catalog::keys).map(String::as_str);
        let ids: BTreeSet<_> = resolve::configured(provider, config).chain(live_ids).collect();
        models.extend(ids.into_iter().map(|id| listed(provider, id, config, live)));
    }
    ModelCatalog { models, problems, unnamed_providers: Vec::new() }
}

fn listed(provider: &str, id: &str, config: &Config, live: Option<&Catalog>) -> ListedModel {
    let model = format!("{provider}/{id}");
    let facts = resolve::facts(&model, id, config, live);
    ListedModel {
        model,
        provider_id: provider.to_owned(),
        model_id: id.to_owned(),
        context_window: facts.context_window.map(Into::into),
        max_output_tokens: facts.max_output_tokens.map(Into::into),
        input: facts.input,
        thinking: facts.thinking,
        price: facts.price.map(listed_price),
    }
}

fn listed_price(Price { input, output, cache_read, cache_write, tiers }: Price) -> ListedPrice {
    let tiers = tiers.into_iter().map(|Tier { above, input, output, cache_read, cache_write }| {
        ListedTier { above, input, output, cache_read, cache_write }
    });
    ListedPrice { input, output, cache_read, cache_write, tiers: tiers.collect() }
}
