//! The private home of another vendor's agent: the settings that brood gives it, and its login.
//!
//! The agent can write all of it, and its keeper is not confined. So no symlink is followed here.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use brood_protocol::keeper::{AgentOrders, LoginFile};
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use serde_json::{Map, Value};

use super::files;

/// A refresh can make the old token useless, so the user's other sessions need the new one soon.
pub const SYNC_INTERVAL: Duration = Duration::from_millis(200);

const MAX_LOGIN_BYTES: u64 = 1 << 20;

/// Dropping it gives back a refreshed login, and removes the copy.
pub struct AgentHome<'a> {
    /// Each with its content when both files last had the same.
    logins: Vec<(&'a LoginFile, Option<Vec<u8>>)>,
}

impl<'a> AgentHome<'a> {
    /// Settings are written anew at each start, so nothing that the agent made of them lasts.
    pub fn furnish(orders: &'a AgentOrders) -> io::Result<Self> {
        if let Some(home) = &orders.sandbox.confinement.home {
            files::make_directory(home)?;
        }
        for (path, text) in &orders.files {
            save(path, text.as_bytes())?;
        }
        let mut home = Self { logins: orders.logins.iter().map(|it| (it, None)).collect() };
        home.sync();
        Ok(home)
    }

    pub fn has_login(&self) -> bool {
        !self.logins.is_empty()
    }

    /// Whichever side has changed a login gives it to the other. If both have, the user's wins.
    pub fn sync(&mut self) {
        for (LoginFile { users, copy }, last) in &mut self.logins {
            let Ok(users) = users.canonicalize() else { continue };
            let Some(theirs) = read(&users) else { continue };
            if last.as_ref() != Some(&theirs) {
                *last = save(copy, &theirs).ok().map(|()| theirs);
            } else if let Some(own) =
                read(copy).filter(|own| *own != theirs && is_refresh(&theirs, own))
                && save(&users, &own).is_ok()
            {
                *last = Some(own);
            }
        }
    }
}

impl Drop for AgentHome<'_> {
    fn drop(&mut self) {
        self.sync();
        for (LoginFile { copy, .. }, _) in &self.logins {
            files::locate(copy).and_then(|_| fs::remove_file(copy)).ok();
        }
    }
}

/// A refresh changes values. A file that is half written, or has another account, is none.
fn is_refresh(old: &[u8], new: &[u8]) -> bool {
    let accounts = |bytes| {
        let mut fields: Map<String, Value> = serde_json::from_slice(bytes).ok()?;
        fields.retain(|_, value| value.is_object());
        fields.sort_keys();
        Some(Vec::from_iter(fields.into_iter().map(|(name, _)| name)))
    };
    !new.is_empty() && accounts(old) == accounts(new)
}

fn read(real: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    files::open_regular(real, OFlag::O_RDONLY)
        .ok()?
        .take(MAX_LOGIN_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes).filter(|it| (it.len() as u64) < MAX_LOGIN_BYTES)
}

/// Replaces the file in one step.
fn save(real: &Path, bytes: &[u8]) -> io::Result<()> {
    let (parent, name) = files::split(real)?;
    let directory = files::make_directory(parent)?;
    let draft = format!(".brood-{:x}", getrandom::u64().map_err(io::Error::other)?);
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let file = openat(directory.as_fd(), &*draft, flags, Mode::S_IRUSR | Mode::S_IWUSR)?;
    File::from(file).write_all(bytes)?;
    Ok(renameat(directory.as_fd(), &*draft, directory.as_fd(), name)?)
}
