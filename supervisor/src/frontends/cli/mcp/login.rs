//! `brood mcp login`.

use std::io;
use std::time::Duration;

use brood_protocol::api::{
    ErrorCode, McpFinishLogin, McpLogin, McpOverviewGet, McpTransport, Source,
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Named;
use crate::base::places::Places;
use crate::frontends::cli::embedded::{Local, supervise};
use crate::frontends::cli::{CommandResult, Exit, text, working_directory};
use crate::root::Purpose;

const PATIENCE: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

const PAGE: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n\
    You can close this page, and go back to brood.\n";

/// Log in to one server with OAuth. The login then refreshes itself
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood mcp login linear")]
pub struct Login {
    #[command(flatten)]
    server: Named,
    /// The local port that the browser is sent back to [default: the entry's `callbackPort`, or any]
    #[arg(long)]
    port: Option<u16>,
    /// The OAuth scopes to ask for [default: those that the server asks for]
    #[arg(long, value_name = "SCOPES", value_delimiter = ' ')]
    access: Vec<String>,
}

impl Login {
    pub fn execute(self, places: Places) -> CommandResult {
        let (Named { name, scope }, cwd) = (self.server, Some(working_directory()?));
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            let deaf = |error| {
                ErrorCode::McpFailed.with(format!("cannot listen for the browser: {error}"))
            };
            let overview =
                client.call(McpOverviewGet { session_id: None, cwd: cwd.clone() }).await?;
            let entry = overview.servers.into_iter().find(|it| {
                it.listing.name == name
                    && scope.is_none_or(|own| it.listing.source == Source::from(own))
            });
            let registered = match entry.and_then(|it| it.transport) {
                Some(McpTransport::Http { callback_port, .. }) => callback_port,
                _ => None,
            };
            let port = self.port.or(registered).unwrap_or(0);
            let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(deaf)?;
            let host = if registered == Some(port) { "localhost" } else { "127.0.0.1" };
            let origin = format!("http://{host}:{}", listener.local_addr().map_err(deaf)?.port());
            let redirect_uri = format!("{origin}/callback");
            let begin = McpLogin {
                session_id: None,
                cwd,
                name: name.clone(),
                scope,
                redirect_uri,
                access: self.access,
            };
            let url = client.call(begin).await?.url;
            text::tell(
                "Open this address. If the browser is on another machine, paste here the address that it ends on.",
            );
            text::print(text::line(&url))?;
            let callback_url = tokio::select! {
                target = timeout(PATIENCE, visited(listener)) => {
                    let late = |_| ErrorCode::McpFailed.with("nobody logged in within ten minutes");
                    origin + &target.map_err(late)?.map_err(deaf)?
                }
                Some(url) = pasted() => url,
            };
            client.call(McpFinishLogin { callback_url }).await?;
            text::tell(text::line(&format!("Logged in to {name}.")));
            Ok(Exit::Success)
        })
    }
}

async fn pasted() -> Option<String> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        if !line.trim().is_empty() {
            return Some(line.trim().into());
        }
    }
}

/// The callback's path and query. Browsers also open connections that they never use.
async fn visited(listener: TcpListener) -> io::Result<String> {
    let mut visits = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(visits.spawn(visit(accepted?.0))),
            Some(visit) = visits.join_next() => {
                if let Ok(Some(target)) = visit {
                    return Ok(target);
                }
            }
        }
    }
}

async fn visit(mut stream: TcpStream) -> Option<String> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let target = first.split(' ').nth(1).filter(|it| it.starts_with("/callback?"))?;
    stream.write_all(PAGE.as_bytes()).await.ok();
    Some(target.into())
}
