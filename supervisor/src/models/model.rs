//! A model that is bound to one run, and what that run has learned of it.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, ModelChoice, Reply};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::draft::Draft;
use super::exchange::Exchange;
use super::failure::{Failure, Kind};
use super::omissions::Omissions;
use super::provider::Provider;
use super::route::Route;
use super::scripted::Scripts;
use super::{Finish, Progress, TurnError, TurnRequest, known, window};
use crate::config::{Api, Config, ModelFacts};

/// A run does not wait longer than this to learn its window.
const WINDOW_LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The id of a stand-in, where the agent picks for itself.
pub const ANY_MODEL: &str = "default";

pub struct Model {
    pub choice: ModelChoice,
    pub facts: ModelFacts,
    /// What its maker calls it.
    pub(super) name: String,
    /// Only a limit that the user set is sent. A catalog's may leave no room for the prompt.
    pub(super) output_limit: Option<u32>,
    pub(super) provider: Arc<Provider>,
    pub(super) omissions: Mutex<Omissions>,
    backend: Backend,
    /// The window that the server's own list gives, once that has been asked for.
    listed_window: OnceCell<Option<u32>>,
    /// The window that the server has held a request to.
    enforced_window: Mutex<Option<u32>>,
}

enum Backend {
    Server(Route),
    Scripted(Arc<Scripts>),
    /// An agent calls it with its own login, and brood never does.
    StandIn,
}

impl Model {
    pub(super) fn new(
        choice: ModelChoice,
        facts: ModelFacts,
        provider: Arc<Provider>,
        config: &Config,
    ) -> Result<Self, Error> {
        let endpoint = &provider.endpoint;
        let name = known::own_name(facts.base_model.as_deref().unwrap_or(id(&choice)));
        let backend = match Route::of(endpoint, id(&choice), &name) {
            Some(mut route) => {
                route
                    .add_fields(&endpoint.config.body)
                    .and(route.add_fields(&facts.body))
                    .map_err(|field| {
                        ErrorCode::InvalidConfig.with(format!(
                            "the `body` for {} sets `{field}`, which only brood may set; remove it",
                            choice.model
                        ))
                    })?;
                Backend::Server(route)
            }
            None => Backend::Scripted(provider.scripts()?),
        };
        let own_facts = config.models.get(&choice.model);
        let output_limit = own_facts.and_then(|facts| facts.max_output_tokens).map(Into::into);
        Ok(Self { facts, name, output_limit, backend, ..Self::stand_in(choice, provider) })
    }

    pub(super) fn stand_in(choice: ModelChoice, provider: Arc<Provider>) -> Self {
        Self {
            choice,
            facts: ModelFacts::default(),
            name: String::new(),
            output_limit: None,
            provider,
            omissions: Mutex::default(),
            backend: Backend::StandIn,
            listed_window: OnceCell::new(),
            enforced_window: Mutex::default(),
        }
    }

    pub fn is_stand_in(&self) -> bool {
        matches!(self.backend, Backend::StandIn)
    }

    pub(super) fn route(&self) -> Option<&Route> {
        if let Backend::Server(route) = &self.backend { Some(route) } else { None }
    }

    /// Its id at its provider.
    pub fn id(&self) -> &str {
        id(&self.choice)
    }

    /// Where its provider is, unless that is scripted.
    pub fn url(&self) -> Option<&reqwest::Url> {
        self.provider.endpoint.base_url.as_ref()
    }

    /// Whether it is known to take images.
    pub fn accepts_images(&self) -> bool {
        self.facts.accepts_images()
    }

    /// Its context window, as far as that is known by now.
    pub fn window(&self) -> Option<u32> {
        let stated = self.facts.context_window.map(u32::from);
        let stated = stated.or_else(|| *self.listed_window.get()?);
        stated.into_iter().chain(*self.enforced_window.lock()).min()
    }

    /// Its context window. If that is not known, the server is asked, once.
    pub async fn look_up_window(&self) -> Option<u32> {
        if self.window().is_none() {
            let listed = || async {
                let lookup = Box::pin(self.provider.window(self.id()));
                tokio::time::timeout(WINDOW_LOOKUP_TIMEOUT, lookup).await.ok().flatten()
            };
            self.listed_window.get_or_init(listed).await;
        }
        self.window()
    }

    /// One turn, retries included. Dropping the future cancels it, and `reply` then holds what
    /// had arrived, with its usage.
    pub async fn turn(
        &self,
        request: &TurnRequest<'_>,
        reply: &mut Reply,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Finish, TurnError> {
        *reply = Reply { model: self.choice.model.clone(), ..Reply::default() };
        let mut draft = Draft::new(reply, progress, request.entries, self.facts.price.as_ref());
        let finish = match &self.backend {
            Backend::Server(route) => {
                let exchange = Exchange::new(self, route, request).await;
                match exchange.complete(&mut draft).await {
                    Ok(finish) => self.check_window(finish, request, &mut draft, route).await,
                    Err(error) => {
                        draft.waive_if_unserved();
                        Err(error)
                    }
                }
            }
            Backend::Scripted(scripts) => {
                let _slot = self.provider.admit(|| draft.tell(Progress::Queued)).await;
                scripts.play(request, &mut draft).await.map_err(|failure| self.error(&failure))
            }
            Backend::StandIn => Err(self.error(&Failure::fatal("only its own agent can call it"))),
        };
        draft.close(finish == Ok(Finish::Done));
        if let Err(TurnError { kind: Kind::Overflow { window: Some(window) }, .. }) = finish {
            *self.enforced_window.lock() = Some(window);
        }
        finish
    }

    /// Finds out from a reply's usage what the server did not say: that the window was too small.
    async fn check_window(
        &self,
        finish: Finish,
        request: &TurnRequest<'_>,
        draft: &mut Draft<'_>,
        route: &Route,
    ) -> Result<Finish, TurnError> {
        let reported = draft.reported();
        if let Some(window) = window::of_cut_prompt(request, &reported, self.window()) {
            draft.tell(Progress::PromptCut { window });
            let message = format!("its server silently cut the prompt to fit {window} tokens");
            return Err(self.error(&Failure::new(Kind::Overflow { window: Some(window) }, message)));
        }
        // llama.cpp's Responses endpoint says "completed" of a reply that filled its context. That
        // is always a multiple of 256 tokens, so only such a total is worth a look at the catalog.
        let total = window::total(&reported);
        let may_hide_a_cut = route.api == Api::OpenaiResponses
            && route.url.host_str() != Some("api.openai.com")
            && total > 0
            && total.is_multiple_of(256);
        let is_full = match finish {
            Finish::Done if may_hide_a_cut => {
                self.look_up_window().await.map(u64::from) == Some(total)
            }
            Finish::OutputLimit => {
                let window = self.look_up_window().await;
                window::is_filled_by(draft.reply(), request.entries, window)
            }
            Finish::Done | Finish::WindowFull | Finish::Refusal => false,
        };
        Ok(if is_full { Finish::WindowFull } else { finish })
    }

    /// Whether it takes images. If nothing says, that is worth a look at the catalog.
    pub(super) async fn sees(&self) -> bool {
        if self.facts.input.is_some() {
            return self.accepts_images();
        }
        let catalog = self.provider.catalog(false).await;
        catalog.is_ok_and(|it| it.get(self.id()).is_some_and(ModelFacts::accepts_images))
    }

    pub(super) fn error(&self, failure: &Failure) -> TurnError {
        let (model, provider) = (&self.choice.model, &self.provider.endpoint.name);
        let platform = self.provider.endpoint.platform.as_ref();
        let key = if platform.is_some() { "credentials" } else { "key" };
        let (code, fix) = match (failure.kind, failure.retry_after) {
            (Kind::Overflow { .. }, _) => (ErrorCode::ContextOverflow, String::new()),
            (Kind::Unauthenticated, _) => {
                (ErrorCode::Unauthenticated, format!("; check the {key} of provider `{provider}`"))
            }
            (Kind::NotFound, _) if let Some(platform) = platform => {
                (ErrorCode::UnknownModel, format!("; check that {}", platform.must_have(self.id())))
            }
            (Kind::NotFound, _) => (
                ErrorCode::UnknownModel,
                format!(
                    "; check the id with `brood models {provider}`, and the provider's `base_url`"
                ),
            ),
            (Kind::Unreachable, _) => (
                ErrorCode::ProviderError,
                format!("; check the network, and the `base_url` of provider `{provider}`"),
            ),
            (_, Some(wait)) => {
                (ErrorCode::ProviderError, format!("; it asks for a wait of {}s", wait.as_secs()))
            }
            (Kind::Unavailable | Kind::Interrupted | Kind::BadCall | Kind::Fatal, None) => {
                (ErrorCode::ProviderError, String::new())
            }
        };
        TurnError {
            kind: failure.kind,
            is_over_quota: failure.limit.is_some(),
            error: code.with(format!("{model}: {failure}{fix}")),
        }
    }
}

fn id(choice: &ModelChoice) -> &str {
    choice.model.split_once('/').map_or(&choice.model, |(_, id)| id)
}
