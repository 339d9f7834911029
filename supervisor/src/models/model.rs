//! A bound model, and one turn of it with its retries.

use std::sync::Arc;
use std::time::Duration;

use brood_protocol::Content;
use brood_protocol::api::{Entry, Error, ErrorCode, ModelChoice, Reply, Usage};
use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Url};

use super::dialects::{Anthropic, Chat, Dialect, Gemini, Prompt, Responses};
use super::draft::Draft;
use super::failure::{Failure, Kind};
use super::pace::MAX_RETRY_AFTER;
use super::provider::Provider;
use super::scripted::Scripts;
use super::{Finish, Progress, Request, history, http};
use crate::config::{Api, Config, ModelFacts};

const DEFAULT_MAX_RETRIES: u32 = 5;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// An image costs about as many tokens as this much text, whatever its own size.
const IMAGE_AS_TEXT_BYTES: usize = 6000;

/// How Claude refuses thinking from before a change of tools, also through a proxy.
const STALE_THINKING: &str = "bound to a different conversation";

#[derive(Clone)]
pub struct Model {
    pub choice: ModelChoice,
    pub facts: ModelFacts,
    /// Only a limit that the user set is sent. A catalog's may leave no room for the prompt.
    output_limit: Option<u32>,
    provider: Arc<Provider>,
    backend: Backend,
}

#[derive(Clone)]
enum Backend {
    Server(&'static dyn Dialect, Url),
    Scripted(Arc<Scripts>),
}

impl Model {
    pub(super) fn new(
        choice: ModelChoice,
        facts: ModelFacts,
        provider: Arc<Provider>,
        config: &Config,
    ) -> Result<Self, Error> {
        let server = |dialect: &'static dyn Dialect, base_url: &Url| {
            let mut url = base_url.clone();
            dialect.route(&mut url, id(&choice));
            Backend::Server(dialect, url)
        };
        let endpoint = &provider.endpoint;
        let backend = match (endpoint.api, &endpoint.base_url) {
            (Api::OpenaiChat, Some(url)) => server(&Chat, url),
            (Api::OpenaiResponses, Some(url)) => server(&Responses, url),
            (Api::Anthropic, Some(url)) => server(&Anthropic, url),
            (Api::Gemini, Some(url)) => server(&Gemini, url),
            (Api::Scripted, _) | (_, None) => Backend::Scripted(provider.scripts()?),
        };
        let own_facts = config.models.get(&choice.model);
        let output_limit = own_facts.and_then(|facts| facts.max_output_tokens).map(Into::into);
        Ok(Self { choice, facts, output_limit, provider, backend })
    }

    /// Whether it is known to take images.
    pub fn accepts_images(&self) -> bool {
        self.facts.accepts_images()
    }

    /// One turn, retries included. Dropping the future cancels it, and `reply` then holds what
    /// had arrived, with its usage.
    pub async fn turn(
        &self,
        request: &Request<'_>,
        reply: &mut Reply,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Finish, Error> {
        *reply = Reply { model: self.choice.model.clone(), ..Reply::default() };
        let mut draft = Draft::new(reply, progress, request.entries, self.facts.price);
        let finish = match &self.backend {
            Backend::Server(dialect, url) => {
                match self.ask(*dialect, url, request, &self.choice.model, &mut draft).await {
                    // As a stranger to its own history, it is sent no reasoning.
                    Err(error) if error.message.contains(STALE_THINKING) => {
                        self.ask(*dialect, url, request, "", &mut draft).await?
                    }
                    asked => asked?,
                }
            }
            Backend::Scripted(scripts) => {
                let _slot = self.provider.admit(|| draft.tell(Progress::Queued)).await;
                scripts.play(request, &mut draft).await.map_err(|failure| self.error(&failure))?
            }
        };
        if finish == Finish::Done {
            draft.close();
        }
        Ok(finish)
    }

    async fn ask(
        &self,
        dialect: &dyn Dialect,
        url: &Url,
        request: &Request<'_>,
        reader: &str,
        draft: &mut Draft<'_>,
    ) -> Result<Finish, Error> {
        let images = image_sizes(request.entries);
        let sends_images = !images.is_empty() && self.sees().await;
        let prompt = Prompt {
            request,
            messages: &history::messages(request.entries, reader, sends_images),
            id: id(&self.choice),
            host: url.host_str().unwrap_or_default(),
            facts: &self.facts,
            thinking: self.choice.thinking,
            output_limit: self.output_limit,
        };
        let body = Bytes::from(dialect.body(&prompt).map_err(|it| ErrorCode::Internal.with(it))?);
        let images = images.into_iter().filter(|_| sends_images);
        let weight =
            images.fold(body.len(), |sum, size| sum.saturating_sub(size) + IMAGE_AS_TEXT_BYTES);

        let (provider, config) = (&self.provider, &self.provider.endpoint.config);
        let max_retries = config.max_retries.unwrap_or(DEFAULT_MAX_RETRIES);
        let idle_timeout =
            config.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT).min(MAX_IDLE_TIMEOUT);
        let (mut attempt, mut renewed) = (0, false);
        loop {
            let _slot = provider.admit(|| draft.tell(Progress::Queued)).await;
            let headers = provider.authenticate().await?;
            let post = provider.request(Method::POST, url.clone()).map_err(|it| self.error(&it))?;
            let post = post.header(CONTENT_TYPE, "application/json").headers(headers.clone());
            let post = dialect
                .header(&prompt)
                .into_iter()
                .fold(post, |post, (name, value)| post.header(name, value));
            draft.begin(weight);
            let mut reader = dialect.reader(&prompt);
            let failure = match http::stream(
                post.body(body.clone()),
                &mut *reader,
                draft,
                idle_timeout,
            )
            .await
            {
                Ok(Finish::Done)
                    if self.hides_a_full_context(draft.reported(), prompt.host).await =>
                {
                    return Ok(Finish::OutputLimit);
                }
                Ok(finish) => return Ok(finish),
                Err(failure) if draft.has_content() => return Err(self.error(&failure)),
                Err(failure) => failure,
            };
            draft.discard();
            match failure.kind {
                Kind::Unauthenticated if !renewed && provider.expire(&headers).await => {
                    renewed = true
                }
                Kind::Transient if failure.retry_after <= Some(MAX_RETRY_AFTER) => {
                    attempt += 1;
                    let delay = provider.cool_down(attempt, failure.retry_after);
                    if attempt > max_retries {
                        let message = format!("{failure} (on try {attempt})");
                        return Err(self.error(&Failure { message, ..failure }));
                    }
                    draft.tell(Progress::Retry { attempt, delay, reason: &failure.message });
                }
                _ => return Err(self.error(&failure)),
            }
        }
    }

    /// Whether it takes images. If nothing says, that is worth a look at the catalog.
    async fn sees(&self) -> bool {
        if self.facts.input.is_some() {
            return self.accepts_images();
        }
        let catalog = self.provider.catalog(false).await;
        catalog.is_ok_and(|it| it.get(id(&self.choice)).is_some_and(ModelFacts::accepts_images))
    }

    /// llama.cpp's Responses endpoint says "completed" of a reply that filled its context. That is
    /// always a multiple of 256 tokens, so only such a total is worth a look at the catalog.
    async fn hides_a_full_context(&self, usage: Usage, host: &str) -> bool {
        let total = usage.budgeted_tokens().saturating_add(usage.cache_read_tokens);
        let may_hide =
            self.provider.endpoint.api == Api::OpenaiResponses && host != "api.openai.com";
        if !may_hide || total == 0 || !total.is_multiple_of(256) {
            return false;
        }
        let is_full = |facts: &ModelFacts| {
            facts.context_window.is_some_and(|it| u64::from(it.get()) == total)
        };
        // It serves its one model under any id.
        is_full(&self.facts)
            || self.provider.catalog(false).await.is_ok_and(|it| {
                it.get(id(&self.choice)).map_or_else(|| it.values().any(is_full), is_full)
            })
    }

    fn error(&self, failure: &Failure) -> Error {
        let (model, provider) = (&self.choice.model, &self.provider.endpoint.name);
        let (code, fix) = match (failure.kind, failure.retry_after) {
            (Kind::Overflow, _) => (ErrorCode::ContextOverflow, String::new()),
            (Kind::Unauthenticated, _) => {
                (ErrorCode::Unauthenticated, format!("; check the key of provider `{provider}`"))
            }
            (Kind::NotFound, _) => (
                ErrorCode::UnknownModel,
                format!(
                    "; check the id with `brood models {provider}`, and the provider's `base_url`"
                ),
            ),
            (_, Some(wait)) => {
                (ErrorCode::ProviderError, format!("; it asks for a wait of {}s", wait.as_secs()))
            }
            (Kind::Transient | Kind::Fatal, None) => (ErrorCode::ProviderError, String::new()),
        };
        code.with(format!("{model}: {failure}{fix}"))
    }
}

/// The model's id at its provider.
fn id(choice: &ModelChoice) -> &str {
    choice.model.split_once('/').map_or(&choice.model, |(_, id)| id)
}

fn image_sizes(entries: &[Entry]) -> Vec<usize> {
    let contents = entries.iter().flat_map(|entry| entry.kind.content());
    let sizes = contents.filter_map(|content| match content {
        Content::Image { data, .. } => Some(data.len()),
        Content::Text(_) => None,
    });
    sizes.collect()
}
