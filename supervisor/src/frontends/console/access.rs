//! Who may use the console: its own page, with the secret that only the user's terminal was shown.

use std::io;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY,
    SEC_WEBSOCKET_PROTOCOL, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (CACHE_CONTROL, "no-store"),
];

pub struct Access {
    port: u16,
    secret: String,
}

impl Access {
    pub fn new(port: u16) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { port, secret: format!("{:032x}", u128::from_ne_bytes(random)) })
    }

    /// A browser sends a fragment to no server.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.secret)
    }

    /// Another name that resolves to this address belongs to another site.
    fn is_own_site(&self, headers: &HeaderMap) -> bool {
        let Some(host) = text(headers, &HOST) else { return false };
        let name = host.strip_suffix(&format!(":{}", self.port));
        matches!(name, Some("127.0.0.1" | "localhost"))
            && (!headers.contains_key(ORIGIN)
                || text(headers, &ORIGIN).and_then(|it| it.strip_prefix("http://")) == Some(host))
    }

    /// A page cannot set a WebSocket's headers, but can name the secret as a subprotocol.
    fn has_secret(&self, headers: &HeaderMap) -> bool {
        let bearer = text(headers, &AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer "));
        let protocols =
            text(headers, &SEC_WEBSOCKET_PROTOCOL).into_iter().flat_map(|it| it.split(','));
        bearer
            .into_iter()
            .chain(protocols)
            .any(|given| given.trim().as_bytes().ct_eq(self.secret.as_bytes()).into())
    }
}

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let response = if !access.is_own_site(request.headers()) {
        (StatusCode::FORBIDDEN, "This Host or Origin is not the console's own.").into_response()
    } else if request.uri().path().starts_with("/api") && !access.has_secret(request.headers()) {
        (StatusCode::UNAUTHORIZED, "Open the URL that `brood console` printed.").into_response()
    } else {
        next.run(request).await
    };
    (HEADERS, response).into_response()
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
