//! Passes on a request that another vendor's agent has made for its run's model.
//!
//! The agent's own key and choice of model are dropped. The reply goes back as it comes, and is
//! read on the way only to learn what it used.

use std::collections::BTreeMap;
use std::mem;

use brood_protocol::api::Reply;
use bytes::Bytes;
use futures_util::StreamExt;
use memchr::memmem;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use sse_stream::SseByteStream;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::attempts::Attempts;
use super::dialects::Flow;
use super::draft::Draft;
use super::failure::{Failure, Kind};
use super::route::Route;
use super::sign_in::Credentials;
use super::{Finish, Model, Progress, TurnError, http};
use crate::base::secrets;
use crate::config::Api;

const MAX_WHOLE_REPLY_BYTES: usize = 32 << 20;

/// No other header passes, so the agent can neither pick an account nor learn of one.
const REQUEST_HEADERS: [&str; 4] = ["accept", "anthropic-beta", "openai-beta", "user-agent"];
const REPLY_HEADERS: [&str; 5] =
    ["content-type", "request-id", "retry-after", "retry-after-ms", "x-should-retry"];

/// The end of a path that an API serves, what to put in place of the end of the model's own URL,
/// and whether the request is billed.
const ENDPOINTS: &[(Api, &str, &str, bool)] = &[
    (Api::Anthropic, "/messages", "/messages", true),
    (Api::Anthropic, "/messages/count_tokens", "/messages", false),
    (Api::OpenaiChat, "/chat/completions", "/chat/completions", true),
    (Api::OpenaiResponses, "/responses", "/responses", true),
    (Api::OpenaiResponses, "/responses/compact", "/responses", true),
    (Api::Gemini, GEMINI_STREAM, GEMINI_STREAM, true),
    (Api::Gemini, ":generateContent", GEMINI_STREAM, true),
    (Api::Gemini, ":countTokens", GEMINI_STREAM, false),
];
const GEMINI_STREAM: &str = ":streamGenerateContent";

/// A request, as it is to be sent.
pub struct Relayed {
    url: Url,
    headers: HeaderMap,
    body: Bytes,
    is_billed: bool,
    /// It offers tools, as a turn of the agent's loop does and a request for a title does not.
    pub is_turn: bool,
}

/// A reply is one head and then its chunks.
pub enum Part {
    Head(StatusCode, HeaderMap),
    Chunk(Bytes),
}

impl Model {
    /// The API in which its requests can be relayed. A cloud that wraps one has none.
    pub fn relay_api(&self) -> Option<Api> {
        self.route().filter(|route| !route.is_wrapped).map(|route| route.api)
    }

    /// Holds a request to this model. The error says why it cannot be relayed.
    pub fn prepare_relay(
        &self,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Relayed, (StatusCode, String)> {
        let unserved = || {
            let problem =
                format!("the provider of {} does not speak the API of {path}", self.choice.model);
            (StatusCode::NOT_FOUND, problem)
        };
        let (route, api) = self.route().zip(self.relay_api()).ok_or_else(unserved)?;
        let endpoint = ENDPOINTS.iter().find(|it| it.0 == api && path.ends_with(it.1));
        let &(_, end, replaced, is_billed) = endpoint.ok_or_else(unserved)?;
        let mut url = route.url.clone();
        url.set_path(&format!(
            "{}{end}",
            route.url.path().strip_suffix(replaced).ok_or_else(unserved)?
        ));
        if api == Api::Gemini && end != GEMINI_STREAM {
            url.set_query(None);
        }
        let (body, is_turn) = self.hold_to_model(route, body, is_billed).map_err(|error| {
            (StatusCode::BAD_REQUEST, format!("the request is not a JSON object: {error}"))
        })?;
        Ok(Relayed {
            url,
            headers: only(&REQUEST_HEADERS, headers),
            body: body.into(),
            is_billed,
            is_turn,
        })
    }

    /// Also says whether the request is a turn.
    fn hold_to_model(
        &self,
        route: &Route,
        body: &[u8],
        is_billed: bool,
    ) -> serde_json::Result<(Vec<u8>, bool)> {
        let (id, with_usage) =
            (to_raw_value(self.id())?, RawValue::from_string(r#"{"include_usage":true}"#.into())?);
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body)?;
        // Some providers take a list of models to fall back on.
        for name in ["fallbacks", "model", "models"] {
            fields.remove(name);
        }
        if route.api != Api::Gemini {
            fields.insert("model".into(), &id);
        }
        if route.api == Api::OpenaiChat && fields.get("stream").is_some_and(|it| it.get() == "true")
        {
            fields.insert("stream_options".into(), &with_usage);
        }
        let is_turn = is_billed && fields.get("tools").is_some_and(|it| it.get().contains('{'));
        let body = serde_json::to_vec(&fields)?;
        Ok((if is_billed { route.patch(body)? } else { body }, is_turn))
    }

    /// It is tried again as brood's own would be, until a reply has begun. Dropping the future
    /// cancels it, and `reply` then has the usage so far. After an error, `parts` may have had nothing.
    pub async fn relay(
        &self,
        request: &Relayed,
        parts: &mpsc::Sender<Part>,
        reply: &mut Reply,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<(), TurnError> {
        let mut draft = Draft::new(reply, progress, &[], self.facts.price.as_ref());
        let mut attempts = Attempts::new(self);
        let head = |it: &Response| Part::Head(it.status(), only(&REPLY_HEADERS, it.headers()));
        loop {
            let (slot, credentials) = attempts.begin(&mut draft).await?;
            let (failure, refusal) = match self.open(request, &credentials).await {
                Ok(response) if response.status().is_success() => {
                    if request.is_billed {
                        draft.begin(request.body.len());
                    }
                    parts.send(head(&response)).await.ok();
                    let passed = self
                        .pass_reply(response, parts, request.is_billed.then_some(&mut draft))
                        .await;
                    attempts.end(slot, passed.as_ref().err());
                    return passed.map_err(|failure| {
                        self.error(&Failure { kind: Kind::Interrupted, ..failure })
                    });
                }
                Ok(response) => {
                    let (head, (failure, body)) = (head(&response), http::refusal(response).await);
                    // An error may quote the key.
                    (failure, vec![head, Part::Chunk(secrets::mask(&body).into_owned().into())])
                }
                Err(failure) => (failure, Vec::new()),
            };
            attempts.end(slot, Some(&failure));
            if let Err(error) = attempts.recover(failure, &credentials, &mut draft).await {
                refusal.into_iter().for_each(|part| drop(parts.try_send(part)));
                return Err(error);
            }
        }
    }

    /// Nothing shows whether the model reasons unseen, so it always gets that much time.
    async fn unless_stalled<T>(&self, step: impl Future<Output = T>) -> Result<T, Failure> {
        let patience = self.provider.idle_timeout() * http::UNSEEN_REASONING_FACTOR;
        timeout(patience, step).await.map_err(|_| http::stalled(patience))
    }

    async fn open(
        &self,
        request: &Relayed,
        credentials: &Credentials,
    ) -> Result<Response, Failure> {
        let post = self.provider.request(Method::POST, request.url.clone(), self.relay_api())?;
        let post = post.header(CONTENT_TYPE, "application/json").headers(request.headers.clone());
        let post = credentials
            .signed(post.headers(credentials.headers()).body(request.body.clone()))
            .await?;
        self.unless_stalled(http::open(post)).await?.inspect(|_| self.provider.note_answer())
    }

    async fn pass_reply(
        &self,
        mut response: Response,
        parts: &mpsc::Sender<Part>,
        mut draft: Option<&mut Draft<'_>>,
    ) -> Result<(), Failure> {
        let Some(route) = self.route() else { return Ok(()) };
        let mut reader = route.dialect.reader(None);
        let mut is_finished = draft.is_none();
        let mut read = |event: &str| {
            let Some(draft) = &mut draft else { return Ok(()) };
            if let Flow::Finished(finish) | Flow::Ended(Some(finish)) = reader.read(event, draft)?
                && (!mem::replace(&mut is_finished, true) || finish != Finish::Done)
            {
                draft.tell(Progress::Finished(finish));
            }
            Ok::<_, Failure>(())
        };
        let kind = response.headers().get(CONTENT_TYPE).map(|it| it.as_bytes());
        if kind.is_some_and(|it| it.starts_with(b"application/json")) {
            let whole =
                self.unless_stalled(http::text(&mut response, MAX_WHOLE_REPLY_BYTES)).await??;
            // A whole reply has its usage where one event of a stream has it.
            read(&match route.api {
                Api::Anthropic => format!(r#"{{"type":"message_start","message":{whole}}}"#),
                Api::OpenaiResponses => {
                    format!(r#"{{"type":"response.completed","response":{whole}}}"#)
                }
                Api::OpenaiChat | Api::Gemini | Api::Scripted => whole.clone(),
            })
            .ok();
            parts.send(Part::Chunk(whole.into())).await.ok();
            return Ok(());
        }
        let chunks = response.bytes_stream().then(|chunk| async move {
            let chunk = chunk.map_err(reqwest::Error::without_url)?;
            parts.send(Part::Chunk(chunk.clone())).await.ok();
            reqwest::Result::Ok(chunk)
        });
        let mut events = SseByteStream::new(chunks.boxed());
        while let Some(event) = self.unless_stalled(events.next()).await? {
            let event = event
                .map_err(|error| Failure::interrupted(format!("its stream was cut: {error}")))?;
            if let Some(data) = event
                .data
                .filter(|it| !it.trim().is_empty() && event.event.as_deref() != Some("ping"))
            {
                read(data.trim())?;
            }
        }
        if is_finished { Ok(()) } else { Err(http::ended_early()) }
    }
}

impl Relayed {
    /// Whether the conversation in it has the end of this text.
    pub fn quotes(&self, text: &str) -> bool {
        let end = Value::from(&text[text.floor_char_boundary(text.len().saturating_sub(80))..])
            .to_string();
        memmem::find(&self.body, &end.as_bytes()[1..end.len() - 1]).is_some()
    }
}

fn only(names: &[&'static str], headers: &HeaderMap) -> HeaderMap {
    let kept = names.iter().flat_map(|&name| {
        headers
            .get_all(name)
            .iter()
            .map(move |value| (HeaderName::from_static(name), value.clone()))
    });
    kept.collect()
}
