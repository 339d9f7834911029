//! A sandbox's one way out: a socket on which it hands connections to the supervisor's proxy.
//!
//! Commands connect to [`ADDRESS`]. With namespaces, a listener there is made inside the sandbox and
//! handed over. Without them nothing listens there, so no other user can borrow the proxy. The
//! warden answers each such `connect` with one end of a new connection, and hands over the other.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, SockFlag, SockType, SockaddrStorage, getsockopt, socketpair, sockopt,
};

use super::sys::{receive_descriptors, send_descriptors};

/// Its port is above those that the kernel gives out.
pub const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61080));

pub enum Handed {
    Listener(TcpListener),
    Connection(TcpStream),
}

/// Neither end blocks, so a busy proxy never holds up a warden.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    Ok(socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?)
}

/// Gives `None` once the sandbox is gone.
pub fn receive(socket: BorrowedFd<'_>) -> io::Result<Option<Handed>> {
    let Some(mut sent) = receive_descriptors(socket)? else { return Ok(None) };
    let handed = sent.pop().ok_or(Errno::EMFILE)?;
    Ok(Some(match getsockopt(&handed, sockopt::AcceptConn)? {
        true => Handed::Listener(handed.into()),
        false => Handed::Connection(handed.into()),
    }))
}

/// For a process in a network namespace of its own.
pub(super) fn hand_over_listener(socket: &OwnedFd) -> io::Result<()> {
    send_descriptors(socket.as_fd(), &[TcpListener::bind(ADDRESS)?.into()])
}

/// Gives the command's end of a new connection. Fails with `WouldBlock` while the proxy is busy.
pub(super) fn hand_over_connection(socket: &OwnedFd, near: OwnedFd) -> io::Result<OwnedFd> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    match socket::connect(near.as_raw_fd(), &SockaddrStorage::from(listener.local_addr()?)) {
        Ok(()) | Err(Errno::EINPROGRESS) => {}
        Err(errno) => return Err(errno.into()),
    }
    let near = TcpStream::from(near);
    listener.set_nonblocking(true)?;
    let (far, peer) = listener.accept()?;
    // Another program may have been quicker to the port.
    if peer != near.local_addr()? {
        return Err(Errno::EAGAIN.into());
    }
    near.set_nodelay(true)?;
    send_descriptors(socket.as_fd(), &[far.into()])?;
    Ok(near.into())
}
