//! The service that keeps one provider for each distinct config, and binds runs to models.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brood_protocol::api::{Error, ErrorCode, ModelChoice, Node};
use futures_util::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::Model;
use super::endpoint::Endpoint;
use super::provider::Provider;
use super::resolve::{self, Catalogs, Lookup, ModelPreferences};
use crate::base::places::Places;
use crate::base::secrets;
use crate::base::service::{Describe, Service, describe};
use crate::config::{Config, ProviderConfig};
use crate::launcher::Launcher;

/// How long a provider that no run uses is kept, as edits and hosts' keys come and go.
const UNUSED_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Gateway(pub Service<GatewayMessage>);

impl Gateway {
    /// Resolves which model runs, and signs in to its provider. An error has the fix in it.
    pub async fn bind(
        &self,
        config: &Config,
        preferences: &ModelPreferences<'_>,
    ) -> Result<Model, Error> {
        let (name, model_source) = preferences.model(config)?;
        let lookup = Lookup::of(name, preferences.parent.model, config, secrets::variable);
        let catalogs = self.catalogs(config, lookup.needs(config), false).await;
        let (provider, id) = lookup.finish(config, &catalogs)?;
        let provider = self.provider(config, provider).await?;
        provider.check_sign_in().await?;

        let model = format!("{}/{id}", provider.endpoint.name);
        let mut facts = resolve::facts(&model, &id, config, provider.cached_catalog().as_deref());
        if config.limits.max_cost.is_some() && !resolve::has_own_price(&model, &id, config) {
            let catalog = provider.catalog(false).await;
            facts = resolve::facts(&model, &id, config, catalog.as_deref().ok());
        }
        let bad_price = match &facts.price {
            None if config.limits.max_cost.is_some() => {
                Some("`max_cost` is set, but no price is known")
            }
            Some(price) if !price.is_valid() => Some("a price is negative or not a number"),
            _ => None,
        };
        if let Some(problem) = bad_price {
            return Err(ErrorCode::InvalidConfig.with(format!(
                "{problem} for {model}; set `price = {{ input = 3.0, output = 15.0 }}`, in US \
                 dollars a million tokens, under `[models.{model:?}]` in config.toml"
            )));
        }
        let thinking = preferences.thinking();
        let thinking =
            thinking.and_then(|it| resolve::nearest_level(it, facts.thinking.as_deref()));
        Model::new(ModelChoice { model, model_source, thinking }, facts, provider, config)
    }

    /// Binds a stored choice again, keeping its source.
    pub async fn rebind(&self, config: &Config, choice: &ModelChoice) -> Result<Model, Error> {
        let pick =
            resolve::ModelPreference { model: Some(&choice.model), thinking: choice.thinking };
        let mut model =
            self.bind(config, &ModelPreferences { pick, ..ModelPreferences::default() }).await?;
        model.choice.model_source = choice.model_source;
        Ok(model)
    }

    /// A model that no provider of brood's serves.
    pub async fn stand_in(&self, choice: ModelChoice) -> Result<Model, Error> {
        let name = choice.model.split('/').next().unwrap_or_default().into();
        let endpoint = Box::new(Endpoint::without_server(name, ProviderConfig::default()));
        let provider = self.0.call(|reply| GatewayMessage::Provider(endpoint, reply)).await?;
        Ok(Model::stand_in(choice, provider))
    }

    /// The live catalogs of `providers`, fetched side by side.
    pub(super) async fn catalogs<'a>(
        &self,
        config: &Config,
        providers: Vec<&'a str>,
        refresh: bool,
    ) -> Catalogs<'a> {
        let mut fetches = Vec::new();
        for &name in &providers {
            let provider = self.provider(config, name).await;
            fetches.push(async move { provider?.catalog(refresh).await });
        }
        providers.into_iter().zip(join_all(fetches).await).collect()
    }

    pub(super) async fn provider(
        &self,
        config: &Config,
        name: &str,
    ) -> Result<Arc<Provider>, Error> {
        let endpoint = Box::new(Endpoint::of(name, config, secrets::variable)?);
        self.0.call(|reply| GatewayMessage::Provider(endpoint, reply)).await
    }
}

pub struct GatewayActor;

pub enum GatewayMessage {
    Provider(Box<Endpoint>, RpcReplyPort<Arc<Provider>>),
    Describe(RpcReplyPort<Node>),
}

impl Describe for GatewayMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct Providers {
    known: HashMap<Endpoint, Known>,
    /// Runs the commands that give keys.
    launcher: Launcher,
    places: Places,
}

struct Known {
    provider: Arc<Provider>,
    last_bound: Instant,
}

impl Providers {
    fn get(&mut self, endpoint: Endpoint) -> Arc<Provider> {
        if let Some(known) = self.known.get_mut(&endpoint) {
            known.last_bound = Instant::now();
            return Arc::clone(&known.provider);
        }
        self.known.retain(|_, it| {
            let has_models = Arc::strong_count(&it.provider) > 1;
            has_models || it.last_bound.elapsed() < UNUSED_LIFETIME
        });
        let provider =
            Arc::new(Provider::new(endpoint.clone(), self.launcher.clone(), &self.places));
        let known = Known { provider: Arc::clone(&provider), last_bound: Instant::now() };
        self.known.insert(endpoint, known);
        provider
    }

    fn node(&self) -> Node {
        let mut providers: Vec<_> = self.known.values().map(|it| &it.provider).collect();
        providers.sort_by_key(|provider| &provider.endpoint.name);
        let mut node = Node::service("ModelGateway", format!("{} in use", providers.len()));
        node.children.extend(providers.into_iter().map(|provider| provider.node()));
        node
    }
}

impl Actor for GatewayActor {
    type Msg = GatewayMessage;
    type State = Providers;
    type Arguments = (Launcher, Places);

    async fn pre_start(
        &self,
        _: ActorRef<GatewayMessage>,
        (launcher, places): (Launcher, Places),
    ) -> Result<Providers, ActorProcessingErr> {
        Ok(Providers { known: HashMap::new(), launcher, places })
    }

    async fn handle(
        &self,
        _: ActorRef<GatewayMessage>,
        message: GatewayMessage,
        providers: &mut Providers,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            GatewayMessage::Provider(endpoint, reply) => drop(reply.send(providers.get(*endpoint))),
            GatewayMessage::Describe(reply) => describe(providers.node(), reply),
        }
        Ok(())
    }
}
