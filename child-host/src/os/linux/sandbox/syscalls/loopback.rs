//! TCP between a run's own processes, where it has neither the network nor a loopback of its own.
//!
//! Each socket is tied to the loopback device, which only a privileged process could undo, so no
//! other machine reaches a server on it. Landlock refuses every `connect`. The handler makes the
//! connection instead, if all that listens on that port is the run's.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use brood_protocol::keeper::SandboxSpec;
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{
    self, AddressFamily, SockFlag, SockType, SockaddrStorage, getsockopt, setsockopt, sockopt,
};
use nix::sys::stat::{fstat, fstatat};

use super::Outside;
use super::call::Call;
use crate::os::linux::proxy_socket::{self, Target};
use crate::os::linux::sandbox::sys::{self, Answer};

/// A handshake on loopback takes microseconds, unless the server's backlog is full.
const HANDSHAKE_MILLISECONDS: u8 = 5;

/// A socket is forgotten once this many later ones are unconnected.
const MAX_UNCONNECTED: usize = 256;

pub struct Loopback {
    /// The inode of each socket on which the run has listened.
    servers: HashSet<u64>,
    unconnected: VecDeque<Unconnected>,
    /// Takes connections to the supervisor's proxy.
    proxy: Option<OwnedFd>,
    exits: Vec<(SocketAddr, Target)>,
}

/// The handler's copy of a socket that it gave out. Connecting that very socket keeps its options,
/// and its place in an `epoll` set.
struct Unconnected {
    socket: OwnedFd,
    inode: u64,
    /// The caller's descriptor, as a path in `/proc`.
    given_as: String,
}

impl Loopback {
    pub fn new(proxy: Option<OwnedFd>, spec: &SandboxSpec) -> Self {
        let exits = proxy_socket::exits(spec);
        Self { servers: HashSet::new(), unconnected: VecDeque::new(), proxy, exits }
    }

    /// Answers `socket` for an IP family.
    pub fn socket(&mut self, call: &Call) -> io::Result<Answer> {
        let flags = SockFlag::from_bits_truncate(call.int(1));
        if call.int(1) & !flags.bits() != libc::SOCK_STREAM
            || ![0, libc::IPPROTO_TCP].contains(&call.int(2))
        {
            return Err(Errno::ENETUNREACH.into());
        }
        let socket = tied_socket(call.int(0) == libc::AF_INET6, flags)?;
        let number = call.add_descriptor(&socket, flags.contains(SockFlag::SOCK_CLOEXEC))?;
        if self.unconnected.len() == MAX_UNCONNECTED {
            self.unconnected.pop_front();
        }
        let (inode, given_as) = (fstat(&socket)?.st_ino, format!("{}/fd/{number}", call.caller()));
        self.unconnected.push_back(Unconnected { socket, inode, given_as });
        Ok(Answer::Return(number))
    }

    /// A program finds a free port by binding a socket and closing it, and a copy would keep the port.
    pub fn release_closed(&mut self, outside: &Outside) {
        self.unconnected.retain(|it| {
            let given = fstatat(&outside.proc, &*it.given_as, AtFlags::empty());
            given.is_ok_and(|given| given.st_ino == it.inode)
        });
    }

    pub fn note_server(&mut self, inode: u64) {
        self.unconnected.retain(|it| it.inode != inode);
        self.servers.insert(inode);
    }

    /// Fails with `WouldBlock` while the server's backlog is full.
    pub fn connect(&mut self, call: &Call, address: SocketAddr) -> io::Result<Answer> {
        let inode = call.socket_inode()?;
        let Some(place) = self.unconnected.iter().position(|it| it.inode == inode) else {
            let other = tied_socket(address.is_ipv6(), SockFlag::SOCK_NONBLOCK)?;
            self.connect_socket(&other, address)?;
            return call.replace_socket(&other);
        };
        self.connect_socket(&self.unconnected[place].socket, address)?;
        self.unconnected.remove(place);
        Ok(Answer::Return(0))
    }

    fn connect_socket(&self, socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
        let ip = address.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::ENETUNREACH.into());
        }
        let exit = self.exits.iter().find(|it| it.0 == SocketAddr::new(ip, address.port()));
        if let Some((proxy, (_, target))) = self.proxy.as_ref().zip(exit) {
            let far = pair_up(socket, address)?;
            return proxy_socket::hand_over(proxy, far.into(), target)
                .inspect_err(|_| reset(socket));
        }
        let listeners = listeners(address.port());
        if listeners.is_empty() || !listeners.iter().all(|it| self.servers.contains(it)) {
            return Err(Errno::ECONNREFUSED.into());
        }
        shake_hands(socket, address)
    }
}

/// Connects `near` to a new socket, which it gives. `meant` says which family `near` speaks.
fn pair_up(near: &OwnedFd, meant: SocketAddr) -> io::Result<TcpStream> {
    let ip: IpAddr =
        if meant.ip().to_canonical().is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { meant.ip() };
    let listener = TcpListener::bind((ip, 0))?;
    listener.set_nonblocking(true)?;
    let ip = match (ip, meant) {
        (IpAddr::V4(ip), SocketAddr::V6(_)) => ip.to_ipv6_mapped().into(),
        _ => ip,
    };
    shake_hands(near, (ip, listener.local_addr()?.port()).into())?;
    let own = TcpStream::from(near.try_clone()?).local_addr()?;
    match listener.accept() {
        Ok((far, peer)) if (peer.ip(), peer.port()) == (own.ip().to_canonical(), own.port()) => {
            Ok(far)
        }
        // Another program was quicker to the port.
        _ => {
            reset(near);
            Err(Errno::EAGAIN.into())
        }
    }
}

fn shake_hands(socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
    // Whether the socket blocks is up to the run, which must not hold the warden up.
    let connect = || socket::connect(socket.as_raw_fd(), &SockaddrStorage::from(address));
    match sys::interrupt_after(HANDSHAKE_MILLISECONDS, connect)? {
        Ok(()) | Err(Errno::EINPROGRESS | Errno::EINTR) => {}
        Err(errno) => return Err(errno.into()),
    }
    let mut pending = [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)];
    // A handshake left pending could end at whichever server has the port later.
    if poll(&mut pending, HANDSHAKE_MILLISECONDS) != Ok(1) {
        reset(socket);
        return Err(Errno::EAGAIN.into());
    }
    match getsockopt(socket, sockopt::SocketError)? {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// Has a socket be unconnected again.
fn reset(socket: &OwnedFd) {
    rustix::net::connect_unspec(socket).ok();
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
