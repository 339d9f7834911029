//! `brood cancel`.

use brood_protocol::api::{RunCancel, RunStatus};

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, remote, runs, text};
use crate::base::places::Places;
use crate::root::Purpose;

/// Stop a run and its descendants, and wait until all their processes are gone
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood cancel run_0a1b2c3d4e5f")]
pub struct Cancel {
    run: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Cancel {
    pub fn execute(self, places: Places) -> CommandResult {
        supervise(places.clone(), Purpose::Query, async move |Local { client, .. }| {
            let result = remote::call_owner(
                &places,
                &client,
                RunCancel { run_id: runs::resolve(&client, self.run).await? },
            )
            .await?;
            match result.status {
                _ if self.json => text::print_json(&result),
                Some(RunStatus::Cancelled) => {
                    text::print(format!("{} is cancelled.", result.run_id))
                }
                status => text::print(format!(
                    "{} had already ended: {}.",
                    result.run_id,
                    text::name(status)
                )),
            }?;
            Ok(Exit::Success)
        })
    }
}
