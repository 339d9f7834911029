//! How supervisors that share a state directory find each other.
//!
//! Each holds the lock on a file that names its socket. The kernel frees the lock however the
//! process ends, so a free lock means that its unfinished runs were interrupted.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, SupervisorId};
use tempfile::{NamedTempFile, TempPath};

use crate::launcher::Mark;
use crate::places::{Places, create_directory, unusable};

const EXTENSION: &str = "lock";

/// This supervisor's own entry, which is withdrawn on drop.
pub struct Presence {
    _entry: TempPath,
    _lock: File,
}

impl Presence {
    pub fn announce(places: &Places, id: &SupervisorId, socket: &Path) -> Result<Self, Error> {
        let directory = directory(places);
        create_directory(&directory)?;
        // Locked before it has its name, so that nobody takes it for a dead one's.
        let announce = || -> io::Result<Self> {
            let (mut file, entry) = (NamedTempFile::new_in(&directory)?, entry(places, id));
            file.as_file().lock()?;
            file.write_all(socket.as_os_str().as_bytes())?;
            Ok(Self { _lock: file.persist(&entry)?, _entry: TempPath::try_from_path(entry)? })
        };
        announce().map_err(unusable(&directory))
    }
}

/// Whether a supervisor still holds its lock. When that cannot be told, it is taken to.
pub fn is_alive(places: &Places, id: &SupervisorId) -> bool {
    is_held(&entry(places, id))
}

/// Stops the processes and removes the files that dead supervisors left.
pub fn clean_up_after_the_dead(places: &Places) {
    live_sockets(places);
}

/// The sockets of the live supervisors. What dead ones left is removed on the way.
pub fn live_sockets(places: &Places) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory(places)).into_iter().flatten().flatten();
    let mut sockets = Vec::new();
    for entry in entries.map(|it| it.path()).filter(|it| it.extension() == Some(EXTENSION.as_ref()))
    {
        let Ok(socket) = fs::read(&entry) else { continue };
        let socket = PathBuf::from(std::ffi::OsString::from_vec(socket));
        if is_held(&entry) {
            sockets.push(socket);
            continue;
        }
        let id = entry.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Mark::of(&id.into()).stop_all();
        // A path that the user chose may be another supervisor's by now.
        if socket.file_stem() == entry.file_stem() {
            fs::remove_file(socket).ok();
        }
        fs::remove_file(entry).ok();
    }
    sockets.sort();
    sockets
}

fn is_held(entry: &Path) -> bool {
    match File::open(entry) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

fn directory(places: &Places) -> PathBuf {
    places.state.join("supervisors")
}

fn entry(places: &Places, id: &SupervisorId) -> PathBuf {
    directory(places).join(id.as_str()).with_extension(EXTENSION)
}
