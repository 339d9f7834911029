//! `brood prune`.

use brood_protocol::api::RunPrune;

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, runs, text};
use crate::base::now;
use crate::base::places::Places;
use crate::root::Purpose;

/// Remove ended runs, with their descendants, transcripts and events
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood prune --older-than 30d")]
#[group(required = true, multiple = false)]
pub struct Prune {
    /// This top-level run
    run: Option<String>,
    /// Every tree of runs that ended longer ago than this
    #[arg(long, value_name = "TIME")]
    older_than: Option<humantime::Duration>,
}

impl Prune {
    pub fn execute(self, places: Places) -> CommandResult {
        let ended_before = self
            .older_than
            .map(|age| now().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX)));
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            let pruned = client
                .call(RunPrune {
                    run_id: runs::resolve_any(&client, self.run).await?.map(Into::into),
                    ended_before,
                })
                .await?;
            for run in &pruned.kept {
                text::print(format!(
                    "Kept {run}: its tree is live, or has a worktree with work in it."
                ))?;
            }
            let plural = if pruned.removed == 1 { "" } else { "s" };
            text::print(format!("Removed {} run{plural}.", pruned.removed)).map(|()| Exit::Success)
        })
    }
}
