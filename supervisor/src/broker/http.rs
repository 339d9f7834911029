//! A server that is reached over HTTP: streamable HTTP, or the older HTTP+SSE.

use std::error::Error;

use futures_util::FutureExt;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode};
use rmcp::transport::auth::{AuthClient, AuthError, AuthorizationManager};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig as Config, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport as Transport};

use super::connection::{ClientEvents, Greeted, either_revision};
use super::grant::Grant;
use super::http_client::{Headers, Replies, ScreeningClient};
use super::resolve::{Remote, Resolved, Target};
use super::sse::SseTransport;
use super::{ServerFailure, explain, oauth};
use crate::base::http::client_builder;
use crate::base::secrets;

const MAX_REDIRECTS: usize = 5;

/// An error may quote a whole web page.
const MAX_CAUSE_BYTES: usize = 500;

/// All the runs of a session share these.
const MAX_REQUESTS: usize = 256;

/// Tries the transport that the entry names, and then the other, since entries are often wrong
/// about that. If both fail, the error is the first one's, unless the second asks for a login.
pub async fn greet_on_either_transport(
    remote: &Remote,
    streamable: impl Future<Output = Result<Greeted, ServerFailure>> + Send,
) -> Result<Greeted, ServerFailure> {
    let mut attempts = [streamable.boxed(), greet_over_sse(remote).boxed()];
    if remote.prefers_sse {
        attempts.reverse();
    }
    let [first, second] = attempts;
    let first = match first.await? {
        Err(error) if !error.is_authorization_required() => error,
        settled => return Ok(settled),
    };
    Ok(second.await?.map_err(|it| if it.is_authorization_required() { it } else { first }))
}

pub async fn greet(remote: &Remote, mode: ClientLifecycleMode) -> Result<Greeted, ServerFailure> {
    let client = ScreeningClient { http: client(&remote.url)?, replies: Replies::InResponses };
    let config = config(remote)?;
    Ok(match login(remote, &config).await? {
        Some(login) => {
            let transport = Transport::with_client(AuthClient::new(client, login), config);
            ClientEvents::greet(transport, mode).await
        }
        None => ClientEvents::greet(Transport::with_client(client, config), mode).await,
    })
}

async fn greet_over_sse(remote: &Remote) -> Result<Greeted, ServerFailure> {
    let client = ScreeningClient { http: client(&remote.url)?, replies: Replies::OnOneStream };
    let config = config(remote)?;
    let (login, headers) = (login(remote, &config).await?, config.custom_headers);
    Ok(match login {
        Some(login) => open_sse(AuthClient::new(client, login), &remote.url, headers).await,
        None => open_sse(client, &remote.url, headers).await,
    })
}

async fn open_sse<C>(client: C, url: &Url, headers: Headers) -> Greeted
where
    C: StreamableHttpClient<Error = reqwest::Error>,
{
    match SseTransport::open(client, url, headers).await {
        Ok(transport) => ClientEvents::greet(transport, ClientLifecycleMode::Initialize).await,
        Err(error) => Err(ClientInitializeError::transport::<SseTransport<C>>(error, "open")),
    }
}

async fn login(
    remote: &Remote,
    config: &Config,
) -> Result<Option<AuthorizationManager>, ServerFailure> {
    let has_own_key = config.custom_headers.contains_key(&AUTHORIZATION);
    if has_own_key { Ok(None) } else { oauth::restore(remote).await }
}

/// What the server says to a client that has no login: where to get one, and for what.
pub async fn challenge(remote: &Remote) -> Result<Option<String>, ServerFailure> {
    let (http, config) = (client(&remote.url)?, config(remote)?);
    let greeted = if remote.prefers_sse {
        let client = ScreeningClient { http, replies: Replies::OnOneStream };
        open_sse(client, &remote.url, config.custom_headers).await
    } else {
        ClientEvents::greet(Transport::with_client(http, config), either_revision()).await
    };
    Ok(greeted.err().and_then(|error| error.auth_challenge().map(Into::into)))
}

fn config(remote: &Remote) -> Result<Config, ServerFailure> {
    let mut config = Config::with_uri(remote.url.as_str()).max_concurrent_requests(MAX_REQUESTS);
    // `${KEY:-}` is how a file says that a header is optional.
    for (name, value) in remote.headers.iter().filter(|(_, value)| !value.trim().is_empty()) {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) = header.ok_or_else(|| format!("`{name}` is not a valid header"))?;
        value.set_sensitive(true);
        config.custom_headers.insert(name, value);
    }
    Ok(config)
}

/// It follows redirects within one origin only, since any header may be a credential.
pub fn client(url: &Url) -> Result<reqwest::Client, ServerFailure> {
    let origin = url.origin();
    let policy = Policy::custom(move |attempt| match attempt.url().origin() {
        other if other != origin => attempt.error(format!(
            "it redirects to {}; if that is right, set `url` to it",
            other.ascii_serialization()
        )),
        _ if attempt.previous().len() > MAX_REDIRECTS => attempt.error("it redirects in a circle"),
        _ => attempt.follow(),
    });
    client_builder(url).redirect(policy).build().map_err(|error| explain(&error))
}

/// Words a transport's failure: without the URL, which may hold a key, and with the remedy.
pub struct Advice {
    server: String,
    url: Option<Url>,
}

impl Advice {
    pub fn new(grant: &Grant, resolved: &Resolved) -> Self {
        let url = match resolved.target() {
            Target::Http(remote) => Some(remote.url.clone()),
            Target::Stdio(..) => None,
        };
        Self { server: grant.details().identity.name.clone(), url }
    }

    /// A restarted server is to say so with a 404. Those that follow the TypeScript SDK's examples
    /// answer with an error of this code.
    pub fn has_lost_session(&self, error: &rmcp::ErrorData) -> bool {
        self.url.is_some()
            && error.code.0 == -32000
            && ["session id", "session not found"]
                .iter()
                .any(|it| error.message.to_lowercase().contains(it))
    }

    /// Whether the server is there and knows its session, and only failed this request.
    pub fn is_about_one_request(&self, error: &DynamicTransportError) -> bool {
        let text = explain(&*error.error);
        self.url.is_some()
            && ["HTTP 413", "HTTP 429", "HTTP 500"].iter().any(|it| text.contains(it))
    }

    pub fn on_greeting(&self, error: &ClientInitializeError) -> ServerFailure {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
                self.on_greeting(fallback)
            }
            ClientInitializeError::TransportError { error, .. } => self.on_sending(error),
            other => explain(other),
        }
    }

    pub fn on_sending(&self, error: &DynamicTransportError) -> ServerFailure {
        let Some(url) = &self.url else { return explain(&*error.error) };
        let login = format!("brood mcp login {}", self.server);
        let asks_for_login = format!("it asks for a login; run `{login}`, or check its `headers`");
        let cause = match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::InsufficientScope(asked)) => {
                let access = asked.get_required_scope().unwrap_or_default();
                let access = access.replace(|it: char| it == '\'' || it.is_control(), "");
                return format!("it asks for more access; run `{login} --access '{access}'`");
            }
            Some(
                StreamableHttpError::AuthRequired(_)
                | StreamableHttpError::Auth(AuthError::AuthorizationRequired),
            ) => return asks_for_login,
            Some(StreamableHttpError::UnexpectedServerResponse(it))
                if it.starts_with("HTTP 401") =>
            {
                return asks_for_login;
            }
            Some(StreamableHttpError::Client(error))
                if error.status() == Some(reqwest::StatusCode::UNAUTHORIZED) =>
            {
                return asks_for_login;
            }
            Some(StreamableHttpError::Client(error)) => explain(error.source().unwrap_or(error)),
            _ => explain(&*error.error),
        };
        let origin = url.origin().ascii_serialization();
        let cause = cause.replace(&*secrets::mask(url.as_str()), &origin);
        let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)];
        secrets::mask(&format!("{origin}: {cause}")).into()
    }
}
