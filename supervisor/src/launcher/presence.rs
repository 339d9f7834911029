//! How supervisors that share a state directory find each other.
//!
//! Each holds the lock on a file that names its socket. The kernel frees the lock however the
//! process ends, so a free lock means that its unfinished runs were interrupted.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use brood_protocol::api::{Error, SupervisorId};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::ProcessTag;
use crate::base::places::{Places, create_directory, unusable};

const EXTENSION: &str = "lock";

/// This supervisor's own entry, which is withdrawn on drop.
pub struct Presence {
    id: SupervisorId,
    path: PathBuf,
    socket: PathBuf,
    lock: Mutex<Option<File>>,
}

impl Presence {
    pub fn announce(places: &Places, id: &SupervisorId, socket: &Path) -> Result<Self, Error> {
        let path = entry(places, id);
        let presence = Self { id: id.clone(), path, socket: socket.into(), lock: Mutex::default() };
        presence.renew().map(|()| presence)
    }

    pub fn id(&self) -> &SupervisorId {
        &self.id
    }

    /// Writes the entry anew, as after the state directory was removed.
    pub fn renew(&self) -> Result<(), Error> {
        let directory = self.path.parent().unwrap_or(&self.path);
        create_directory(directory)?;
        // Locked before it has its name, so that nobody takes it for a dead one's.
        let write = || -> io::Result<File> {
            let mut file = NamedTempFile::new_in(directory)?;
            file.as_file().lock()?;
            file.write_all(self.socket.as_os_str().as_bytes())?;
            Ok(file.persist(&self.path)?)
        };
        *self.lock.lock() = Some(write().map_err(unusable(directory))?);
        Ok(())
    }

    /// Others may hold this value a little longer than the supervisor serves.
    pub fn withdraw(&self) {
        if let Some(_lock) = self.lock.lock().take() {
            fs::remove_file(&self.path).ok();
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// Whether a supervisor still holds its lock. When that cannot be told, it is taken to.
pub fn is_alive(places: &Places, id: &SupervisorId) -> bool {
    is_held(&entry(places, id))
}

/// The supervisors that have an entry.
#[derive(Default)]
pub struct Census {
    pub live_sockets: Vec<PathBuf>,
    /// The entry and the socket of each that has died.
    dead: Vec<(PathBuf, PathBuf)>,
}

impl Census {
    pub fn take(places: &Places) -> Self {
        let entries = fs::read_dir(directory(places)).into_iter().flatten().flatten();
        let entries = entries.map(|it| it.path());
        let mut census = Self::default();
        for entry in entries.filter(|it| it.extension() == Some(EXTENSION.as_ref())) {
            let Ok(socket) = fs::read(&entry) else { continue };
            let socket = PathBuf::from(std::ffi::OsString::from_vec(socket));
            if is_held(&entry) {
                census.live_sockets.push(socket);
            } else {
                census.dead.push((entry, socket));
            }
        }
        census.live_sockets.sort();
        census
    }

    pub fn has_dead(&self) -> bool {
        !self.dead.is_empty()
    }

    /// Stops the processes and removes the files that the dead left. It may block for a second or two.
    pub fn clean_up(&self) {
        let id =
            |entry: &Path| entry.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let tags: Vec<_> =
            self.dead.iter().map(|(entry, _)| ProcessTag::of(&id(entry).into())).collect();
        ProcessTag::stop_all(&tags);
        for (entry, socket) in &self.dead {
            // A path that the user chose may be another supervisor's by now.
            if socket.file_stem() == entry.file_stem() {
                fs::remove_file(socket).ok();
            }
            fs::remove_file(entry).ok();
        }
    }
}

/// The sockets of the live supervisors. What dead ones left is removed on the way.
pub fn live_sockets(places: &Places) -> Vec<PathBuf> {
    let census = Census::take(places);
    census.clean_up();
    census.live_sockets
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
