//! `brood mcp serve`: one session of the socket API, as an MCP server on stdio.

mod activity;
mod forms;
mod handler;
mod person;
mod serial_clients;
mod tool_list;
mod wait;

use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use brood_protocol::api::{ErrorCode, EventsSubscribe, SessionId, SessionOpen};
use brood_protocol::client::Client;
use rmcp::ServiceExt;
use rmcp::task_manager::TaskManager;
use serde_json::{Map, Value};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio_util::sync::CancellationToken;

use self::activity::RunActivity;
use self::handler::Handler;
use self::tool_list::ToolList;
use super::cli::embedded::{Local, supervise};
use super::cli::{CommandResult, Exit, working_directory};
use crate::base::MCP_SERVER_MARK;
use crate::base::json::surrogates::mended;
use crate::base::places::Places;
use crate::config::Flags;
use crate::root::Purpose;

/// Give an MCP client the `agent` tools, on stdin and stdout
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood mcp serve --model local/large --alias haiku=local/small")]
pub struct Serve {
    /// The model of roles that name none, as PROVIDER/ID
    #[arg(long)]
    model: Option<String>,
    /// What a model's name in a role stands for, as in sonnet=local/large
    #[arg(long, value_name = "NAME=MODEL", value_parser = alias)]
    alias: Vec<(String, Value)>,
    /// How long a call waits, before it leaves its run to `agent_result`
    #[arg(long, value_name = "TIME", default_value = "50s", value_parser = humantime::parse_duration)]
    max_wait: Duration,
    /// The directory to work in [default: this one]
    #[arg(long, value_name = "DIRECTORY")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

/// What all of the client's requests share.
struct Server {
    client: Client,
    session: SessionId,
    activity: RunActivity,
    tool_list: ToolList,
    tasks: TaskManager,
    max_wait: Duration,
    /// The client has closed stdin.
    hung_up: CancellationToken,
}

impl Serve {
    pub fn execute(self, places: Places) -> CommandResult {
        if std::env::var_os(MCP_SERVER_MARK).is_some() {
            return Err(ErrorCode::DepthExceeded.with(
                "brood does not serve its own runs, which would escape their limits; \
                 give the role the `agent` tool and raise `max_depth`",
            ));
        }
        let Self { model, alias, max_wait, cwd, flags } = self;
        let cwd = working_directory()?.join(cwd.unwrap_or_default());
        let settings = Map::from_iter([("aliases".into(), Map::from_iter(alias).into())]);
        let open = SessionOpen { cwd, model, settings, ..SessionOpen::default() };
        supervise(places, Purpose::Serve { socket: None, flags }, async move |local| {
            let Local { client, events, interrupted, .. } = local;
            let session = client.call(open).await?.session_id;
            let session_id = session.clone();
            client.call(EventsSubscribe { session_id, after: None, deltas: Some(false) }).await?;
            let server = Arc::new(Server {
                tool_list: ToolList::new(client.clone(), session.clone()),
                client,
                session,
                activity: RunActivity::default(),
                tasks: TaskManager::new(),
                max_wait,
                hung_up: CancellationToken::new(),
            });
            tokio::select! {
                outcome = serve(&server) => outcome,
                () = interrupted.cancelled() => Ok(Exit::Interrupted),
                () = server.activity.follow(events) => Ok(Exit::Interrupted),
                never = server.tool_list.follow() => match never {},
            }
        })
    }
}

async fn serve(server: &Arc<Server>) -> CommandResult {
    let input = mended(tokio::io::stdin()).chain(End(server.hung_up.clone()));
    let service = match Handler(Arc::clone(server)).serve((input, tokio::io::stdout())).await {
        Ok(service) => service,
        Err(_) if server.hung_up.is_cancelled() => return Ok(Exit::Success),
        Err(error) => return Err(ErrorCode::McpFailed.with(error)),
    };
    // A client of a revision without `initialize` asks for these with `subscriptions/listen`.
    let peer = service.peer().clone();
    let is_told = peer.peer_info().is_some_and(|it| it.protocol_version.has_initialize());
    let mut changes = server.tool_list.changes();
    tokio::spawn(async move {
        while is_told && changes.changed().await.is_ok() {
            peer.notify_tool_list_changed().await.ok();
        }
    });
    service.waiting().await.map(|_| Exit::Success).map_err(|error| ErrorCode::Internal.with(error))
}

/// Says that the input has ended. rmcp alone would let waiting calls go on for seconds.
struct End(CancellationToken);

impl AsyncRead for End {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context, _: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.0.cancel();
        Poll::Ready(Ok(()))
    }
}

fn alias(text: &str) -> Result<(String, Value), &'static str> {
    let parts = text.split_once('=').map(|(name, model)| (name.trim(), model.trim()));
    let parts = parts.filter(|(name, model)| !name.is_empty() && !model.is_empty());
    parts.map(|(name, model)| (name.into(), model.into())).ok_or("expected NAME=PROVIDER/ID")
}
