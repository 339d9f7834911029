//! The live supervisors that share this state directory.

use std::time::Duration;

use brood_protocol::api::{Error, ErrorCode, Initialize, Method};
use brood_protocol::client::Client;
use futures_util::future::join_all;

use super::text;
use crate::places::Places;
use crate::presence;

/// A supervisor that is stopped, as by Ctrl-Z, accepts a connection and never answers.
const PATIENCE: Duration = Duration::from_secs(3);

/// A client of each one that answers.
pub async fn supervisors(places: &Places) -> Vec<Client> {
    let connect = async |socket: std::path::PathBuf| {
        let greeted = async {
            let (client, _) = Client::connect(&socket).await.ok()?;
            client.call(Initialize::default()).await.ok().map(|_| client)
        };
        let greeted = tokio::time::timeout(PATIENCE, greeted).await;
        greeted
            .inspect_err(|_| {
                text::tell(format!("brood: the supervisor on {} does not answer", socket.display()))
            })
            .ok()?
    };
    join_all(presence::live_sockets(places).into_iter().map(connect))
        .await
        .into_iter()
        .flatten()
        .collect()
}

/// Makes a request of whichever supervisor owns what it names, or else of `fallback`.
pub async fn call_owner<M: Method + Clone>(
    places: &Places,
    fallback: &Client,
    request: M,
) -> Result<M::Result, Error> {
    for supervisor in supervisors(places).await {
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
