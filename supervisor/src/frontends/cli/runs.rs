//! `brood runs`, and `last` in place of a run.

use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Run, RunId, RunList, StatusFilter, Timestamp};
use brood_protocol::client::Client;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::json;

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, text, working_directory};
use crate::base::now;
use crate::base::places::Places;
use crate::root::Purpose;

const TABLE_ROWS: u32 = 30;
const JSON_ROWS: u32 = 1000;

/// List past and live runs, newest first
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  brood runs --status failed --since 7d\n  brood runs --file src/main.rs"
)]
pub struct Runs {
    /// Only runs of this role
    #[arg(long)]
    role: Option<String>,
    /// Only those that are running, completed, failed, cancelled or interrupted
    #[arg(long, value_parser = text::named::<StatusFilter>)]
    status: Option<StatusFilter>,
    /// Only those that ran since this long ago, such as 7d, or since this date or time
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<Timestamp>,
    /// Only those that changed this file, or one in this directory
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Only those with this text in a prompt or an answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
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
        let Self { role, status, since, file, search, json, .. } = self;
        let file = file.map(|it| working_directory().map(|cwd| cwd.join(it))).transpose()?;
        let filter = RunList { role, status, since, file, search, ..RunList::default() };
        supervise(places, Purpose::Query, async move |local: Local| {
            let (runs, more) = newest(&local.client, &filter, limit).await?;
            if json {
                text::print_json(&json!({ "runs": runs, "more": more }))?;
            } else if runs.is_empty() && filter != RunList::default() {
                text::print("No run fits.")?;
            } else if runs.is_empty() {
                text::print("No runs yet. Try `brood run`, or `brood demo` for a tour.")?;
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

/// The run that a person means: one by its id, or for `last` the project's newest top-level run.
pub async fn resolve(client: &Client, run: String) -> Result<RunId, Error> {
    if run != "last" {
        return Ok(run.into());
    }
    let filter = RunList { cwd: Some(working_directory()?), top_level: true, ..RunList::default() };
    let newest = newest(client, &filter, 1).await?.0.pop();
    let none = || ErrorCode::UnknownRun.with("`last` names no run, since this project has none");
    newest.map(|run| run.run_id).ok_or_else(none)
}

/// The same, for an option that may be absent or name something else, such as a commit.
pub async fn resolve_any(client: &Client, name: Option<String>) -> Result<Option<String>, Error> {
    let Some(name) = name else { return Ok(None) };
    Ok(Some(resolve(client, name).await?.to_string()))
}

/// A time ago, or a date or time, which is local unless it has an offset.
pub fn since(text: &str) -> Result<Timestamp, &'static str> {
    if let Ok(ago) = humantime::parse_duration(text) {
        return Ok(now().saturating_sub(ago.as_millis().try_into().unwrap_or(u64::MAX)));
    }
    let text = text.trim().replace(' ', "T");
    let local = text
        .parse()
        .or_else(|_| NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M"))
        .or_else(|_| text.parse().map(|date: NaiveDate| date.and_time(NaiveTime::MIN)));
    let at = match local {
        Ok(local) => local.and_local_timezone(chrono::Local).earliest().map(|it| it.fixed_offset()),
        Err(_) => DateTime::parse_from_rfc3339(&text).ok(),
    };
    at.map(|it| it.timestamp_millis().try_into().unwrap_or(0))
        .ok_or("give a time ago such as 7d or 2h, or a date such as 2027-01-31 or 2027-01-31T09:00")
}

/// Up to `limit` runs, and whether there are older ones.
async fn newest(client: &Client, filter: &RunList, limit: u32) -> Result<(Vec<Run>, bool), Error> {
    let (mut runs, mut cursor) = (Vec::new(), None);
    loop {
        let page = client
            .call(RunList { cursor, limit: Some(limit - runs.len() as u32), ..filter.clone() })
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
        text::brief(&text::runs_on(&run.runner, &run.cluster, &run.choice.model), 72),
        text::spend(&run.usage.tree),
        text::age(Duration::from_millis(now().saturating_sub(run.created_at))),
        text::brief(&run.description, 50),
    ]
}
