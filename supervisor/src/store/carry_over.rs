//! Copies a live supervisor's rows out of a database whose file was removed.
//!
//! The rest is left behind, since whoever removed the file meant to be rid of it.

use brood_protocol::api::SupervisorId;
use rusqlite::types::Value;
use rusqlite::{Connection, TransactionBehavior, params_from_iter};

use super::Sql;

/// For each table, how to read the rows of the supervisor `?1`, and how to insert one.
const TABLES: [(&str, &str); 7] = [
    (
        "SELECT id, owner, last_seq, terms FROM own_sessions",
        "REPLACE INTO sessions VALUES (?, ?, ?, ?)",
    ),
    (
        "SELECT * FROM events WHERE session_id IN (SELECT id FROM own_sessions)",
        "REPLACE INTO events VALUES (?, ?, ?)",
    ),
    (
        "SELECT id, session_id, parent_id, owner, record FROM own_runs ORDER BY number",
        "INSERT INTO runs (id, session_id, parent_id, owner, record) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (id) DO UPDATE SET session_id = ?2, owner = ?4, record = ?5",
    ),
    (
        "SELECT charter, id FROM charters JOIN own_runs ON number = run_number",
        "REPLACE INTO charters SELECT number, ? FROM runs WHERE id = ?",
    ),
    (
        "SELECT * FROM entries WHERE run_id IN (SELECT id FROM own_runs)",
        "REPLACE INTO entries VALUES (?, ?, ?)",
    ),
    (
        "SELECT * FROM approval_marks WHERE run_id IN (SELECT id FROM own_runs)",
        "REPLACE INTO approval_marks VALUES (?, ?, ?)",
    ),
    (
        "SELECT id, spend.* FROM spend JOIN own_runs ON number = run_number",
        "REPLACE INTO spend SELECT number, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13 FROM runs WHERE id = ?1",
    ),
];

const OWN_ROWS: &str = "WITH own_sessions AS (SELECT * FROM sessions WHERE owner = ?1),
    own_runs AS (SELECT * FROM runs WHERE owner = ?1 OR session_id IN (SELECT id FROM own_sessions))";

pub fn carry_over(old: &Connection, new: &mut Connection, owner: &SupervisorId) -> Sql {
    let transaction = new.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (select, insert) in TABLES {
        let mut select = old.prepare(&format!("{OWN_ROWS} {select}"))?;
        let mut insert = transaction.prepare(insert)?;
        let columns = select.column_count();
        let mut rows = select.query([owner.as_str()])?;
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|column| row.get(column)).collect::<Sql<Vec<Value>>>()?;
            insert.execute(params_from_iter(values))?;
        }
    }
    // Sets off the trigger that indexes an ended run, now that its entries are there.
    let sql = "UPDATE runs SET owner = NULL
               WHERE owner IS NULL AND session_id IN (SELECT id FROM sessions WHERE owner = ?)";
    transaction.execute(sql, [owner.as_str()])?;
    transaction.commit()
}
