//! Rows as Rust values. A row that cannot be read costs only itself.

use rusqlite::Rows;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};

use super::Sql;
use super::formats::Row;

/// A page of rows stops growing at this many bytes.
const PAGE_BYTES: usize = 4 << 20;

/// A value in a JSON column, in the format `R`.
pub struct Json<R: Row>(pub R::Value);

/// Writes `value` in the format `R`.
pub fn json<R: Row>(value: &R::Value) -> String {
    serde_json::to_string(&R::of(value)).expect("a row serializes")
}

impl<R: Row> FromSql for Json<R> {
    fn column_result(column: ValueRef<'_>) -> FromSqlResult<Self> {
        let row: R = serde_json::from_str(column.as_str()?).map_err(FromSqlError::other)?;
        Ok(Self(row.into_value()))
    }
}

/// The values of rows whose first column is JSON, without those that cannot be read.
pub fn readable<R: Row>(mut rows: Rows<'_>) -> Sql<Vec<R::Value>> {
    let mut values = Vec::new();
    while let Some(row) = rows.next()? {
        values.extend(value::<R>(row, 0));
    }
    Ok(values)
}

fn value<R: Row>(row: &rusqlite::Row<'_>, column: usize) -> Option<R::Value> {
    match row.get::<_, Json<R>>(column) {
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

impl<T> Page<T> {
    /// Takes a page from rows of a key and JSON.
    pub(super) fn of<R: Row<Value = T>>(mut found: Rows<'_>, limit: usize) -> Sql<Self> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        while let Some(row) = found.next()? {
            if rows.len() >= limit || bytes >= PAGE_BYTES {
                return Ok(Self { rows, more: true });
            }
            if let Some(value) = value::<R>(row, 1) {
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
