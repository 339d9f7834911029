//! The facts and list prices of current models, which `generate.py` writes to `models.tsv`.
//!
//! The rows are sorted, so a lookup bisects the text and parses one row.

use std::cmp::Ordering;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, value};

use crate::config::{ModelFacts, Price, Tier};

const TABLE: &str = include_str!("models.tsv");

/// The row of the model `id` at the built-in `provider`.
pub fn facts(provider: &str, id: &str) -> Option<ModelFacts> {
    parse(find(TABLE, &format!("{provider}/{id}"))?)
}

/// The ids that it has for `provider`.
pub fn ids(provider: &str) -> impl Iterator<Item = &'static str> {
    TABLE.lines().filter_map(move |row| key(row).strip_prefix(provider)?.strip_prefix('/'))
}

fn key(row: &str) -> &str {
    row.split('\t').next().unwrap_or(row)
}

/// The heading's lines sort before every model, so they need no case of their own.
fn find<'a>(mut rows: &'a str, model: &str) -> Option<&'a str> {
    while !rows.is_empty() {
        let middle = rows.floor_char_boundary(rows.len() / 2);
        let (before, rest) = rows.split_at(rows[..middle].rfind('\n').map_or(0, |end| end + 1));
        let (row, after) = rest.split_once('\n').unwrap_or((rest, ""));
        rows = match model.cmp(key(row)) {
            Ordering::Less => before,
            Ordering::Equal => return Some(row),
            Ordering::Greater => after,
        };
    }
    None
}

fn parse(row: &str) -> Option<ModelFacts> {
    let mut columns = row.split('\t').skip(1);
    Some(ModelFacts {
        context_window: columns.next()?.parse().ok(),
        max_output_tokens: columns.next()?.parse().ok(),
        input: words(columns.next()?),
        thinking: words(columns.next()?),
        price: Some(price(columns.next()?, columns.map(tier).collect::<Option<_>>()?)?),
        ..ModelFacts::default()
    })
}

/// `-` is an empty list, and `?` an unknown one.
fn words<T: DeserializeOwned>(column: &str) -> Option<Vec<T>> {
    let word = |word| T::deserialize(StrDeserializer::<value::Error>::new(word)).ok();
    column.split(',').filter(|word| *word != "-").map(word).collect()
}

fn price(rates: &str, tiers: Vec<Tier>) -> Option<Price> {
    let mut rates = rates.split(',').map(|rate| rate.parse().ok());
    Some(Price {
        input: rates.next()??,
        output: rates.next()??,
        cache_read: rates.next()?,
        cache_write: rates.next()?,
        tiers,
    })
}

fn tier(column: &str) -> Option<Tier> {
    let (above, rates) = column.split_once(':')?;
    let Price { input, output, cache_read, cache_write, .. } = price(rates, Vec::new())?;
    Some(Tier { above: above.parse().ok()?, input, output, cache_read, cache_write })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_and_whole() {
        let rows: Vec<_> = TABLE.lines().filter(|row| !row.starts_with('#')).collect();
        assert!(rows.len() > 100);
        for row in rows {
            let (provider, id) = key(row).split_once('/').unwrap();
            let found = facts(provider, id).expect(row);
            assert!(found.context_window.is_some() && found.max_output_tokens.is_some(), "{row}");
            assert!(found.input.is_some() && found.price.unwrap().is_valid(), "{row}");
            assert!(found.thinking.is_some() || provider == "bedrock", "{row}");
            assert_eq!(facts(provider, &format!("{id} ")), None);
        }
        assert_eq!((facts("", ""), facts("~", "~")), (None, None));
    }
}
