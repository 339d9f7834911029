//! Keeps the index of `run/list`'s search up to date.

use rusqlite::Connection;

use super::Sql;

/// Indexes the runs that have ended since it was last called, by any supervisor.
pub fn catch_up(db: &Connection) -> Sql {
    if !db.prepare_cached("SELECT 1 FROM unindexed_runs")?.exists([])? {
        return Ok(());
    }
    db.execute_batch(
        "DELETE FROM run_search WHERE rowid IN unindexed_runs;
         INSERT INTO run_search (rowid, text) SELECT number, text FROM texts_from_records
         WHERE number IN unindexed_runs AND +owner IS NULL;
         DELETE FROM unindexed_runs;",
    )
}
