//! A server that is reached over streamable HTTP.

use std::error::Error;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode};
use rmcp::transport::auth::{AuthClient, AuthError};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig as Config, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport as Transport};

use super::connection::{Client, ClientEvents, either_revision};
use super::grant::Grant;
use super::http_client::ScreeningClient;
use super::resolve::{Remote, Resolved, Target};
use super::{ServerFailure, explain, oauth};
use crate::base::http::client_builder;
use crate::base::secrets;

const MAX_REDIRECTS: usize = 5;

/// An error may quote a whole web page.
const MAX_CAUSE_BYTES: usize = 500;

/// All the runs of a session share these.
const MAX_REQUESTS: usize = 256;

pub async fn greet(
    remote: &Remote,
    mode: ClientLifecycleMode,
) -> Result<Result<Client, ClientInitializeError>, ServerFailure> {
    let (client, config) = (ScreeningClient(client(&remote.url)?), config(remote)?);
    let has_own_key = config.custom_headers.contains_key(&AUTHORIZATION);
    let login = if has_own_key { None } else { oauth::restore(remote).await? };
    Ok(match login {
        Some(login) => {
            let transport = Transport::with_client(AuthClient::new(client, login), config);
            ClientEvents::greet(transport, mode).await
        }
        None => ClientEvents::greet(Transport::with_client(client, config), mode).await,
    })
}

/// What the server says to a client that has no login: where to get one, and for what.
pub async fn challenge(remote: &Remote) -> Result<Option<String>, ServerFailure> {
    let transport = Transport::with_client(client(&remote.url)?, config(remote)?);
    let greeted = ClientEvents::greet(transport, either_revision()).await;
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
            Some(StreamableHttpError::Client(error)) => explain(error.source().unwrap_or(error)),
            _ => explain(&*error.error),
        };
        let origin = url.origin().ascii_serialization();
        let cause = cause.replace(&*secrets::mask(url.as_str()), &origin);
        let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)];
        secrets::mask(&format!("{origin}: {cause}")).into()
    }
}
