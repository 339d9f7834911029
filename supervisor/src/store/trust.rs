//! The `trust` table.

use std::path::{Path, PathBuf};

use brood_protocol::api::Error;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Json, Sql, Store, readable};
use crate::trust::{Claim, Grants, Ledger};

impl Ledger for Store {
    fn revision(&self, root: &Path) -> Result<i64, Error> {
        let sql = "SELECT revision FROM trust WHERE root = ?";
        let revision =
            |db: &Connection| db.prepare_cached(sql)?.query_one([root.to_str()], |row| row.get(0));
        Ok(self.read_trust(|db| revision(db).optional())?.unwrap_or_default())
    }

    fn grants(&self, root: &Path) -> Result<Grants, Error> {
        self.read_trust(|db| grants(db, root))
    }
}

impl Store {
    /// Reads on this thread, since these queries are so small that changing threads would cost more.
    fn read_trust<T>(&self, query: impl FnOnce(&Connection) -> Sql<T>) -> Result<T, Error> {
        self.shared.trust_reader.read(&self.shared.places, query)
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

/// A project whose row cannot be read is not trusted, and trusting it again replaces the row.
fn grants(db: &Connection, root: &Path) -> Sql<Grants> {
    let mut query = db.prepare_cached("SELECT grants FROM trust WHERE root = ?")?;
    Ok(readable(query.query([root.to_str()])?)?.pop().unwrap_or_default())
}
