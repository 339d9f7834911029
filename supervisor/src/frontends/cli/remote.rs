//! The live supervisors that share this state directory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Initialize, Method};
use brood_protocol::client::Client;
use futures_util::future::join_all;
use tokio_util::task::AbortOnDropHandle;

use super::text;
use crate::base::places::Places;
use crate::root;

/// A supervisor that is stopped, as by Ctrl-Z, accepts a connection and never answers.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Supervisors {
    places: Places,
    known: HashMap<PathBuf, Standing>,
}

enum Standing {
    Answered(Client),
    /// Its greeting is still open, so it is waited for only once.
    Silent(AbortOnDropHandle<Option<Client>>),
}

impl Supervisors {
    pub fn new(places: Places) -> Self {
        Self { places, known: HashMap::new() }
    }

    /// A client of each one that answers now.
    pub async fn current(&mut self) -> Vec<Client> {
        let sockets = root::live_sockets(&self.places).into_iter();
        let checked = join_all(sockets.map(|socket| check(self.known.remove(&socket), socket)));
        let checked: Vec<_> = checked.await.into_iter().flatten().collect();
        let clients = checked.iter().filter_map(|(_, standing)| match standing {
            Standing::Answered(client) => Some(client.clone()),
            Standing::Silent(_) => None,
        });
        let clients = clients.collect();
        self.known = checked.into_iter().collect();
        clients
    }
}

async fn check(before: Option<Standing>, socket: PathBuf) -> Option<(PathBuf, Standing)> {
    let greet = |known| AbortOnDropHandle::new(tokio::spawn(greet(known, socket.clone())));
    let mut greeting = match before {
        Some(Standing::Silent(greeting)) if !greeting.is_finished() => {
            return Some((socket, Standing::Silent(greeting)));
        }
        Some(Standing::Silent(greeting)) => greeting,
        Some(Standing::Answered(client)) => greet(Some(client)),
        None => greet(None),
    };
    let Ok(greeted) = tokio::time::timeout(PATIENCE, &mut greeting).await else {
        text::tell(format!("brood: the supervisor on {} does not answer", socket.display()));
        return Some((socket, Standing::Silent(greeting)));
    };
    Some((socket, Standing::Answered(greeted.ok()??)))
}

async fn greet(known: Option<Client>, socket: PathBuf) -> Option<Client> {
    let client = match known {
        Some(client) => client,
        None => Client::connect(&socket).await.ok()?.0,
    };
    client.call(Initialize::default()).await.ok().map(|_| client)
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
