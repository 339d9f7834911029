//! Opening the database, bringing its tables up to date, and noticing that its file is gone.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode};
use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};

use super::Sql;
use crate::base::places::{Places, create_directory, unusable};

/// Each step takes the database from the version of its index to the next. Only ever append.
const MIGRATIONS: &[&str] = &[
    include_str!("schema.sql"),
    include_str!("history.sql"),
    include_str!("approval_marks.sql"),
    include_str!("search.sql"),
];

/// How long opening may wait for another supervisor that is creating or closing the file.
const OPENING_PATIENCE: Duration = Duration::from_secs(30);

/// How long one statement waits for a lock. The writer then says so, and tries again.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub struct Database {
    pub connection: Connection,
    path: PathBuf,
    identity: Option<FileIdentity>,
}

#[derive(PartialEq)]
struct FileIdentity {
    device: u64,
    inode: u64,
}

impl Database {
    pub fn open(places: &Places) -> Result<Self, Error> {
        let path = places.database();
        let sql = |error| failure(places, error);
        create_directory(&places.state)?;
        // SQLite would let others read it. An existing file is never opened here, since closing any
        // descriptor of it would drop the locks of this process's other connections.
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).ok();

        let mut connection = Connection::open(&path).map_err(sql)?;
        let identity = identify(&path);
        connection.busy_timeout(OPENING_PATIENCE).map_err(sql)?;
        connection.set_prepared_statement_cache_capacity(64);
        let found = version(&connection).map_err(sql)?;
        let known = MIGRATIONS.len();
        if found > known {
            let problem = format!(
                "its format is version {found} and this brood knows {known}; upgrade brood"
            );
            return Err(failure(places, problem));
        }
        if found < known {
            // The switch to WAL does not wait for other processes, so they take turns.
            let turn = File::open(&places.state).map_err(unusable(&places.state))?;
            turn.lock().map_err(unusable(&places.state))?;
            migrate(&mut connection).map_err(sql)?;
        }
        // A commit then survives the death of any process. A power cut may lose the last few.
        connection.pragma_update(None, "synchronous", "NORMAL").map_err(sql)?;
        connection.busy_timeout(LOCK_PATIENCE).map_err(sql)?;
        Ok(Self { connection, path, identity })
    }

    /// Whether its path now names another file, or none. SQLite would go on writing to the old one.
    pub fn is_replaced(&self) -> bool {
        identify(&self.path) != self.identity
    }
}

/// A connection that is opened on first use. In WAL mode it never waits for a writer.
#[derive(Default)]
pub struct Reader(Mutex<Option<Database>>);

impl Reader {
    pub fn read<T>(
        &self,
        places: &Places,
        query: impl FnOnce(&Connection) -> Sql<T>,
    ) -> Result<T, Error> {
        let mut slot = self.0.lock();
        let current = slot.take().filter(|database| !database.is_replaced());
        let database = current.map_or_else(|| Database::open(places), Ok)?;
        query(&slot.insert(database).connection).map_err(|error| failure(places, error))
    }

    pub fn close(&self) {
        self.0.lock().take();
    }
}

pub fn failure(places: &Places, error: impl std::fmt::Display) -> Error {
    let file = places.database();
    ErrorCode::StorageFailed.with(format!("cannot use the database {}: {error}", file.display()))
}

fn identify(path: &Path) -> Option<FileIdentity> {
    fs::metadata(path).ok().map(|file| FileIdentity { device: file.dev(), inode: file.ino() })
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
