//! Lowers the CPU share of a shell's session.
//!
//! Linux may share the CPU equally between sessions, and weigh niceness only within each. Many busy
//! runs would then starve their supervisor, and the user's own programs.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

pub const NICENESS: i32 = 10;

/// Holds the session's file until its niceness is set.
pub struct Autogroup(pub Option<OwnedFd>);

impl Autogroup {
    /// `proc` is from outside the run's namespaces, where an open file would keep `/proc` writable.
    pub fn of_this_session(proc: OwnedFd) -> Self {
        Self(openat(proc, "self/autogroup", OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty()).ok())
    }

    /// The kernel takes ten such changes a second from all ordinary users, so it may need more tries.
    pub fn lower(&mut self) {
        let Some(mut file) = self.0.take().map(File::from) else { return };
        let written = file.write_all(NICENESS.to_string().as_bytes());
        if written.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.0 = Some(file.into());
        }
    }
}
