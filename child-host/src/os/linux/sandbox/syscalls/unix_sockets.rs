//! Unix sockets before Landlock 9, which cannot keep a run from the machine's.
//!
//! The run never holds a socket that could still connect. It gets a stand-in, which the handler
//! swaps for a listening socket at `bind`, and at `connect` for a connection to a server that is
//! the run's own or that the user listed.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::{io, thread};

use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr, getsockopt, sockopt,
};
use nix::sys::stat::fstat;
use nix::unistd::{fchdir, getpid};

use super::call::{Address, Call, UnixName};
use crate::os::linux::landlock::Access;
use crate::os::linux::sandbox::sys::Answer;
use crate::os::linux::sandbox::{Isolation, Setup, path_rules};

pub struct UnixSockets<'a> {
    setup: Setup<'a>,
    /// The inodes of the sockets that were bound for the run.
    listening: HashSet<u64>,
    /// Their files by device and inode, and their abstract names.
    files: HashSet<(u64, u64)>,
    names: HashSet<Vec<u8>>,
}

/// In place of a new Unix socket, one that is connected already, and so cannot be again.
pub fn stand_in(call: &Call) -> io::Result<Answer> {
    let flags = SockFlag::from_bits_truncate(call.int(1));
    if call.int(1) & !flags.bits() != libc::SOCK_STREAM {
        return Err(Errno::EACCES.into());
    }
    let (socket, _) = socket::socketpair(AddressFamily::Unix, SockType::Stream, None, flags)?;
    call.give(&socket, flags.contains(SockFlag::SOCK_CLOEXEC))
}

impl<'a> UnixSockets<'a> {
    pub fn new(setup: Setup<'a>) -> Self {
        Self { setup, listening: HashSet::new(), files: HashSet::new(), names: HashSet::new() }
    }

    /// Such a socket must not listen again, since [`Self::connect`] knows it by who listened last.
    pub fn is_listening(&self, inode: u64) -> bool {
        self.listening.contains(&inode)
    }

    pub fn bind(&mut self, call: &Call) -> io::Result<Answer> {
        let Ok(Address::Unix(name)) = call.address() else { return Ok(Answer::Proceed) };
        let (server, cwd) = (new_socket()?, call.descriptor(libc::AT_FDCWD)?);
        call.check_waiting()?;
        match name {
            UnixName::Abstract(name) => {
                socket::bind(server.as_raw_fd(), &UnixAddr::new_abstract(&name)?)?;
                self.names.insert(name);
            }
            UnixName::Path(path) => {
                // The socket remembers its path as it was given, and programs ask for that.
                fchdir(cwd)?;
                self.bind_where_writable(&server, &UnixAddr::new(&path)?)?;
                let file = path.symlink_metadata()?;
                self.files.insert((file.dev(), file.ino()));
            }
        }
        socket::listen(&server, Backlog::MAXCONN)?;
        self.listening.insert(fstat(&server)?.st_ino);
        call.replace_socket(&server)
    }

    fn bind_where_writable(&self, server: &OwnedFd, address: &UnixAddr) -> io::Result<()> {
        let bind = || Ok(socket::bind(server.as_raw_fd(), address)?);
        // The handler shares the shell's read-only mounts.
        if self.setup.isolation == Isolation::Namespaces {
            return bind();
        }
        // Landlock holds only the thread that asks for it.
        let confined = || {
            let mut rules = self.setup.landlock.rules()?;
            for path in path_rules::writable(&self.setup.spec.confinement) {
                rules.grant(&path, Access::Write)?;
            }
            rules.enforce()?;
            bind()
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, confined)?.join().map_err(|_| Errno::EIO)?
        })
    }

    /// Fails with `WouldBlock` while the server's backlog is full.
    pub fn connect(&self, call: &Call, name: &UnixName) -> io::Result<Answer> {
        let connection = new_socket()?;
        let is_listed = match name {
            UnixName::Abstract(name) if self.names.contains(name) => {
                call.check_waiting()?;
                socket::connect(connection.as_raw_fd(), &UnixAddr::new_abstract(name)?)?;
                false
            }
            UnixName::Abstract(_) => return Err(Errno::EACCES.into()),
            UnixName::Path(path) => {
                self.connect_to_file(call, &connection, &call.locate(libc::AT_FDCWD, path, 0)?)?
            }
        };
        // A name or an inode that was the run's may be another program's by now.
        let server = getsockopt(&connection, sockopt::PeerCredentials)?.pid();
        if !is_listed && server != getpid().as_raw() {
            return Err(Errno::EACCES.into());
        }
        call.replace_socket(&connection)
    }

    /// Says whether the user listed this socket.
    fn connect_to_file(&self, call: &Call, connection: &OwnedFd, file: &File) -> io::Result<bool> {
        call.check_waiting()?;
        let is_listed = self.setup.spec.confinement.sockets.contains(&call.path_of(file)?);
        let metadata = file.metadata()?;
        if !is_listed && !self.files.contains(&(metadata.dev(), metadata.ino())) {
            return Err(Errno::EACCES.into());
        }
        fchdir(&call.outside.proc)?;
        let exactly_that = UnixAddr::new(&*format!("self/fd/{}", file.as_raw_fd()))?;
        socket::connect(connection.as_raw_fd(), &exactly_that)?;
        Ok(is_listed)
    }
}

fn new_socket() -> nix::Result<OwnedFd> {
    socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_NONBLOCK, None)
}
