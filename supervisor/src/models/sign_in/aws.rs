//! Signature Version 4, with credentials from where the AWS CLI finds them.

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
        Self(Signer::new(context, Chain, signer))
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

#[derive(Debug)]
struct Chain;

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let profile = SharedConfig::new().load(context).await?;
        let (mut chain, mut problem) = (DefaultCredentialProvider::builder(), "none were found");
        // If the profile's command fails, the machine's own role must not take its place.
        if profile.get("credential_process").is_some() {
            (chain, problem) = (chain.no_ecs().no_imds(), "its `credential_process` gave none");
        }
        let found = chain.build().provide_credential(context).await?;
        let found =
            found.ok_or_else(|| Error::credential_invalid(format!("credentials: {problem}")))?;
        let secrets = [&found.secret_access_key].into_iter().chain(&found.session_token);
        secrets::remember_renewable(
            &format!("AWS {}", profile.name()),
            secrets.map(String::as_str),
        );
        Ok(Some(found))
    }
}
