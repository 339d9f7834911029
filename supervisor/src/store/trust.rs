//! The `trust` table.

use std::path::{Path, PathBuf};

use brood_protocol::api::Error;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Json, Sql, Store};
use crate::trust::{Claim, Grants, Ledger};

impl Ledger for Store {
    fn revision(&self, root: &Path) -> Result<i64, Error> {
        let sql = "SELECT revision FROM trust WHERE root = ?";
        Ok(self.read_now(|db| column(db, sql, root))?.unwrap_or_default())
    }

    fn grants(&self, root: &Path) -> Result<Grants, Error> {
        self.read_now(|db| grants(db, root))
    }
}

pub fn grant(db: &Connection, root: &Path, claims: impl IntoIterator<Item = Claim>) -> Sql {
    let mut grants = grants(db, root)?;
    grants.add(claims);
    let sql = "REPLACE INTO trust (root, revision, grants) VALUES (?, random() | 1, ?)";
    db.execute(sql, params![root.to_str(), Json(grants)]).map(drop)
}

pub fn revoke(db: &Connection, root: &Path) -> Sql {
    db.execute("DELETE FROM trust WHERE root = ?", [root.to_str()]).map(drop)
}

pub fn roots(db: &Connection) -> Sql<Vec<PathBuf>> {
    let mut query = db.prepare("SELECT root FROM trust")?;
    query.query_map([], |row| row.get::<_, String>(0).map(PathBuf::from))?.collect()
}

fn grants(db: &Connection, root: &Path) -> Sql<Grants> {
    let stored = column(db, "SELECT grants FROM trust WHERE root = ?", root)?;
    Ok(stored.map(|Json(grants)| grants).unwrap_or_default())
}

fn column<T: FromSql>(db: &Connection, sql: &str, root: &Path) -> Sql<Option<T>> {
    db.prepare_cached(sql)?.query_one([root.to_str()], |row| row.get(0)).optional()
}
