//! Rows as Rust values. A row that cannot be read costs only itself.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Row, Rows};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Sql;

/// A page of rows stops growing at this many bytes.
const PAGE_BYTES: usize = 4 << 20;

/// A column that holds JSON.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign) -> Sql {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .into_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// The values of rows whose first column is JSON, without those that cannot be read.
pub fn readable<T: DeserializeOwned>(mut rows: Rows<'_>) -> Sql<Vec<T>> {
    let mut values = Vec::new();
    while let Some(row) = rows.next()? {
        values.extend(value(row, 0));
    }
    Ok(values)
}

fn value<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Option<T> {
    match row.get(column) {
        Ok(Json(value)) => Some(value),
        Err(error) => {
            tracing::warn!("a stored row cannot be read, and is left out: {error}");
            None
        }
    }
}

/// Rows in order, and whether there are more after them.
pub struct Page<T> {
    /// Each with its key, which is the cursor for the rows that follow it.
    pub rows: Vec<(u64, T)>,
    pub more: bool,
}

impl<T: DeserializeOwned> Page<T> {
    /// Takes a page from rows of a key and JSON.
    pub(super) fn of(mut found: Rows<'_>, limit: usize) -> Sql<Self> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        while let Some(row) = found.next()? {
            if rows.len() >= limit || bytes >= PAGE_BYTES {
                return Ok(Self { rows, more: true });
            }
            if let Some(value) = value(row, 1) {
                bytes += row.get_ref(1)?.as_bytes()?.len();
                rows.push((row.get::<_, i64>(0)?.cast_unsigned(), value));
            }
        }
        Ok(Self { rows, more: false })
    }

    pub fn next_cursor(&self) -> Option<u64> {
        self.rows.last().filter(|_| self.more).map(|&(key, _)| key)
    }

    pub fn into_values(self) -> Vec<T> {
        self.rows.into_iter().map(|(_, value)| value).collect()
    }
}

/// A number as SQLite holds it.
pub fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
