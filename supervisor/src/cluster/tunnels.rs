//! Carries a sandbox's connections from its Pod to the supervisor's proxy, which checks them as it
//! does any other.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use brood_child_host::os::proxy_socket::{self, Target};
use brood_protocol::link::Codec;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, FramedWrite};

use super::link::{Incoming, Link, Substream, accept};
use crate::network::{self, ProxySocket};

/// Enough for a frame with any host's name.
const MAX_TARGET_BYTES: u64 = 512;

/// The Pod's side. It takes what a sandbox hands over on `socket`.
pub async fn send(socket: ProxySocket, link: Link) {
    network::take_connections(socket, |mut connection, target| {
        let opening = link.open();
        async move {
            let carry = async {
                let mut stream = opening.await?;
                FramedWrite::new(&mut stream, Codec::<()>::default())
                    .send(target)
                    .await
                    .map_err(io::Error::other)?;
                connection.set_nodelay(true)?;
                copy_bidirectional(&mut connection, &mut stream).await
            };
            carry.await.ok();
        }
    })
    .await;
}

/// The supervisor's side. It hands each connection over on `proxy`, as a sandbox here would.
pub async fn receive(mut incoming: Incoming, proxy: OwnedFd) -> io::Result<()> {
    let (proxy, mut tunnels) = (Arc::new(ProxySocket::from_std(proxy.into())?), JoinSet::new());
    loop {
        tunnels.spawn(hand_over(accept(&mut incoming).await?, Arc::clone(&proxy)));
        while tunnels.try_join_next().is_some() {}
    }
}

async fn hand_over(mut stream: Substream, proxy: Arc<ProxySocket>) -> io::Result<()> {
    let mut start =
        FramedRead::new((&mut stream).take(MAX_TARGET_BYTES), Codec::<Target>::default());
    let target = start.next().await.and_then(Result::ok).ok_or(io::ErrorKind::InvalidData)?;
    let (mut near, far) = loopback_pair().await?;
    proxy
        .async_io(Interest::WRITABLE, || {
            proxy_socket::hand_over(&*proxy, far.try_clone()?, &target)
        })
        .await?;
    drop(far);
    near.write_all(start.read_buffer()).await?;
    copy_bidirectional(&mut near, &mut stream).await.map(drop)
}

/// The proxy takes only TCP connections.
async fn loopback_pair() -> io::Result<(TcpStream, OwnedFd)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let near = TcpStream::connect(listener.local_addr()?).await?;
    near.set_nodelay(true)?;
    loop {
        // Another user of this machine may have connected first.
        let (far, peer) = listener.accept().await?;
        if peer == near.local_addr()? {
            return Ok((near, far.into_std()?.into()));
        }
    }
}
