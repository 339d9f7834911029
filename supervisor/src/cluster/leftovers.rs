//! A note of each Pod, so that a later command can delete those of a supervisor that was killed.
//!
//! Its supervisor holds the note's lock. Only a noted Pod is ever deleted.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use brood_protocol::api::Error;
use futures_util::future::join_all;
use tempfile::NamedTempFile;
use tokio::time::timeout;

use super::api::Pods;
use super::client::Address;
use crate::base::places::{Places, create_directory, unusable};

pub const NAME_PREFIX: &str = "brood-";

/// A cluster that is out of reach delays one command by this much, and is then left for a while.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(3);
/// The same for a login command.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(600);

pub struct Note {
    path: PathBuf,
    lock: File,
}

impl Note {
    pub fn write(places: &Places, name: &str, address: &Address) -> Result<Self, Error> {
        let directory = directory(places);
        create_directory(&directory)?;
        let path = directory.join(name);
        // Locked before it has its name, so that nobody takes it for a leftover.
        let write = || -> io::Result<File> {
            let mut file = NamedTempFile::new_in(&directory)?;
            file.as_file().lock()?;
            file.write_all(&serde_json::to_vec(address)?)?;
            Ok(file.persist(&path)?)
        };
        Ok(Self { lock: write().map_err(unusable(&directory))?, path })
    }

    /// For when the Pod is known to be gone.
    pub fn remove(&self) {
        fs::remove_file(&self.path).ok();
    }

    /// A note that nobody holds, and that is due. Its time of change says when that is.
    fn abandoned(entry: &fs::DirEntry) -> Option<(Address, String, Self)> {
        let name = entry.file_name().into_string().ok().filter(|it| it.starts_with(NAME_PREFIX))?;
        let lock = File::open(entry.path()).ok()?;
        lock.try_lock().ok()?;
        lock.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        let address = serde_json::from_reader(io::BufReader::new(&lock)).ok()?;
        Some((address, name, Self { path: entry.path(), lock }))
    }
}

/// Deletes the Pods that no live supervisor has.
pub async fn sweep(places: &Places) {
    let mut left: HashMap<_, Vec<_>> = HashMap::new();
    for entry in fs::read_dir(directory(places)).into_iter().flatten().flatten() {
        if let Some((address, name, note)) = Note::abandoned(&entry) {
            note.lock.set_modified(SystemTime::now() + RETRY_AFTER).ok();
            left.entry(address).or_default().push((name, note));
        }
    }
    let clusters = left.into_iter().map(|(address, notes)| async move {
        let Ok(Ok(pods)) = &timeout(LOGIN_TIMEOUT, Pods::connect(address)).await else { return };
        let deletions = notes.iter().map(|(name, note)| async move {
            if pods.delete(name, 0).await.is_ok() {
                note.remove();
            }
        });
        timeout(SWEEP_TIMEOUT, join_all(deletions)).await.ok();
    });
    join_all(clusters).await;
}

fn directory(places: &Places) -> PathBuf {
    places.state.join("pods")
}
