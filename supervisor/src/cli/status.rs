//! `brood status`.

use brood_protocol::api;
use futures_util::future::join_all;
use serde_json::json;

use super::embedded::block_on;
use super::{Exit, Outcome, remote, text, tree};
use crate::places::Places;

/// Show the actor tree of every live supervisor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood status --json")]
pub struct Status {
    /// Print `{"supervisors": [TREE, …]}`
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn execute(self, places: Places) -> Outcome {
        let trees = block_on(async {
            let supervisors = remote::supervisors(&places).await;
            let trees = join_all(supervisors.iter().map(|it| it.call(api::Status {}))).await;
            // One that stopped meanwhile has nothing to show.
            Ok(trees.into_iter().flatten().collect::<Vec<_>>())
        })?;
        if self.json {
            text::print_json(&json!({ "supervisors": trees }))?;
        } else if trees.is_empty() {
            text::print("No supervisor is running. `brood runs` lists past runs.")?;
        } else {
            let drawn = trees.iter().map(|root| tree::draw(root, tree::in_full).join("\n"));
            text::print(drawn.collect::<Vec<_>>().join("\n\n"))?;
        }
        Ok(Exit::Success)
    }
}
