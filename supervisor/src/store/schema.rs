//! Opening the database, and bringing its tables up to date.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use brood_protocol::api::Error;
use rusqlite::{Connection, TransactionBehavior};

use super::{Sql, failure};
use crate::places::{Places, create_directory, unusable};

/// Each step takes the database from the version of its index to the next. Only ever append.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// How long to wait for another supervisor's commit.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn open(places: &Places) -> Result<Connection, Error> {
    let (path, sql) = (places.database(), |error| failure(places, error));
    create_directory(&places.state)?;
    // SQLite would let others read it. An existing file is never opened here, since closing any
    // descriptor of it would drop the locks of this process's other connection.
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).ok();

    let mut db = Connection::open(&path).map_err(sql)?;
    db.busy_timeout(BUSY_TIMEOUT).map_err(sql)?;
    db.set_prepared_statement_cache_capacity(64);
    let found = version(&db).map_err(sql)?;
    if found > MIGRATIONS.len() {
        let known = MIGRATIONS.len();
        let problem =
            format!("its format is version {found} and this brood knows {known}; upgrade brood");
        return Err(failure(places, problem));
    }
    if found < MIGRATIONS.len() {
        // The switch to WAL does not wait for other processes, so they take turns.
        let turn = File::open(&places.state).map_err(unusable(&places.state))?;
        turn.lock().map_err(unusable(&places.state))?;
        migrate(&mut db).map_err(sql)?;
    }
    // A commit then survives the death of any process. A power cut may lose the last few.
    db.pragma_update(None, "synchronous", "NORMAL").map_err(sql)?;
    Ok(db)
}

fn version(db: &Connection) -> Sql<usize> {
    db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(|it| it as usize)
}

fn migrate(db: &mut Connection) -> Sql {
    // So that pruning gives space back. It can be chosen only before there is a table.
    db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (next, step) in (1u32..).zip(MIGRATIONS).skip(version(&transaction)?) {
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", next)?;
    }
    transaction.commit()
}
