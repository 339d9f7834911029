//! Carries a sandbox's connections from its Pod to the supervisor's proxy, which checks them as it
//! does any other, and a runner's to its gateway.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use brood_child_host::os::proxy_socket::{self, Target};
use brood_protocol::link::Codec;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, FramedWrite};

use super::link::{Link, Substream};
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
pub async fn receive(
    link: Link,
    proxy: Option<OwnedFd>,
    gateway: Option<SocketAddr>,
) -> io::Result<()> {
    let proxy = proxy.map(|it| ProxySocket::from_std(it.into())).transpose()?.map(Arc::new);
    let mut tunnels = JoinSet::new();
    loop {
        tunnels.spawn(pass_on(link.accept().await?, proxy.clone(), gateway));
        while tunnels.try_join_next().is_some() {}
    }
}

async fn pass_on(
    mut stream: Substream,
    proxy: Option<Arc<ProxySocket>>,
    gateway: Option<SocketAddr>,
) -> io::Result<()> {
    let mut start =
        FramedRead::new((&mut stream).take(MAX_TARGET_BYTES), Codec::<Target>::default());
    let target = start.next().await.and_then(Result::ok).ok_or(io::ErrorKind::InvalidData)?;
    let mut near = match (&target, gateway, proxy) {
        (Target::Gateway, Some(gateway), _) => TcpStream::connect(gateway).await?,
        (_, _, Some(proxy)) => {
            let (near, far) = loopback_pair().await?;
            let hand_over = || proxy_socket::hand_over(&*proxy, far.try_clone()?, &target);
            proxy.async_io(Interest::WRITABLE, hand_over).await?;
            near
        }
        (_, _, None) => return Ok(()),
    };
    near.set_nodelay(true)?;
    near.write_all(start.read_buffer()).await?;
    copy_bidirectional(&mut near, &mut stream).await.map(drop)
}

/// The proxy takes only TCP connections.
async fn loopback_pair() -> io::Result<(TcpStream, OwnedFd)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let near = TcpStream::connect(listener.local_addr()?).await?;
    loop {
        // Another user of this machine may have connected first.
        let (far, peer) = listener.accept().await?;
        if peer == near.local_addr()? {
            return Ok((near, far.into_std()?.into()));
        }
    }
}
