//! Signature Version 4, with credentials from where the AWS CLI finds them.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, PayloadChecksumMode, PayloadHash, PercentEncodingMode,
    RequestSigner, SharedConfig,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, ProvideCredential, Result, Signer};
use reqwest::Request;
use reqwest::header::HOST;

use super::crypto::Ring;
use super::machine;
use crate::base::secrets;
use crate::config::Cloud;
use crate::models::cloud::Platform;

pub const FIX: &str = "run `aws sso login`, or check AWS_PROFILE and the provider's `profile`";

/// The region in a profile of `~/.aws/config`.
pub fn region(profile: Option<&str>) -> Option<String> {
    // It only reads a file, and so is ready at once.
    let loaded = SharedConfig::new().load(&machine::local_context(profile)).now_or_never()?;
    loaded.ok()?.region().map(Into::into)
}

pub struct Identity(Signer<Credential>);

impl Identity {
    pub fn new(context: Context, platform: &Platform) -> Self {
        let service =
            if platform.cloud == Cloud::BedrockMantle { "bedrock-mantle" } else { "bedrock" };
        let signer = RequestSigner::new(service, &platform.region)
            .with_percent_encoding_mode(PercentEncodingMode::Double)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader);
        Self(Signer::new(context, Chain::default(), signer))
    }

    pub async fn sign(&self, request: &mut Request) -> Result<()> {
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        let hash = Ring.sha256(body)?.map(|byte| format!("{byte:02x}")).concat();
        let mut head = machine::head(request)?;
        head.extensions.insert(PayloadHash::new(hash)?);
        self.0.sign(&mut head, None).await?;
        // The client names the host itself, and HTTP/2 servers may refuse it twice.
        head.headers.remove(HOST);
        *request.headers_mut() = head.headers;
        Ok(())
    }
}

#[derive(Debug, Default)]
struct Chain {
    has_given: AtomicBool,
}

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let profile = SharedConfig::new().load(context).await?;
        let has = |key| profile.get(key).is_some();
        let is_named = profile.name() != "default";
        // The machine's own role must not take the place of a profile that fails or is misspelt.
        let own_problem = if has("credential_process") {
            Some("its `credential_process` gave none".to_owned())
        } else if is_named && !["region", "output", "credential_source"].into_iter().any(has) {
            Some(format!("the profile `{}` gave none", profile.name()))
        } else {
            None
        };
        let mut chain = DefaultCredentialProvider::builder();
        if own_problem.is_some() {
            chain = chain.no_ecs().no_imds();
        }
        let found = chain.build().provide_credential(context).await?.ok_or_else(|| {
            // reqsign hides why a service gave none. One that has answered before is only down.
            let may_pass = own_problem.is_none() && self.has_given.load(Ordering::Relaxed);
            let problem = own_problem.as_deref().unwrap_or("none were found");
            Error::credential_invalid(format!("credentials: {problem}")).set_retryable(may_pass)
        })?;
        self.has_given.store(true, Ordering::Relaxed);
        let secrets = [&found.secret_access_key].into_iter().chain(&found.session_token);
        secrets::remember_renewable(
            &format!("AWS {}", profile.name()),
            secrets.map(String::as_str),
        );
        Ok(Some(found))
    }
}
