//! Joins a WebSocket to a supervisor's socket, and understands none of what passes.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use brood_protocol::api::MAX_LINE_BYTES;
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::Site;
use crate::root;

const SUBPROTOCOL: &str = "brood";

#[derive(Deserialize)]
pub struct Target {
    socket: PathBuf,
}

pub async fn connect(
    State(site): State<Arc<Site>>,
    Query(Target { socket }): Query<Target>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, StatusCode> {
    if !root::live_sockets(&site.places).contains(&socket) {
        return Err(StatusCode::NOT_FOUND);
    }
    let supervisor = UnixStream::connect(socket).await.map_err(|_| StatusCode::NOT_FOUND)?;
    let upgrade = upgrade.protocols([SUBPROTOCOL]).max_message_size(MAX_LINE_BYTES);
    Ok(upgrade.on_upgrade(|page| carry(page, supervisor)))
}

async fn carry(page: WebSocket, supervisor: UnixStream) {
    let ((mut to_page, mut from_page), (reader, mut writer)) =
        (page.split(), supervisor.into_split());
    let down = async {
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await
            && to_page.send(Message::text(line)).await.is_ok()
        {}
    };
    let up = async {
        while let Some(Ok(message)) = from_page.next().await {
            if let Message::Text(line) = message
                && writer.write_all(format!("{line}\n").as_bytes()).await.is_err()
            {
                return;
            }
        }
    };
    tokio::select! {
        () = down => {}
        () = up => {}
    }
}
