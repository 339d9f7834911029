//! How a request shows who sends it: with a key and headers, or with a cloud's own credentials.

pub mod aws;
mod azure;
mod crypto;
mod google;
mod machine;

use std::sync::Arc;

use brood_protocol::api::{Error, ErrorCode};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Request, RequestBuilder};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::failure::{Failure, Kind};
use crate::base::secrets;
use crate::config::{Api, Cloud};
use crate::launcher::{Launcher, resolve_secret};

/// Where each cloud's own tools look for a secret.
pub fn secret_variables(cloud: Cloud) -> &'static [&'static str] {
    match cloud {
        Cloud::Azure => &["AZURE_CLIENT_SECRET"],
        Cloud::Bedrock | Cloud::BedrockMantle => {
            &["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN"]
        }
        Cloud::Vertex => &[],
    }
}

pub struct SignIn {
    launcher: Launcher,
    /// Locked while they are resolved, so that a command runs once however many runs wait for it.
    current: Mutex<Option<Arc<Credentials>>>,
}

pub struct Credentials {
    headers: HeaderMap,
    /// At a cloud, unless the config gives a key.
    identity: Option<Identity>,
}

/// Each renews its own tokens before they expire.
enum Identity {
    Aws(aws::Identity),
    Azure(azure::Identity),
    Google(google::Identity),
}

impl SignIn {
    pub fn new(launcher: Launcher) -> Self {
        Self { launcher, current: Mutex::default() }
    }

    pub async fn credentials(&self, endpoint: &Endpoint) -> Result<Arc<Credentials>, Error> {
        let mut current = self.current.lock().await;
        if let Some(credentials) = &*current {
            return Ok(Arc::clone(credentials));
        }
        let headers = self.headers(endpoint).await?;
        let has_key = endpoint.key().is_some() || headers.contains_key(AUTHORIZATION);
        let identity = endpoint.platform.as_ref().filter(|_| !has_key).map(|platform| {
            let secrets = secret_variables(platform.cloud).iter().copied();
            secrets.filter_map(secrets::variable).for_each(|it| secrets::remember(it.trim()));
            let context = machine::context(endpoint, &self.launcher);
            match platform.cloud {
                Cloud::Azure => Identity::Azure(azure::Identity::new(context, endpoint)),
                Cloud::Vertex => Identity::Google(google::Identity::new(context)),
                Cloud::Bedrock | Cloud::BedrockMantle => {
                    Identity::Aws(aws::Identity::new(context, platform))
                }
            }
        });
        Ok(Arc::clone(current.insert(Arc::new(Credentials { headers, identity }))))
    }

    /// Drops `refused` credentials, and says so, if a command or a cloud may now give others.
    pub async fn expire(&self, endpoint: &Endpoint, refused: &Arc<Credentials>) -> bool {
        let is_renewable = refused.identity.is_some()
            || endpoint.credentials().any(|value| secrets::command(value).is_some());
        if is_renewable {
            self.current.lock().await.take_if(|current| Arc::ptr_eq(current, refused));
        }
        is_renewable
    }

    async fn headers(&self, endpoint: &Endpoint) -> Result<HeaderMap, Error> {
        let Endpoint { name: provider, api, config, platform, .. } = endpoint;
        let resolve = async |value| {
            resolve_secret(value, &self.launcher)
                .await
                .map_err(|why| endpoint.unauthenticated(&why))
        };
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header.ok_or_else(|| {
                ErrorCode::InvalidConfig.with(format!(
                    "`providers.{provider}` gives the header {name:?} a character that HTTP does \
                     not allow; a key or a header must be one line"
                ))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            Ok::<_, Error>(())
        };
        if let Some(key) = config.api_key.as_ref().filter(|key| !key.is_empty()) {
            let key = resolve(key).await?;
            let key = key.expose_secret();
            match (platform.as_ref().map(|it| it.cloud), api) {
                // Azure's OpenAI models read the one, and its Claude models the other.
                (Some(Cloud::Azure), _) => set("api-key", key).and(set("x-api-key", key))?,
                (Some(Cloud::Vertex), _) | (None, Api::Gemini) => set("x-goog-api-key", key)?,
                (None, Api::Anthropic) => set("x-api-key", key)?,
                _ => set("authorization", &format!("Bearer {key}"))?,
            }
        }
        if let Some(token) = config.auth_token.as_ref().filter(|token| !token.is_empty()) {
            set("authorization", &format!("Bearer {}", resolve(token).await?.expose_secret()))?;
        }
        for (name, value) in &endpoint.inherited_headers {
            set(name, value)?;
        }
        for (name, value) in &config.headers {
            // Masking a plain value such as an app's title would garble the files that runs read.
            if value.contains(['$', '!']) || secrets::is_secret(name, value) {
                set(name, resolve(value).await?.expose_secret())?;
            } else {
                set(name, value)?;
            }
        }
        Ok(headers)
    }
}

impl Credentials {
    /// What every request carries.
    pub fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    /// Adds a cloud's token or signature. A signature covers the request, so this comes last.
    pub async fn signed(&self, request: RequestBuilder) -> Result<RequestBuilder, Failure> {
        let (client, request) = request.build_split();
        let mut request =
            request.map_err(|error| Failure::fatal(error.without_url().to_string()))?;
        self.sign(&mut request).await?;
        Ok(RequestBuilder::from_parts(client, request))
    }

    async fn sign(&self, request: &mut Request) -> Result<(), Failure> {
        let Some(identity) = &self.identity else { return Ok(()) };
        let (cloud, signed, fix) = match identity {
            Identity::Aws(it) => ("AWS", Box::pin(it.sign(request)).await, aws::FIX),
            Identity::Azure(it) => ("Azure", Box::pin(it.sign(request)).await, azure::FIX),
            Identity::Google(it) => ("Google Cloud", Box::pin(it.sign(request)).await, google::FIX),
        };
        signed.map_err(|error| {
            // A token service that is down must not end a long run.
            let kind = if error.is_retryable() { Kind::Unreachable } else { Kind::Unauthenticated };
            let context: String = error.context().iter().map(|it| format!(", {it}")).collect();
            Failure::new(kind, format!("cannot sign in to {cloud} ({error}{context}); {fix}"))
        })
    }

    /// Finds out whether the cloud gives credentials at all.
    pub async fn check(&self, endpoint: &Endpoint) -> Result<(), Failure> {
        match endpoint.base_url.as_ref().filter(|_| self.identity.is_some()) {
            Some(url) => self.sign(&mut Request::new(reqwest::Method::GET, url.clone())).await,
            None => Ok(()),
        }
    }
}
