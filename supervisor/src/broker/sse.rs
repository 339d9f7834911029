//! The HTTP+SSE transport of 2024-11-05: one stream from the server, and a POST for each message.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Url;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::StreamableHttpClient;
use tokio::time::timeout;

use super::http_client::{Events, Headers, HttpError};

/// A server names its endpoint at once. One that speaks streamable HTTP never does.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct SseTransport<C> {
    client: C,
    headers: Headers,
    endpoint: Arc<str>,
    events: Events,
}

impl<C: StreamableHttpClient<Error = reqwest::Error>> SseTransport<C> {
    pub async fn open(client: C, url: &Url, headers: Headers) -> Result<Self, HttpError> {
        let stream = client.get_stream(url.as_str().into(), None, None, None, headers.clone());
        let mut events = stream.await?;
        let named = async {
            loop {
                let event = events.next().await?.ok()?;
                if event.event.as_deref() == Some("endpoint") {
                    return url.join(event.data?.trim()).ok();
                }
            }
        };
        let unusable = |why: &'static str| HttpError::UnexpectedServerResponse(why.into());
        let endpoint = timeout(ENDPOINT_TIMEOUT, named).await.ok().flatten();
        let endpoint = endpoint.ok_or_else(|| unusable("its stream names no endpoint"))?;
        // Any header may be a credential.
        if endpoint.origin() != url.origin() {
            return Err(unusable("its stream names an endpoint at another origin"));
        }
        Ok(Self { client, headers, endpoint: endpoint.as_str().into(), events })
    }
}

impl<C: StreamableHttpClient<Error = reqwest::Error>> Transport<RoleClient> for SseTransport<C> {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (client, endpoint, headers) =
            (self.client.clone(), Arc::clone(&self.endpoint), self.headers.clone());
        async move { client.post_message(endpoint, message, None, None, headers).await.map(drop) }
    }

    /// A session ends with its stream, so the stream is not opened again here.
    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = event.data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}
