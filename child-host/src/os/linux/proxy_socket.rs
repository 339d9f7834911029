//! A sandbox's one way out: a socket on which it hands connections to the supervisor's proxy.
//!
//! Commands connect to [`ADDRESS`], or to a port of the machine's loopback that is listed. With
//! namespaces, a listener for each is made inside the sandbox and handed over. Without them nothing
//! listens for the proxy, so no other user can borrow it. The warden answers each such `connect`
//! with one end of a new connection, and hands over the other.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use brood_protocol::hosts::{Destination, HostName};
use brood_protocol::keeper::SandboxSpec;
use brood_protocol::link::{read_frame, write_frame};
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, getsockopt, socketpair, sockopt};

use super::sys::{receive_packet, send_packet};

/// Its port is above those that the kernel gives out.
pub const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61080));

/// Enough for a frame with any host's name.
const PACKET_BYTES: usize = 512;

pub enum Handed {
    Listener(TcpListener),
    Connection(TcpStream),
}

/// Where the connections to one address go.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Target {
    /// They speak to the proxy.
    Proxy,
    /// They are passed on as they are, to this server of the machine's.
    Forward(Destination),
    /// The same, to the run's own gateway.
    Gateway,
}

/// Neither end blocks, so a busy proxy never holds up a warden.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    Ok(socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?)
}

/// Gives `None` once the sandbox is gone.
pub fn receive(socket: BorrowedFd<'_>) -> io::Result<Option<(Handed, Target)>> {
    let mut packet = [0; PACKET_BYTES];
    let Some(mut sent) = receive_packet(socket, &mut packet)? else { return Ok(None) };
    let handed = sent.pop().ok_or(Errno::EMFILE)?;
    let handed = match getsockopt(&handed, sockopt::AcceptConn)? {
        true => Handed::Listener(handed.into()),
        false => Handed::Connection(handed.into()),
    };
    Ok(Some((handed, read_frame(&packet[..]).map_err(io::Error::other)?)))
}

/// The addresses that lead out of a sandbox, the proxy's first.
pub(super) fn exits(spec: &SandboxSpec) -> Vec<(SocketAddr, Target)> {
    let mut exits = vec![(ADDRESS, Target::Proxy)];
    exits.extend(spec.gateway.map(|address| (address, Target::Gateway)));
    let on_loopback = spec.confinement.hosts.listed().filter(|host| host.name().is_loopback());
    for to in on_loopback.flat_map(|host| host.destinations()) {
        let addresses: &[IpAddr] = match &to.name {
            HostName::Address(address) => &[*address],
            HostName::Domain(_) => &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        };
        exits.extend(
            addresses.iter().map(|ip| ((*ip, to.port).into(), Target::Forward(to.clone()))),
        );
    }
    exits
}

/// For a process in a network namespace of its own.
pub(super) fn hand_over_listeners(socket: &OwnedFd, spec: &SandboxSpec) -> io::Result<()> {
    for (address, target) in exits(spec) {
        match (TcpListener::bind(address), &target) {
            (Ok(listener), _) => hand_over(socket, listener.into(), &target)?,
            (Err(error), Target::Proxy | Target::Gateway) => return Err(error),
            // It is listed twice, or the machine has no IPv6.
            (Err(_), Target::Forward(_)) => {}
        }
    }
    Ok(())
}

/// Fails with `WouldBlock` while the proxy is busy.
pub fn hand_over(socket: impl AsFd, handed: OwnedFd, target: &Target) -> io::Result<()> {
    let mut packet = Vec::new();
    write_frame(&mut packet, target).map_err(io::Error::other)?;
    send_packet(socket.as_fd(), &packet, &[handed])
}
