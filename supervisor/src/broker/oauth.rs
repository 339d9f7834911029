//! Logging in to a server, and keeping its tokens where no run can read them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::resolve::{Remote, Resolved, Target};
use super::{ServerFailure, explain, http};
use crate::base::secrets;

/// The logins that wait for a browser, by their `state`.
#[derive(Default)]
pub struct Logins(Mutex<HashMap<String, AuthorizationSession>>);

impl Logins {
    /// Gives the address for a person to open.
    pub async fn begin(
        &self,
        resolved: Resolved,
        redirect_uri: String,
        mut access: Vec<String>,
    ) -> Result<String, ServerFailure> {
        let Target::Http(remote) = resolved.target() else {
            return Err("it is a command, and only a server with a `url` has a login".into());
        };
        // Asking for more access keeps what was granted.
        if !access.is_empty()
            && let Some(login) = Login::read(&remote.tokens)
        {
            access.extend(login.credentials.granted_scopes);
            access.sort();
            access.dedup();
        }
        let mut request =
            AuthorizationRequest::new(redirect_uri).with_client_name("brood").with_scopes(access);
        request.client_id.clone_from(&remote.oauth.client_id);
        request.client_secret.clone_from(&remote.oauth.client_secret);
        request.client_metadata_url.clone_from(&remote.oauth.client_metadata_url);
        let manager = manager(remote, http::challenge(remote).await?).await?;
        let session = AuthorizationSession::new(manager, request)
            .await
            .map_err(|(_, error)| explain(&error))?;
        let url = session.get_authorization_url().to_owned();
        self.0.lock().insert(parameter(&url, "state").unwrap_or_default(), session);
        Ok(url)
    }

    /// Takes the address that the browser was sent back to.
    pub async fn finish(&self, callback: &str) -> Result<(), ServerFailure> {
        let session = parameter(callback, "state").and_then(|state| self.0.lock().remove(&state));
        let session = session.ok_or("that address belongs to no login that is under way")?;
        if let Some(error) = parameter(callback, "error") {
            return Err(format!("the login was refused: {error}"));
        }
        session.handle_callback_url(callback).await.map(drop).map_err(|error| explain(&error))
    }
}

/// The stored login, if there is one. It refreshes itself.
pub async fn restore(remote: &Remote) -> Result<Option<AuthorizationManager>, ServerFailure> {
    let Some(login) = Login::read(&remote.tokens) else { return Ok(None) };
    let mut manager = manager(remote, login.challenge).await?;
    let is_restored = manager.initialize_from_store().await.map_err(|error| explain(&error))?;
    if let (true, Some(id), Some(secret)) =
        (is_restored, &remote.oauth.client_id, &remote.oauth.client_secret)
    {
        let client = OAuthClientConfig::new(id, remote.url.as_str()).with_client_secret(secret);
        manager.configure_client(client).map_err(|error| explain(&error))?;
    }
    Ok(is_restored.then_some(manager))
}

async fn manager(
    remote: &Remote,
    challenge: Option<String>,
) -> Result<AuthorizationManager, ServerFailure> {
    // rmcp builds a client of its own, which needs the TLS provider that this installs.
    http::client(&remote.url)?;
    let mut manager =
        AuthorizationManager::new(remote.url.clone()).await.map_err(|error| explain(&error))?;
    let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
    manager.set_metadata(found.map_err(|error| explain(&error))?.metadata);
    manager.set_credential_store(TokenFile { path: remote.tokens.clone(), challenge });
    Ok(manager)
}

fn parameter(url: &str, name: &str) -> Option<String> {
    Url::parse(url).ok()?.query_pairs().find(|(key, _)| key == name).map(|(_, it)| it.into())
}

#[derive(Serialize, Deserialize)]
struct Login {
    /// It may be all that says where the tokens are refreshed.
    challenge: Option<String>,
    credentials: StoredCredentials,
}

impl Login {
    /// A damaged file is as none, and the next login replaces it.
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }
}

struct TokenFile {
    path: PathBuf,
    challenge: Option<String>,
}

#[async_trait::async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(Login::read(&self.path).map(|login| login.credentials).inspect(|it| self.remember(it)))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.remember(&credentials);
        let (path, login) =
            (self.path.clone(), Login { challenge: self.challenge.clone(), credentials });
        off_thread(move || {
            let folder = path.parent().unwrap_or(&path);
            crate::base::places::create_directory(folder).map_err(io::Error::other)?;
            let mut draft = NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(&login)?)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&path).map(drop)?)
        })
        .await
    }

    /// rmcp asks for this when it finds another issuer, which an outage can make it seem to. It does
    /// not use the tokens then, so they can stay.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    /// A refresh token may work only once, and other supervisors share it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.path.with_extension("lock");
        let lock = off_thread(|| File::create(path).and_then(|file| file.lock().map(|()| file)));
        Ok(Some(CredentialRefreshGuard::new(lock.await?)))
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, AuthError> {
    let done = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    done.map_err(|error| AuthError::CredentialStoreError(error.to_string()))
}

impl TokenFile {
    fn remember(&self, credentials: &StoredCredentials) {
        let tokens = serde_json::to_value(&credentials.token_response).unwrap_or_default();
        let tokens = ["access_token", "refresh_token"].map(|name| tokens[name].as_str());
        secrets::remember_renewable(&self.path.to_string_lossy(), tokens.into_iter().flatten());
    }
}
