//! An OAuth token from Google's application default credentials.

use reqsign_core::{Context, ProvideCredential, Result, Signer};
use reqsign_google::{
    Credential, EnvCredentialProvider, RequestSigner, VmMetadataCredentialProvider,
    WellKnownCredentialProvider,
};
use reqwest::Request;
use reqwest::header::AUTHORIZATION;

use super::machine;
use crate::base::secrets;

pub const FIX: &str =
    "run `gcloud auth application-default login`, or check GOOGLE_APPLICATION_CREDENTIALS";

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

pub struct Identity(Signer<Credential>);

impl Identity {
    pub fn new(context: Context) -> Self {
        Self(Signer::new(context, Chain, RequestSigner::new("aiplatform").with_scope(SCOPE)))
    }

    pub async fn sign(&self, request: &mut Request) -> Result<()> {
        let mut head = machine::head(request)?;
        self.0.sign(&mut head, None).await?;
        let token = head.headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        secrets::remember_renewable("Google", token.and_then(|it| it.strip_prefix("Bearer ")));
        *request.headers_mut() = head.headers;
        Ok(())
    }
}

/// reqsign's own chain passes over a login that has expired, and goes on as the machine.
#[derive(Debug)]
struct Chain;

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let mut found = EnvCredentialProvider::new().provide_credential(context).await?;
        if found.is_none() {
            found = WellKnownCredentialProvider::new().provide_credential(context).await?;
        }
        if found.is_none() {
            found = VmMetadataCredentialProvider::new().provide_credential(context).await?;
        }
        Ok(found)
    }
}
