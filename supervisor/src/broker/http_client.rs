//! The HTTP client that rmcp uses, with each reply screened before it is parsed.
//!
//! rmcp parses a JSON body as it is, and 16 MiB of small values would take a gigabyte and stall the
//! supervisor. So the requests whose replies can be large are posted here.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage};
use rmcp::transport::auth::WWWAuthenticateParams;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, InsufficientScopeError, StreamableHttpClient, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use rmcp_sse::{Error as SseError, Sse, SseStream};

use super::screen;
use crate::base::panics;

const MAX_REPLY_BYTES: usize = 16 << 20;

/// For the replies that rmcp reads itself. So few bytes cannot hold too many values.
const MAX_UNSCREENED_BYTES: usize = 1 << 20;

/// An error may be a whole web page.
const MAX_QUOTED_BYTES: usize = 1000;

pub type HttpError = StreamableHttpError<reqwest::Error>;
pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub struct ScreeningClient {
    pub http: reqwest::Client,
    pub replies: Replies,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    InResponses,
    /// As in HTTP+SSE, where the body of a POST's response means nothing.
    OnOneStream,
}

impl StreamableHttpClient for ScreeningClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        if self.replies == Replies::InResponses && !may_have_large_reply(&message) {
            let mut limits = StreamableHttpResponseLimits::default();
            limits.max_json_response_size = MAX_UNSCREENED_BYTES;
            limits.max_sse_event_size = MAX_UNSCREENED_BYTES;
            let client = &self.http;
            return client
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
                .await;
        }
        let mut request =
            self.http.post(&*uri).header(ACCEPT, "text/event-stream, application/json");
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(session) = &session {
            request = request.header(HEADER_SESSION_ID, &**session);
        }
        let response = request.headers(headers.into_iter().collect()).json(&message).send().await?;
        let challenge = header(&response, &WWW_AUTHENTICATE).map(str::to_owned);
        match (response.status(), challenge) {
            (StatusCode::UNAUTHORIZED, Some(challenge)) => {
                Err(HttpError::AuthRequired(AuthRequiredError::new(challenge)))
            }
            (StatusCode::FORBIDDEN, Some(challenge)) => {
                let scope = WWWAuthenticateParams::parse(&challenge, response.url()).scope;
                Err(HttpError::InsufficientScope(InsufficientScopeError::new(challenge, scope)))
            }
            (StatusCode::NOT_FOUND, _) if session.is_some() => Err(HttpError::SessionExpired),
            (StatusCode::ACCEPTED | StatusCode::NO_CONTENT, _) => {
                Ok(StreamableHttpPostResponse::Accepted)
            }
            (status, _) if self.replies == Replies::OnOneStream => match status.is_success() {
                true => Ok(StreamableHttpPostResponse::Accepted),
                false => Err(HttpError::UnexpectedServerResponse(format!("HTTP {status}").into())),
            },
            _ => read_reply(response).await,
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        Ok(screened(self.http.get_stream(uri, session, last_event, token, headers).await?))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.http.delete_session(uri, session, token, headers).await
    }
}

fn may_have_large_reply(message: &ClientJsonRpcMessage) -> bool {
    let ClientJsonRpcMessage::Request(request) = message else { return false };
    matches!(
        request.request,
        ClientRequest::CallToolRequest(_)
            | ClientRequest::ReadResourceRequest(_)
            | ClientRequest::ListToolsRequest(_)
            | ClientRequest::ListResourcesRequest(_)
            | ClientRequest::ListResourceTemplatesRequest(_)
    )
}

async fn read_reply(response: Response) -> Result<StreamableHttpPostResponse, HttpError> {
    let status = response.status();
    let media_type = header(&response, &CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
    let body = bounded(response);
    if status.is_success() && media_type.starts_with("text/event-stream") {
        return Ok(StreamableHttpPostResponse::Sse(
            screened(SseStream::from_bytes_stream(body)),
            None,
        ));
    }
    let body = body.try_collect::<Vec<_>>().await?.concat();
    let parsed = panics::blocking(move || parse(status, &body)).await.map_err(io::Error::other)?;
    match parsed {
        Ok(reply) => Ok(StreamableHttpPostResponse::Json(reply, None)),
        Err(problem) => Err(HttpError::UnexpectedServerResponse(problem.into())),
    }
}

fn parse(status: StatusCode, body: &[u8]) -> Result<ServerJsonRpcMessage, String> {
    let read = |json: &[u8]| {
        serde_json::from_slice(screen::check_size(json)?).map_err(|error| error.to_string())
    };
    let reply = read(body).or_else(|fault| read(&screen::substitute(body).ok_or(fault)?));
    let is_about_access = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    match reply {
        Ok(reply) if status.is_success() => Ok(reply),
        Ok(error @ ServerJsonRpcMessage::Error(_)) if !is_about_access => Ok(error),
        Err(fault) if status.is_success() => Err(format!("its reply cannot be read: {fault}")),
        _ => {
            let quoted = String::from_utf8_lossy(&body[..body.len().min(MAX_QUOTED_BYTES)]);
            Err(format!("HTTP {status}: {quoted}"))
        }
    }
}

fn bounded(response: Response) -> impl Stream<Item = io::Result<Bytes>> + Send {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        total += chunk.len();
        if total > MAX_REPLY_BYTES {
            let limit = MAX_REPLY_BYTES >> 20;
            return Err(io::Error::other(format!("its reply is over the limit of {limit} MiB")));
        }
        Ok(chunk)
    })
}

fn screened(events: impl Stream<Item = Result<Sse, SseError>> + Send + 'static) -> Events {
    let screen = |mut event: Sse| {
        let Some(data) = &event.data else { return event };
        if let Some(error) = screen::substitute(data.as_bytes()) {
            event.data = Some(String::from_utf8_lossy(&error).into());
        } else if screen::check_size(data.as_bytes()).is_err() {
            event.data = None;
        }
        event
    };
    events.map_ok(screen).boxed()
}

fn header<'a>(response: &'a Response, name: &HeaderName) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
