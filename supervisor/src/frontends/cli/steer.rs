//! `brood steer`.

use brood_protocol::api::RunSteer;

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, input, remote, runs, text};
use crate::base::places::Places;
use crate::root::Purpose;

/// Send a live run a message, which it reads at its next turn
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood steer run_0a1b2c3d4e5f 'Leave the tests alone'")]
pub struct Steer {
    run: String,
    /// The message, or `-` to read it from stdin
    text: String,
}

impl Steer {
    pub fn execute(self, places: Places) -> CommandResult {
        let message = input::read_prompt(self.text)?;
        supervise(places.clone(), Purpose::Query, async move |Local { client, .. }| {
            let steer = RunSteer { run_id: runs::resolve(&client, self.run).await?, message };
            remote::call_owner(&places, &client, steer).await?;
            text::print(
                "It will read this at its next turn. If it takes none, its result says so.",
            )?;
            Ok(Exit::Success)
        })
    }
}
