//! `brood usage`.

use brood_protocol::api::{Timestamp, UsageGet, UsageGrouping, UsageTotal};

use super::embedded::{Local, supervise};
use super::{CommandResult, Exit, runs, text};
use crate::base::places::Places;
use crate::root::Purpose;

/// Add up the tokens and dollars that runs have spent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  brood usage --since 7d --by model")]
pub struct Usage {
    /// From this long ago, such as 7d, or from this date or time, such as 2027-01-31
    #[arg(long, value_name = "TIME", value_parser = runs::since)]
    since: Option<Timestamp>,
    /// A row for each role, model, project or day
    #[arg(long, default_value = "day", value_parser = text::named::<UsageGrouping>)]
    by: UsageGrouping,
    /// Print `{"rows": [ROW, …]}`
    #[arg(long)]
    json: bool,
}

impl Usage {
    pub fn execute(self, places: Places) -> CommandResult {
        let Self { since, by, json } = self;
        supervise(places, Purpose::Query, async move |Local { client, .. }| {
            let report = client.call(UsageGet { since, by, ..UsageGet::default() }).await?;
            match report.rows.as_slice() {
                _ if json => text::print_json(&report),
                [] => text::print("Nothing was spent."),
                rows => text::print(table(by, rows)),
            }?;
            Ok(Exit::Success)
        })
    }
}

fn table(by: UsageGrouping, totals: &[UsageTotal]) -> String {
    let cells = |key: &str, runs: String, rows: &[UsageTotal]| {
        let sum =
            |count: fn(&UsageTotal) -> u64| rows.iter().map(count).fold(0, u64::saturating_add);
        let cost = match rows.iter().filter_map(|it| it.cost).reduce(|all, more| all + more) {
            None => "unknown".into(),
            Some(cost) if sum(|it| it.unpriced_requests) > 0 => format!("at least ${cost:.4}"),
            Some(cost) => format!("${cost:.4}"),
        };
        [
            text::line(key),
            runs,
            sum(|it| it.input_tokens).to_string(),
            sum(|it| it.cache_read_tokens.saturating_add(it.cache_write_tokens)).to_string(),
            sum(|it| it.output_tokens).to_string(),
            cost,
        ]
    };
    let key = text::name(by).to_uppercase();
    let mut rows = vec![[&key, "RUNS", "INPUT", "CACHE", "OUTPUT", "COST"].map(String::from)];
    rows.extend(totals.chunks(1).map(|row| cells(&row[0].key, row[0].runs.to_string(), row)));
    rows.push(cells("total", String::new(), totals));
    text::table(&rows)
}
