//! The live supervisors that share this state directory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Initialize, Method};
use brood_protocol::client::Client;
use futures_util::future::join_all;

use super::text;
use crate::places::Places;
use crate::presence;

/// A supervisor that is stopped, as by Ctrl-Z, accepts a connection and never answers.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Supervisors {
    places: Places,
    connected: HashMap<PathBuf, Client>,
}

impl Supervisors {
    pub fn new(places: Places) -> Self {
        Self { places, connected: HashMap::new() }
    }

    /// A client of each one that answers now.
    pub async fn current(&mut self) -> Vec<Client> {
        let sockets = presence::live_sockets(&self.places);
        let answered = join_all(
            sockets.into_iter().map(|socket| greet(self.connected.remove(&socket), socket)),
        )
        .await;
        let answered: Vec<_> = answered.into_iter().flatten().collect();
        self.connected = answered.iter().cloned().collect();
        answered.into_iter().map(|(_, client)| client).collect()
    }
}

async fn greet(known: Option<Client>, socket: PathBuf) -> Option<(PathBuf, Client)> {
    let greeted = async {
        let client = match known {
            Some(client) => client,
            None => Client::connect(&socket).await.ok()?.0,
        };
        client.call(Initialize::default()).await.ok().map(|_| client)
    };
    let greeted = tokio::time::timeout(PATIENCE, greeted).await;
    let silent = |_: &_| {
        text::tell(format!("brood: the supervisor on {} does not answer", socket.display()))
    };
    let client = greeted.inspect_err(silent).ok()??;
    Some((socket, client))
}

/// Makes a request of whichever supervisor owns what it names, or else of `fallback`.
pub async fn call_owner<M: Method + Clone>(
    places: &Places,
    fallback: &Client,
    request: M,
) -> Result<M::Result, Error> {
    for supervisor in Supervisors::new(places.clone()).current().await {
        match supervisor.call(request.clone()).await {
            Err(Error {
                code: ErrorCode::NotOwner | ErrorCode::UnknownApproval | ErrorCode::Disconnected,
                ..
            }) => {}
            answer => return answer,
        }
    }
    fallback.call(request).await
}
