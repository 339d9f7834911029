//! The console's web server. It serves the page, and carries the page's JSON-RPC to supervisors.
//!
//! | Request | Gives |
//! |---|---|
//! | `GET /`, `GET /FILE` | The page, from `supervisor/console/` |
//! | `GET /api/supervisors` | `{"own": SOCKET, "sockets": [SOCKET, …], "cwd": PATH}` |
//! | `GET /api/connect?socket=SOCKET` | A WebSocket, each message of which is a line of the socket API |

mod access;
mod bridge;

use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use self::access::Access;
use crate::base::places::Places;
use crate::root;

#[derive(rust_embed::Embed)]
#[folder = "console/"]
#[exclude = "node_modules/*"]
struct Page;

pub struct Console {
    listener: TcpListener,
    access: Arc<Access>,
}

/// Where the console stands.
pub struct Site {
    pub places: Places,
    /// The socket of its own supervisor, which runs what the page starts.
    pub own: Option<PathBuf>,
    pub cwd: PathBuf,
}

impl Console {
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        Ok(Self { access: Arc::new(Access::new(listener.local_addr()?.port())?), listener })
    }

    pub fn url(&self) -> String {
        self.access.url()
    }

    pub async fn serve(self, site: Site) -> io::Result<()> {
        let router = Router::new()
            .route("/api/supervisors", get(supervisors))
            .route("/api/connect", get(bridge::connect))
            .fallback(get(file))
            .layer(middleware::from_fn_with_state(self.access, access::guard))
            .with_state(Arc::new(site));
        axum::serve(self.listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await
    }
}

async fn supervisors(State(site): State<Arc<Site>>) -> Json<Value> {
    let sockets: Vec<_> = root::live_sockets(&site.places)
        .iter()
        .map(|it| it.to_string_lossy().into_owned())
        .collect();
    let own = site.own.as_deref().map(std::path::Path::to_string_lossy);
    Json(json!({ "own": own, "sockets": sockets, "cwd": site.cwd.to_string_lossy() }))
}

async fn file(uri: Uri) -> Response {
    let name = Some(uri.path().trim_start_matches('/'))
        .filter(|it| !it.is_empty())
        .unwrap_or("index.html");
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    match Page::get(name) {
        Some(file) => ([(CONTENT_TYPE, media_type)], file.data).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
