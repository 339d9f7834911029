//! Answers the system calls that the filter holds back, since seccomp cannot tell a path, an
//! address or whose a process is.
//!
//! A caller can change its memory once it has been read. So whatever the kernel would refuse the
//! caller is carried out here, on what was checked. A caller is read by its pid, so nothing is done
//! until it is known to be waiting still.

mod call;
pub mod changes;
mod file_guard;
mod loopback;
pub mod metadata;
pub mod shared_memory;
pub mod signals;
mod terminals;
mod unix_sockets;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc::{self, seccomp_notif};

use self::call::Call;
use self::changes::Change;
use self::file_guard::FileGuard;
use self::loopback::Loopback;
use self::shared_memory::SharedMemory;
use self::unix_sockets::UnixSockets;
use super::review::GitWrite;
use super::sys::{self, Answer};
use super::{Isolation, Setup, path_rules};

/// A `connect` to a server whose backlog is full is tried this often, and for this long.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// The machine as it is outside the shell's namespaces.
pub struct Outside {
    /// The `/proc` in which callers have the pids that the kernel gives the handler.
    proc: File,
    /// The root, without the shell's read-only mounts.
    root: File,
}

impl Outside {
    pub fn open() -> io::Result<Self> {
        Ok(Self { proc: File::open("/proc")?, root: File::open("/")? })
    }
}

pub struct SyscallHandler<'a> {
    listener: OwnedFd,
    outside: Outside,
    isolation: Isolation,
    writable: Vec<PathBuf>,
    guard: Option<FileGuard<'a>>,
    loopback: Option<Loopback>,
    shared_memory: Option<SharedMemory>,
    unix_sockets: Option<UnixSockets<'a>>,
    /// Calls to try again, each with when it first came.
    delayed: Vec<(seccomp_notif, Instant)>,
    next_retry: Option<Instant>,
}

impl AsFd for SyscallHandler<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl<'a> SyscallHandler<'a> {
    pub fn new(
        listener: OwnedFd,
        outside: Outside,
        proxy: Option<OwnedFd>,
        setup: Setup<'a>,
    ) -> Self {
        let confinement = &setup.spec.confinement;
        sys::prefer_direct_handover(listener.as_fd());
        Self {
            listener,
            outside,
            isolation: setup.isolation,
            writable: path_rules::writable(confinement),
            guard: setup.guards_files.then(|| FileGuard::new(setup)),
            loopback: setup.handles_loopback().then(|| Loopback::new(proxy, setup.spec)),
            shared_memory: SharedMemory::if_needed(setup),
            unix_sockets: setup.handles_unix_sockets().then(|| UnixSockets::new(setup)),
            delayed: Vec::new(),
            next_retry: None,
        }
    }

    pub fn answer(&mut self) {
        // The caller may have been killed since.
        if let Ok(notice) = sys::receive_call(self.as_fd()) {
            self.attempt(notice, Instant::now());
        }
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.next_retry
    }

    /// Tries the delayed calls again, if it is time to.
    pub fn retry(&mut self) {
        if self.next_retry.take_if(|due| *due <= Instant::now()).is_some() {
            for (notice, since) in std::mem::take(&mut self.delayed) {
                self.attempt(notice, since);
            }
        }
    }

    /// What git has finished writing in protected files since this was last asked.
    pub fn git_writes(&mut self) -> Vec<GitWrite> {
        self.guard.as_mut().map(|guard| guard.take_writes(&self.outside)).unwrap_or_default()
    }

    fn attempt(&mut self, notice: seccomp_notif, since: Instant) {
        let answer = match self.decide(notice) {
            Ok(answer) => answer,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                Answer::Fail(error.raw_os_error().map_or(Errno::EPERM, Errno::from_raw))
            }
            Err(_) if since.elapsed() > CONNECT_PATIENCE => Answer::Fail(Errno::ETIMEDOUT),
            Err(_) => {
                self.delayed.push((notice, since));
                self.next_retry.get_or_insert_with(|| Instant::now() + RETRY_INTERVAL);
                return;
            }
        };
        sys::answer_call(self.as_fd(), notice.id, answer);
    }

    fn decide(&mut self, notice: seccomp_notif) -> io::Result<Answer> {
        let call = Call { notice, listener: self.listener.as_fd(), outside: &self.outside };
        let (unix, loopback) = (self.unix_sockets.as_mut(), self.loopback.as_mut());
        match call.number() {
            libc::SYS_socket if call.int(0) == libc::AF_UNIX => unix_sockets::stand_in(&call),
            libc::SYS_socket => loopback.ok_or(Errno::ENETUNREACH)?.socket(&call),
            libc::SYS_bind => {
                if let Some(loopback) = loopback {
                    loopback.release_closed(&self.outside);
                }
                unix.map_or(Ok(Answer::Proceed), |unix| unix.bind(&call))
            }
            libc::SYS_listen => {
                let socket = call.socket_inode()?;
                if unix.is_some_and(|unix| unix.is_listening(socket)) {
                    return Ok(Answer::Return(0));
                }
                if let Some(loopback) = loopback {
                    loopback.note_server(socket);
                }
                Ok(Answer::Proceed)
            }
            libc::SYS_connect => match (call.address()?, unix, loopback) {
                (call::Address::Unix(name), Some(unix), _) => unix.connect(&call, &name),
                (call::Address::Ip(address), _, Some(loopback)) => loopback.connect(&call, address),
                _ => Ok(Answer::Proceed),
            },
            number if signals::covers(number) => signals::answer(&call),
            number => {
                let change = match Change::of(&call) {
                    // Only the guard protects a file that does not exist yet.
                    Err(error) if self.guard.is_some() && !call.is_readable() => return Err(error),
                    // The kernel says what is wrong with a path.
                    change => change.ok().flatten(),
                };
                if let Some(change) = change {
                    if let Some(moved) = self.shared_memory.as_ref().and_then(|it| it.map(&change))
                    {
                        return moved?.carry_out(&call);
                    }
                    if self.isolation == Isolation::Handler
                        && let Some(answer) = terminals::open(&call, &change)?
                    {
                        return Ok(answer);
                    }
                    if let Some(guard) = &mut self.guard
                        && let Some(answer) = guard.answer(&call, &change)?
                    {
                        return Ok(answer);
                    }
                }
                if self.isolation == Isolation::Handler && metadata::CALLS.contains(&number) {
                    return metadata::change(&call, &self.writable).map(|()| Answer::Return(0));
                }
                Ok(Answer::Proceed)
            }
        }
    }
}
