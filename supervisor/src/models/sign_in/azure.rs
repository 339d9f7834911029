//! A Microsoft Entra token: for an app with a secret or a federated token, else from the Azure CLI.

use std::time::{Duration, SystemTime};

use hyper::http;
use reqsign_core::{Context, Error, Result};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Request, Url};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::base::secrets;
use crate::models::endpoint::Endpoint;

pub const FIX: &str = "run `az login`, check AZURE_TENANT_ID, AZURE_CLIENT_ID and \
                       AZURE_CLIENT_SECRET, or give the provider an `api_key`";

/// A token is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(120);
/// For an old CLI, which gives the expiry only in local time. It renews what has less left.
const LEAST_LIFETIME: Duration = Duration::from_secs(300);

pub struct Identity {
    context: Context,
    scope: &'static str,
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    expires: SystemTime,
}

impl Identity {
    pub fn new(context: Context, endpoint: &Endpoint) -> Self {
        let scope = match endpoint.base_url.as_ref().and_then(Url::host_str) {
            Some(host) if host.ends_with(".us") => "https://cognitiveservices.azure.us/.default",
            _ => "https://cognitiveservices.azure.com/.default",
        };
        Self { context, scope, token: Mutex::default() }
    }

    pub async fn sign(&self, request: &mut Request) -> Result<()> {
        let mut held = self.token.lock().await;
        let token = match held.take().filter(|it| it.expires > SystemTime::now() + MARGIN) {
            Some(token) => token,
            None => self.fetch().await?,
        };
        request.headers_mut().insert(AUTHORIZATION, held.insert(token).header.clone());
        Ok(())
    }

    async fn fetch(&self) -> Result<Token> {
        let variable = |name| self.context.env_var(name);
        let app = variable("AZURE_TENANT_ID").zip(variable("AZURE_CLIENT_ID"));
        let proof = (variable("AZURE_CLIENT_SECRET"), variable("AZURE_FEDERATED_TOKEN_FILE"));
        let reply = match (app, proof) {
            (Some(app), (Some(secret), _)) => {
                self.ask_entra(app, &[("client_secret", secret.trim())]).await?
            }
            (Some(app), (None, Some(file))) => {
                let assertion = self.context.file_read_as_string(&file).await?;
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                let proof =
                    [("client_assertion_type", kind), ("client_assertion", assertion.trim())];
                self.ask_entra(app, &proof).await?
            }
            _ => {
                let args =
                    ["account", "get-access-token", "--output", "json", "--scope", self.scope];
                let output = self.context.command_execute("az", &args).await?;
                serde_json::from_slice(&output.stdout).unwrap_or_default()
            }
        };
        let token = reply["access_token"].as_str().or(reply["accessToken"].as_str());
        let token = token.ok_or_else(|| Error::credential_invalid("the reply holds no token"))?;
        secrets::remember_renewable("Azure", [token]);
        let mut header = HeaderValue::try_from(format!("Bearer {token}"))?;
        header.set_sensitive(true);
        let after = |start: SystemTime, key| {
            start.checked_add(Duration::from_secs(reply.get(key)?.as_u64()?))
        };
        let now = SystemTime::now();
        let expires = after(now, "expires_in").or(after(SystemTime::UNIX_EPOCH, "expires_on"));
        Ok(Token { header, expires: expires.unwrap_or(now + LEAST_LIFETIME) })
    }

    /// OAuth's client credentials grant.
    async fn ask_entra(
        &self,
        (tenant, client): (String, String),
        proof: &[(&str, &str)],
    ) -> Result<Value> {
        let authority = self.context.env_var("AZURE_AUTHORITY_HOST");
        let authority = authority.as_deref().unwrap_or("login.microsoftonline.com");
        let authority = authority.trim_start_matches("https://").trim_end_matches('/');
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "client_credentials"), ("scope", self.scope)])
            .append_pair("client_id", &client)
            .extend_pairs(proof)
            .finish();
        let request =
            http::Request::post(format!("https://{authority}/{tenant}/oauth2/v2.0/token"))
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form.into())?;
        let response = self.context.http_send(request).await?;
        let (status, reply) = (response.status(), serde_json::from_slice(response.body()));
        let reply: Value = reply.unwrap_or_default();
        if status.is_success() {
            return Ok(reply);
        }
        let cause = reply["error_description"].as_str().unwrap_or_default();
        let may_pass = status.is_server_error() || status == 429;
        Err(Error::credential_invalid(format!("HTTP {status} {cause}")).set_retryable(may_pass))
    }
}
