//! `brood serve`.

use std::path::PathBuf;

use serde_json::json;

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, text};
use crate::base::places::Places;
use crate::config::Flags;
use crate::root::Purpose;

/// Serve the socket API for a host. It prints one line of JSON once it listens
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood serve --sidecar --max-depth 2")]
pub struct Serve {
    /// Listen here, and not in brood's private directory
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Stop when stdin closes, and so when the host does
    #[arg(long)]
    sidecar: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Serve {
    pub fn execute(self, places: Places) -> CommandResult {
        let Self { socket, sidecar, flags } = self;
        supervise(places, Purpose::Serve { socket, flags }, async move |local: Local| {
            let Local { client, socket, interrupted, .. } = local;
            drop(client);
            let socket = socket.as_deref().map(std::path::Path::to_string_lossy);
            text::print_json(&json!({ "socket": socket, "pid": std::process::id() }))?;
            let stdin_closed =
                async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
            tokio::select! {
                () = interrupted.cancelled() => Ok(Exit::Interrupted),
                _ = stdin_closed, if sidecar => Ok(Exit::Success),
            }
        })
    }
}
