//! `brood status`. It needs no database, so that it answers whatever has become of that.

use std::io::{self, IsTerminal};
use std::time::Duration;

use brood_protocol::api::{self, Error};
use futures_util::future::join_all;
use serde_json::json;

use super::embedded::{StopSignals, block_on};
use super::keyboard::Keyboard;
use super::remote::Supervisors;
use super::{CommandResult, Exit, text, tree, watch};
use crate::base::places::Places;

const REPEAT_INTERVAL: Duration = Duration::from_secs(1);

/// Show the actor tree of every live supervisor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood status --watch")]
pub struct Status {
    /// Print `{"supervisors": [TREE, …]}`
    #[arg(long)]
    json: bool,
    /// Keep showing it. On a terminal, also follow a run, cancel it and answer approvals
    #[arg(long)]
    watch: bool,
}

impl Status {
    pub fn execute(self, places: Places) -> CommandResult {
        let mut supervisors = Supervisors::new(places);
        block_on(async {
            if !self.watch {
                return self.print(&mut supervisors).await.map(|()| Exit::Success);
            }
            let mut signals = StopSignals::watch()?;
            tokio::select! {
                () = signals.next() => Ok(Exit::Interrupted),
                quit = self.keep_showing(supervisors) => quit.map(|()| Exit::Success),
            }
        })
    }

    async fn keep_showing(&self, mut supervisors: Supervisors) -> Result<(), Error> {
        if let Some(keyboard) =
            (!self.json && io::stdout().is_terminal()).then(Keyboard::take).flatten()
        {
            return watch::watch(supervisors, keyboard).await;
        }
        loop {
            self.print(&mut supervisors).await?;
            tokio::time::sleep(REPEAT_INTERVAL).await;
        }
    }

    async fn print(&self, supervisors: &mut Supervisors) -> Result<(), Error> {
        let trees =
            join_all(supervisors.current().await.iter().map(|it| it.call(api::Status {}))).await;
        // One that stopped meanwhile has nothing to show.
        let trees: Vec<_> = trees.into_iter().flatten().collect();
        match trees
            .iter()
            .map(|root| tree::draw(root, tree::in_full).join("\n"))
            .reduce(|all, next| format!("{all}\n\n{next}"))
        {
            _ if self.json => text::print_json(&json!({ "supervisors": trees })),
            Some(drawn) => text::print(drawn),
            None => text::print("No supervisor is running. `brood runs` lists past runs."),
        }
    }
}
