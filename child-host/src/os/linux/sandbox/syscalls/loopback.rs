//! TCP between a run's own processes, where it has neither the network nor a loopback of its own.
//!
//! Each socket is tied to the loopback device, which only a privileged process could undo, so no
//! other machine reaches a server on it. Landlock refuses every `connect`. The handler makes the
//! connection instead, if all that listens on that port is the run's.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{
    self, AddressFamily, SockFlag, SockType, SockaddrStorage, getsockopt, setsockopt, sockopt,
};

use super::call::Call;
use crate::os::linux::proxy_socket;
use crate::os::linux::sandbox::sys::Answer;

/// A handshake on loopback takes microseconds, unless the server's backlog is full.
const HANDSHAKE_MILLISECONDS: u8 = 5;

pub struct Loopback {
    /// The inode of each socket on which the run has listened.
    servers: HashSet<u64>,
    /// Takes connections to the supervisor's proxy.
    proxy: Option<OwnedFd>,
}

/// Answers `socket` for an IP family.
pub fn socket(call: &Call) -> io::Result<Answer> {
    let flags = SockFlag::from_bits_truncate(call.int(1));
    if call.int(1) & !flags.bits() != libc::SOCK_STREAM
        || ![0, libc::IPPROTO_TCP].contains(&call.int(2))
    {
        return Err(Errno::ENETUNREACH.into());
    }
    let socket = tied_socket(call.int(0) == libc::AF_INET6, flags)?;
    call.give(&socket, flags.contains(SockFlag::SOCK_CLOEXEC))
}

impl Loopback {
    pub fn new(proxy: Option<OwnedFd>) -> Self {
        Self { servers: HashSet::new(), proxy }
    }

    pub fn note_server(&mut self, inode: u64) {
        self.servers.insert(inode);
    }

    /// Fails with `WouldBlock` while the server's backlog is full.
    pub fn connect(&self, call: &Call, address: SocketAddr) -> io::Result<Answer> {
        let ip = address.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::ENETUNREACH.into());
        }
        call.check_waiting()?;
        if let Some(proxy) = &self.proxy
            && SocketAddr::new(ip, address.port()) == proxy_socket::ADDRESS
        {
            let near = tied_socket(false, SockFlag::SOCK_NONBLOCK)?;
            return call.replace_socket(&proxy_socket::hand_over_connection(proxy, near)?);
        }
        let listeners = listeners(address.port());
        if listeners.is_empty() || !listeners.iter().all(|it| self.servers.contains(it)) {
            return Err(Errno::ECONNREFUSED.into());
        }
        let connection = tied_socket(address.is_ipv6(), SockFlag::SOCK_NONBLOCK)?;
        // Options on the caller's socket are lost with it, and this is the one that most set.
        setsockopt(&connection, sockopt::TcpNoDelay, &true)?;
        match socket::connect(connection.as_raw_fd(), &SockaddrStorage::from(address)) {
            Ok(()) | Err(Errno::EINPROGRESS) => {}
            Err(errno) => return Err(errno.into()),
        }
        // A handshake left pending could end at whichever server has the port later.
        let mut pending = [PollFd::new(connection.as_fd(), PollFlags::POLLOUT)];
        if poll(&mut pending, HANDSHAKE_MILLISECONDS)? == 0 {
            return Err(Errno::EAGAIN.into());
        }
        match getsockopt(&connection, sockopt::SocketError)? {
            0 => call.replace_socket(&connection),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

fn tied_socket(is_ipv6: bool, flags: SockFlag) -> io::Result<OwnedFd> {
    let family = if is_ipv6 { AddressFamily::Inet6 } else { AddressFamily::Inet };
    let socket = socket::socket(family, SockType::Stream, flags, None)?;
    setsockopt(&socket, sockopt::BindToDevice, &"lo".into())?;
    Ok(socket)
}

/// The inode of each socket that listens on `port`, at any address.
fn listeners(port: u16) -> Vec<u64> {
    const ADDRESS: usize = 1;
    const STATE: usize = 3;
    const INODE: usize = 9;
    fn column(row: &str, index: usize) -> &str {
        row.split_whitespace().nth(index).unwrap_or_default()
    }
    let port = format!(":{port:04X}");
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    // The kernel lists the listeners first.
    let rows = tables.flat_map(|table| {
        let rows = BufReader::new(table).lines().skip(1).map_while(Result::ok);
        rows.take_while(|row| column(row, STATE) == "0A")
    });
    let on_port = rows.filter(|row| column(row, ADDRESS).ends_with(&port));
    on_port.map(|row| column(&row, INODE).parse().unwrap_or_default()).collect()
}
