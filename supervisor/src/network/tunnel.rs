//! Passes bytes between a sandbox's connection and a server's, without looking at them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use brood_protocol::hosts::Destination;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;

use super::Gate;
use super::route::{self, Failure, Purpose};
use crate::base::os::splice;

/// Serves a connection that was made to a listed port of the machine's loopback.
pub async fn forward(client: TcpStream, to: Destination, gate: Arc<dyn Gate>) {
    client.set_nodelay(true).ok();
    let dial = async {
        let route =
            route::check(&*gate, &to, Purpose { is_tls: false, is_redirect: false }).await?;
        route.dial().await.map_err(|error| Failure::Unreachable(to.clone(), error))
    };
    match dial.await {
        // Either side sees a failure as the end of its connection.
        Ok(server) => drop(join(client, server).await),
        Err(Failure::Refused(..)) => {}
        Err(failure @ Failure::Unreachable(..)) => gate.explain(failure.to_string()),
    }
}

/// Serves a connection that was made to the run's own gateway, which needs no leave.
pub async fn to_gateway(client: TcpStream, gateway: SocketAddr) {
    if let Ok(server) = TcpStream::connect(gateway).await {
        client.set_nodelay(true).and(server.set_nodelay(true)).ok();
        join(client, server).await.ok();
    }
}

/// Returns when both sides have closed. A reset is passed on, or a cut download would look whole.
pub async fn join(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    let ((mut from_client, mut to_client), (from_server, mut to_server)) =
        (client.split(), server.split());
    let upload = async {
        let copied = copy(&mut from_client, &mut to_server).await;
        to_server.shutdown().await.ok();
        // A server that refuses an upload midway has an answer, which the client is still to get.
        if copied.is_err() {
            copy(&mut from_client, &mut sink()).await?;
        }
        Ok(())
    };
    let download = async {
        splice(from_server.as_ref(), to_client.as_ref()).await?;
        to_client.shutdown().await
    };
    let joined = tokio::try_join!(upload, download).map(drop);
    if joined.is_err() {
        client.set_zero_linger().and(server.set_zero_linger())?;
    }
    joined
}
