//! A limit that binds every supervisor that shares a state directory.
//!
//! A slot is a lock on one byte of a file. The kernel frees it however its holder ends.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use tokio::time::sleep;

use crate::base::files::digest;
use crate::base::places::{Places, create_directory};

/// The kernel cannot wait for one of several locks, so a waiter looks again this often.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Each supervisor that waits has a read lock on this byte. The slots follow it.
const WAITING_BYTE: u32 = 0;

#[derive(Clone)]
pub struct SharedSlots {
    directory: PathBuf,
    name: String,
    /// This supervisor's waiters take turns, so that only one of them polls. It holds the slot that
    /// was taken last. A search begins after that, since each try walks all the locks in the kernel.
    turn: Arc<tokio::sync::Mutex<u32>>,
}

/// Given back on drop.
pub struct SharedSlot {
    _lock: File,
}

impl SharedSlots {
    /// The slots of whatever `subject` names. Every supervisor must name it alike.
    pub fn new(places: &Places, subject: &str) -> Self {
        let directory = places.state.join("slots");
        Self { directory, name: digest([subject]), turn: Arc::default() }
    }

    /// Waits until one of the first `count` slots is free.
    pub async fn acquire(&self, count: u32) -> SharedSlot {
        let mut last = self.turn.lock().await;
        let file = loop {
            match self.open() {
                Ok(file) => break file,
                Err(error) => tracing::warn!("cannot use {}: {error}", self.directory.display()),
            }
            sleep(Duration::from_secs(1)).await;
        };
        // Or a busy supervisor would take each slot back before any other had looked.
        if others_wait(&file) {
            lock(&file, WAITING_BYTE, libc::F_RDLCK);
            sleep(2 * POLL_INTERVAL).await;
        }
        let start = count.min(*last);
        *last = loop {
            let mut slots = (start..count).chain(0..start).map(|index| index + 1);
            if let Some(slot) = slots.find(|&slot| lock(&file, slot, libc::F_WRLCK)) {
                break slot;
            }
            lock(&file, WAITING_BYTE, libc::F_RDLCK);
            sleep(POLL_INTERVAL).await;
        };
        lock(&file, WAITING_BYTE, libc::F_UNLCK);
        SharedSlot { _lock: file }
    }

    fn open(&self) -> io::Result<File> {
        create_directory(&self.directory).map_err(io::Error::other)?;
        let path = self.directory.join(&self.name);
        OpenOptions::new().read(true).append(true).create(true).open(path)
    }
}

/// Says whether the lock was changed.
fn lock(file: &File, byte: u32, kind: libc::c_int) -> bool {
    fcntl(file, FcntlArg::F_OFD_SETLK(&range(byte, kind))).is_ok()
}

fn others_wait(file: &File) -> bool {
    let mut found = range(WAITING_BYTE, libc::F_WRLCK);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut found)).is_ok()
        && libc::c_int::from(found.l_type) != libc::F_UNLCK
}

fn range(byte: u32, kind: libc::c_int) -> libc::flock {
    libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: byte.into(),
        l_len: 1,
        l_pid: 0,
    }
}
