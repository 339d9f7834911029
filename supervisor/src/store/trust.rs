//! The `trust` table.

use std::path::{Path, PathBuf};

use brood_protocol::api::Error;
use rusqlite::{Connection, OptionalExtension, params};

use super::formats::TrustRow;
use super::{Sql, Store, json, readable};
use crate::library::trust::{Claim, Ledger, TrustRecord};

impl Ledger for Store {
    fn revision(&self, root: &Path) -> Result<i64, Error> {
        let sql = "SELECT revision FROM trust WHERE root = ?";
        let revision =
            |db: &Connection| db.prepare_cached(sql)?.query_one([root.to_str()], |row| row.get(0));
        Ok(self.read_trust(|db| revision(db).optional())?.unwrap_or_default())
    }

    fn trusted(&self, root: &Path) -> Result<TrustRecord, Error> {
        self.read_trust(|db| trusted(db, root))
    }

    fn changing_file(&self) -> PathBuf {
        self.shared.places.database().with_extension("db-wal")
    }
}

impl Store {
    /// Reads on this thread, since these queries are so small that changing threads would cost more.
    fn read_trust<T>(&self, query: impl FnOnce(&Connection) -> Sql<T>) -> Result<T, Error> {
        self.shared.trust_reader.read(&self.shared.places, query)
    }
}

pub fn grant(db: &Connection, root: &Path, claims: impl IntoIterator<Item = Claim>) -> Sql {
    let mut trusted = trusted(db, root)?;
    trusted.add(claims);
    let sql = "REPLACE INTO trust (root, revision, grants) VALUES (?, random() | 1, ?)";
    db.execute(sql, params![root.to_str(), json::<TrustRow>(&trusted.0)]).map(drop)
}

pub fn revoke(db: &Connection, root: &Path) -> Sql {
    db.execute("DELETE FROM trust WHERE root = ?", [root.to_str()]).map(drop)
}

pub fn roots(db: &Connection) -> Sql<Vec<PathBuf>> {
    let mut query = db.prepare("SELECT root FROM trust")?;
    query.query_map([], |row| row.get::<_, String>(0).map(PathBuf::from))?.collect()
}

/// A project whose row cannot be read is not trusted, and trusting it again replaces the row.
fn trusted(db: &Connection, root: &Path) -> Sql<TrustRecord> {
    let mut query = db.prepare_cached("SELECT grants FROM trust WHERE root = ?")?;
    Ok(TrustRecord(readable::<TrustRow>(query.query([root.to_str()])?)?.pop().unwrap_or_default()))
}
