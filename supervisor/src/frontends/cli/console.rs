//! `brood console`.

use brood_protocol::api::ErrorCode;

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, text, working_directory};
use crate::base::places::Places;
use crate::config::Flags;
use crate::frontends::console::{self, Site};
use crate::root::Purpose;

/// Watch runs, answer approvals and edit roles in a browser. It prints its URL first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood console --port 7700")]
pub struct Console {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    #[command(flatten)]
    flags: Flags,
}

impl Console {
    pub fn execute(self, places: Places) -> CommandResult {
        let (cwd, port) = (working_directory()?, self.port.unwrap_or(0));
        let purpose = Purpose::Serve { socket: None, flags: self.flags };
        supervise(places.clone(), purpose, async move |Local { socket, interrupted, .. }| {
            let unusable = |error| {
                ErrorCode::InvalidParams.with(format!("cannot serve on port {port}: {error}"))
            };
            let console = console::Console::bind(port).await.map_err(unusable)?;
            text::print(console.url())?;
            text::tell(
                "Keep this URL to yourself: whoever has it can start runs. Ctrl-C stops the console, and the runs started from it.",
            );
            let served = interrupted
                .run_until_cancelled(console.serve(Site { places, own: socket, cwd }))
                .await;
            served.transpose().map(|_| Exit::Interrupted).map_err(unusable)
        })
    }
}
