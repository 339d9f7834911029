//! Passes bytes between a sandbox's connection and a server's, without looking at them.

use std::io;
use std::sync::Arc;

use brood_protocol::hosts::Destination;
use tokio::io::AsyncWriteExt;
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

/// Returns when both sides have closed.
pub async fn join(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    let ((mut from_client, mut to_client), (from_server, mut to_server)) =
        (client.split(), server.split());
    let upload = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    let download = async {
        splice(from_server.as_ref(), to_client.as_ref()).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(upload, download).map(drop)
}
