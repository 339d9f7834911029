//! One sandbox's HTTP proxy: it takes the connections that the sandbox hands over.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use brood_child_host::os::proxy_socket::{self, Handed, Target};
use brood_protocol::keeper::SandboxSpec;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Gate, relay, tunnel};

/// Further ones wait, so that one sandbox cannot use up the supervisor's descriptors.
const MAX_CONNECTIONS: usize = 256;

/// As when descriptors have run out.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// tokio has no type for a packet socket, and this one only polls it.
pub type ProxySocket = UnixStream;

/// Dropping it ends all its connections.
pub struct Proxy {
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Gives `sandbox` a proxy. The descriptor goes to its keeper, after all the others.
    pub fn start(sandbox: &mut SandboxSpec, gate: Arc<dyn Gate>) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = proxy_socket::pair()?;
        let ours = ProxySocket::from_std(ours.into())?;
        sandbox.has_proxy = true;
        Ok((
            Self {
                _task: AbortOnDropHandle::new(tokio::spawn(serve(ours, gate, sandbox.gateway))),
            },
            theirs,
        ))
    }
}

async fn serve(socket: ProxySocket, gate: Arc<dyn Gate>, gateway: Option<SocketAddr>) {
    take_connections(socket, |stream, target| {
        let gate = Arc::clone(&gate);
        async move {
            match (target, gateway) {
                (Target::Proxy, _) => relay::serve(stream, gate).await,
                (Target::Forward(to), _) => tunnel::forward(stream, to, gate).await,
                (Target::Gateway, Some(gateway)) => tunnel::to_gateway(stream, gateway).await,
                (Target::Gateway, None) => {}
            }
        }
    })
    .await;
}

/// Has `handle` serve each connection that a sandbox hands over, until the sandbox is gone.
pub async fn take_connections<F: Future<Output = ()> + Send + 'static>(
    socket: ProxySocket,
    handle: impl Fn(TcpStream, Target) -> F,
) {
    let (mut listeners, mut connections) = (Vec::new(), JoinSet::new());
    loop {
        let has_room = connections.len() < MAX_CONNECTIONS;
        tokio::select! {
            Some(_) = connections.join_next() => {}
            next = next_connection(&socket, &mut listeners), if has_room => match next {
                Ok(Some((stream, target))) => drop(connections.spawn(handle(stream, target))),
                Ok(None) => return,
                Err(error) => {
                    tracing::warn!("a proxy cannot take a connection: {error}");
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            },
        }
    }
}

/// Gives `None` once the sandbox is gone. It is safe to cancel.
async fn next_connection(
    socket: &ProxySocket,
    listeners: &mut Vec<(TcpListener, Target)>,
) -> io::Result<Option<(TcpStream, Target)>> {
    loop {
        let accept = poll_fn(|context| {
            for (listener, target) in &*listeners {
                if let Poll::Ready(accepted) = listener.poll_accept(context) {
                    return Poll::Ready(accepted.map(|(stream, _)| (stream, target.clone())));
                }
            }
            Poll::Pending
        });
        let receive = socket.async_io(Interest::READABLE, || proxy_socket::receive(socket.as_fd()));
        let handed = tokio::select! {
            accepted = accept => return accepted.map(Some),
            handed = receive => handed?,
        };
        match handed {
            None => return Ok(None),
            Some((Handed::Connection(stream), target)) => {
                stream.set_nonblocking(true)?;
                return Ok(Some((TcpStream::from_std(stream)?, target)));
            }
            Some((Handed::Listener(new), target)) => {
                // A sandbox that is made again has new ones, and sends the proxy's first.
                if matches!(target, Target::Proxy) {
                    listeners.clear();
                }
                new.set_nonblocking(true)?;
                listeners.push((TcpListener::from_std(new)?, target));
            }
        }
    }
}
