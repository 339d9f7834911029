//! What all of brood's HTTP clients have in common.

use std::path::Path;
use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, Url, redirect};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Teams with a private CA have this set already, for the agents that run on Node.js.
const EXTRA_CA_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

pub fn install_tls() {
    // An error only means that it is installed already.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum exchange, but builds quickly anywhere"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
}

pub fn client_builder(url: &Url) -> ClientBuilder {
    install_tls();
    let mut builder = Client::builder()
        .user_agent(concat!("brood/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry the conversation, and a key in `x-api-key`, to another host.
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if url.scheme() == "http" {
        // Loading the CA roots takes longer than a whole delegation.
        builder = builder.tls_certs_only([]);
    } else if let Some(file) = super::secrets::variable(EXTRA_CA_VARIABLE) {
        match certificates(file.as_ref()) {
            Ok(certificates) => builder = builder.tls_certs_merge(certificates),
            Err(problem) => tracing::warn!("{EXTRA_CA_VARIABLE}: {problem}"),
        }
    }
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()) {
        builder = builder.no_proxy();
    }
    builder
}

/// The certificates in a PEM file.
pub fn certificates(file: &Path) -> Result<Vec<Certificate>, String> {
    let pem = super::files::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
    let found = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|it| !it.is_empty());
    found.ok_or_else(|| format!("{} holds no certificate in PEM form", file.display()))
}
