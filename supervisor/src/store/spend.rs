//! The `spend` table: what each run used of each model, and when.

use std::collections::HashMap;

use brood_protocol::api::{Run, Timestamp, Usage, UsageGet, UsageGrouping, UsageTotal, UtcOffset};
use chrono::{DateTime, Local, NaiveDate, TimeDelta};
use rusqlite::{Connection, Row, params};

use super::{Sql, signed};

const QUARTER_MS: u64 = 15 * 60 * 1000;

pub fn add(db: &Connection, run: &Run, model: &str, usage: &Usage, at: Timestamp) -> Sql {
    if usage.requests == 0 {
        return Ok(());
    }
    let sql = "INSERT INTO spend
        SELECT number, ?2, ?3, role, project, ?4, ?5, ?6, ?7, ?8, ?9, ?10
        FROM runs JOIN run_facts ON run_number = number WHERE id = ?1
        ON CONFLICT DO UPDATE SET last_at = ?4,
            input_tokens = input_tokens + ?5, output_tokens = output_tokens + ?6,
            cache_read_tokens = cache_read_tokens + ?7, cache_write_tokens = cache_write_tokens + ?8,
            cost = coalesce(cost + ?9, cost, ?9), unpriced_requests = unpriced_requests + ?10";
    let began_at = (at - at % QUARTER_MS).max(run.resumed_at.unwrap_or(0));
    let values = params![
        run.run_id.as_str(),
        signed(began_at),
        model,
        signed(at),
        usage.input_tokens as f64,
        usage.output_tokens as f64,
        usage.cache_read_tokens as f64,
        usage.cache_write_tokens as f64,
        usage.cost,
        usage.cost.map_or(usage.requests as f64, |_| 0.0),
    ];
    db.prepare_cached(sql)?.execute(values).map(drop)
}

/// Adds up in one pass, in the table's own order. `GROUP BY` would sort every row first.
pub fn totals(
    db: &Connection,
    UsageGet { since, by, utc_offsets }: &UsageGet,
) -> Sql<Vec<UsageTotal>> {
    let column = match by {
        UsageGrouping::Role => "role",
        UsageGrouping::Model => "model",
        UsageGrouping::Project => "project",
        UsageGrouping::Day => "began_at",
    };
    let mut query = db.prepare_cached(&format!(
        "SELECT {column}, run_number, input_tokens, output_tokens, cache_read_tokens,
                cache_write_tokens, unpriced_requests, cost
         FROM spend WHERE last_at >= ? ORDER BY run_number"
    ))?;
    let mut rows = query.query([signed(since.unwrap_or(0))])?;
    let mut groups: HashMap<String, Group> = HashMap::new();
    let mut day = (None, String::new());
    while let Some(row) = rows.next()? {
        let key = match by {
            UsageGrouping::Day => {
                let date = date_at(row.get(0)?, utc_offsets);
                if day.0 != Some(date) {
                    day = (Some(date), date.to_string());
                }
                &day.1
            }
            _ => row.get_ref(0)?.as_str()?,
        };
        match groups.get_mut(key) {
            Some(group) => group.add(row)?,
            None => groups.entry(key.to_owned()).or_default().add(row)?,
        }
    }
    let mut totals: Vec<_> =
        groups.into_iter().map(|(key, it)| UsageTotal { key, ..it.total }).collect();
    totals.sort_by(|one, other| one.key.cmp(&other.key));
    if *by != UsageGrouping::Day {
        totals.sort_by(|one, other| other.cost.unwrap_or(0.0).total_cmp(&one.cost.unwrap_or(0.0)));
    }
    Ok(totals)
}

fn date_at(at: i64, offsets: &[UtcOffset]) -> NaiveDate {
    let time = DateTime::from_timestamp_millis(at).unwrap_or_default();
    let begun = offsets.partition_point(|it| signed(it.since) <= at);
    match offsets.get(begun.saturating_sub(1)) {
        Some(offset) => (time + TimeDelta::minutes(offset.minutes.into())).date_naive(),
        None => time.with_timezone(&Local).date_naive(),
    }
}

#[derive(Default)]
struct Group {
    total: UsageTotal,
    last_run: Option<i64>,
}

impl Group {
    fn add(&mut self, row: &Row<'_>) -> Sql {
        let (total, run) = (&mut self.total, row.get(1)?);
        total.runs += u64::from(self.last_run.replace(run) != Some(run));
        let counts = [
            &mut total.input_tokens,
            &mut total.output_tokens,
            &mut total.cache_read_tokens,
            &mut total.cache_write_tokens,
            &mut total.unpriced_requests,
        ];
        for (column, count) in (2..).zip(counts) {
            *count = count.saturating_add(row.get::<usize, f64>(column)? as u64);
        }
        if let Some(cost) = row.get::<_, Option<f64>>(7)? {
            *total.cost.get_or_insert(0.0) += cost;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_that_of_the_offset_in_force() {
        const HOUR_MS: u64 = 3_600_000;
        let offsets = [(36, 60), (60, 120)]
            .map(|(hour, minutes)| UtcOffset { since: hour * HOUR_MS, minutes });
        let days = [22, 23, 46, 47, 69, 70].map(|hour| date_at(signed(hour * HOUR_MS), &offsets));
        assert_eq!(days.map(|it| chrono::Datelike::day(&it)), [1, 2, 2, 3, 3, 4]);
    }
}
