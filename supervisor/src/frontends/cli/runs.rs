//! `brood runs`.

use std::time::Duration;

use brood_protocol::api::{Error, Run, RunList};
use brood_protocol::client::Client;
use serde_json::json;

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, text};
use crate::base::now;
use crate::base::places::Places;
use crate::root::Purpose;

const TABLE_ROWS: u32 = 30;
const JSON_ROWS: u32 = 1000;

/// List past and live runs, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood runs --limit 5")]
pub struct Runs {
    /// Print `{"runs": [RUN, …], "more": BOOL}`
    #[arg(long)]
    json: bool,
    /// How many to list [default: 30, or 1000 with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

impl Runs {
    pub fn execute(self, places: Places) -> CommandResult {
        let limit = self.limit.unwrap_or(if self.json { JSON_ROWS } else { TABLE_ROWS });
        supervise(places, Purpose::Query, async move |local: Local| {
            let (runs, more) = newest(&local.client, limit).await?;
            if self.json {
                text::print_json(&json!({ "runs": runs, "more": more }))?;
            } else if runs.is_empty() {
                text::print("No runs yet. Try `brood demo`.")?;
            } else {
                let heading =
                    ["RUN", "ROLE", "STATUS", "MODEL", "SPENT", "AGE", "TASK"].map(String::from);
                text::print(text::table(
                    &[heading].into_iter().chain(runs.iter().map(row)).collect::<Vec<_>>(),
                ))?;
                more.then(|| text::tell("There are older runs; --limit shows more."));
            }
            Ok(Exit::Success)
        })
    }
}

/// Up to `limit` runs, and whether there are older ones.
async fn newest(client: &Client, limit: u32) -> Result<(Vec<Run>, bool), Error> {
    let (mut runs, mut cursor) = (Vec::new(), None);
    loop {
        let page = client
            .call(RunList { cursor, limit: Some(limit - runs.len() as u32), ..RunList::default() })
            .await?;
        runs.extend(page.runs);
        cursor = page.next_cursor;
        if cursor.is_none() || runs.len() >= limit as usize {
            return Ok((runs, cursor.is_some()));
        }
    }
}

fn row(run: &Run) -> [String; 7] {
    [
        run.run_id.to_string(),
        format!(
            "{}{}",
            "· ".repeat(usize::from(run.depth.saturating_sub(1))),
            text::brief(&run.role, 24)
        ),
        run.status.map_or_else(|| text::name(run.state), text::name),
        text::brief(&run.choice.model, 40),
        text::spend(&run.usage.tree),
        text::age(Duration::from_millis(now().saturating_sub(run.created_at))),
        text::brief(&run.description, 50),
    ]
}
