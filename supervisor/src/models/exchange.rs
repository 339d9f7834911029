//! One turn's requests to a server: the first, and as many more as its failures call for.

use std::time::Duration;

use brood_protocol::Content;
use bytes::Bytes;
use reqwest::Method;
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;

use super::attempts::Attempts;
use super::dialects::Prompt;
use super::draft::Draft;
use super::failure::{Failure, Kind};
use super::history::{self, Audience, Message};
use super::omissions::{Omissions, Optional};
use super::route::{BETA_HEADER, Route};
use super::sign_in::Credentials;
use super::window::IMAGE_AS_TEXT_BYTES;
use super::{Finish, Model, Progress, TurnError, TurnRequest, http};

/// The output limit is not lowered below this to make room for the prompt.
const MIN_OUTPUT_ROOM: u32 = 1024;

pub struct Exchange<'a> {
    model: &'a Model,
    route: &'a Route,
    request: &'a TurnRequest<'a>,
    sends_images: bool,
}

/// A request as it is sent.
struct Encoded {
    omissions: Omissions,
    body: Bytes,
}

impl<'a> Exchange<'a> {
    pub async fn new(model: &'a Model, route: &'a Route, request: &'a TurnRequest<'a>) -> Self {
        let mut exchange = Self { model, route, request, sends_images: false };
        let has_images = exchange.image_sizes(&Omissions::default()).next().is_some();
        exchange.sends_images = has_images && model.sees().await;
        exchange
    }

    /// Gets one whole reply into `draft`. After an error, that holds what the last try brought.
    pub async fn complete(&self, draft: &mut Draft<'_>) -> Result<Finish, TurnError> {
        let Self { model, .. } = self;
        let omissions = model.omissions.lock().clone();
        let mut encoded = self.encode(omissions).map_err(|it| model.error(&it))?;
        let (mut attempts, mut omitted) = (Attempts::new(model), Vec::new());
        loop {
            let (slot, credentials) = attempts.begin(draft).await?;
            let sent = self.send(&encoded, &credentials, draft).await;
            attempts.end(slot, sent.as_ref().err());
            match sent {
                Ok(finish) => {
                    // Only now is it known that these were what the server refused.
                    omitted.into_iter().for_each(|part| draft.tell(Progress::Omitted(part)));
                    *model.omissions.lock() = encoded.omissions;
                    return Ok(finish);
                }
                Err(failure) if let Some((part, lighter)) = self.lighten(&encoded, &failure) => {
                    omitted.extend(Some(part).filter(|it| !omitted.contains(it)));
                    encoded = lighter;
                    attempts.announce(&failure, Duration::ZERO, draft);
                }
                Err(failure) => attempts.recover(failure, &credentials, draft).await?,
            }
        }
    }

    async fn send(
        &self,
        Encoded { omissions, body }: &Encoded,
        credentials: &Credentials,
        draft: &mut Draft<'_>,
    ) -> Result<Finish, Failure> {
        let provider = &self.model.provider;
        let prompt = self.prompt(&[], omissions);
        let post = self.post(&prompt, body, credentials).await?;
        let images = self.image_sizes(omissions).filter(|_| self.sends_images);
        draft
            .begin(images.fold(body.len(), |sum, it| sum.saturating_sub(it) + IMAGE_AS_TEXT_BYTES));

        let mut reader = self.route.dialect.reader(prompt.output_limit);
        let sent = http::stream(post, &mut *reader, draft, provider.idle_timeout()).await;
        if !matches!(sent, Err(Failure { kind: Kind::Unreachable, .. })) {
            provider.note_answer();
        }
        sent
    }

    async fn post(
        &self,
        prompt: &Prompt<'_>,
        body: &Bytes,
        credentials: &Credentials,
    ) -> Result<RequestBuilder, Failure> {
        let (provider, route) = (&self.model.provider, self.route);
        let mut headers = credentials.headers();
        if route.has_betas_in_body(&provider.endpoint) {
            headers.remove(BETA_HEADER);
        }
        let api = Some(route.api).filter(|_| !route.is_wrapped);
        let post = provider.request(Method::POST, route.url.clone(), api)?;
        let mut post = post.header(CONTENT_TYPE, "application/json").headers(headers);
        if let Some((name, value)) = route.dialect.header(prompt) {
            post = post.header(name, value);
        }
        credentials.signed(post.body(body.clone())).await
    }

    /// The request without the first part that `failure` blames and that it does hold.
    fn lighten(&self, refused: &Encoded, failure: &Failure) -> Option<(Optional, Encoded)> {
        let last = self.request.entries.iter().map(|entry| entry.id).max().unwrap_or_default();
        failure.blamed.iter().find_map(|&part| {
            let lighter = self.encode(refused.omissions.with(part, last)).ok()?;
            (lighter.body != refused.body).then_some((part, lighter))
        })
    }

    fn encode(&self, omissions: Omissions) -> Result<Encoded, Failure> {
        let model = &self.model.choice.model;
        let audience = Audience { model, accepts_images: self.sends_images, omissions: &omissions };
        let messages = history::messages(self.request.entries, &audience);
        let body = self.route.dialect.body(&self.prompt(&messages, &omissions));
        let body = body.and_then(|body| self.route.patch(omissions.strip(body)?));
        let body = body.map_err(|it| Failure::fatal(format!("cannot encode the request: {it}")))?;
        Ok(Encoded { omissions, body: body.into() })
    }

    fn prompt<'p>(&'p self, messages: &'p [Message<'p>], omissions: &Omissions) -> Prompt<'p> {
        Prompt {
            request: self.request,
            messages,
            id: self.model.id(),
            name: &self.model.name,
            host: self.route.url.host_str().unwrap_or_default(),
            facts: &self.model.facts,
            thinking: self.model.choice.thinking,
            output_limit: self.output_limit(omissions),
        }
    }

    /// Many servers refuse a request whose prompt and output limit together pass the window.
    fn output_limit(&self, omissions: &Omissions) -> Option<u32> {
        let required = self.route.dialect.required_output_limit(&self.model.facts);
        let limit =
            omissions.output_limit(self.model.output_limit.or(required)?, required.is_some())?;
        let room = self.model.window().map_or(u32::MAX, |window| {
            let prompt = u32::try_from(self.request.tokens()).unwrap_or(u32::MAX);
            window.saturating_sub(prompt).saturating_sub(window / 50)
        });
        Some(limit.min(room.max(MIN_OUTPUT_ROOM)))
    }

    fn image_sizes(&self, omissions: &Omissions) -> impl Iterator<Item = usize> {
        let entries = self.request.entries.iter().filter(|it| it.id > omissions.images_until);
        entries.flat_map(|entry| entry.kind.content()).filter_map(|content| match content {
            Content::Image { data, .. } => Some(data.len()),
            Content::Text(_) => None,
        })
    }
}
