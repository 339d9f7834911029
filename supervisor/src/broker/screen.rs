//! Turns a reply that cannot be read into an error for its call, which would otherwise wait in vain.

use std::sync::Arc;
use std::{fmt, io, mem};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

use crate::base::json::shape;

/// The last line that rmcp was given, until a message has come of it.
type Unparsed = Arc<Mutex<Option<Bytes>>>;

/// rmcp's transport over a server's pipes. Only a line that rmcp passes over is parsed again.
pub struct Screened<T> {
    transport: T,
    unparsed: Unparsed,
}

pub fn screened(
    stdout: impl AsyncRead + Send + Unpin,
    stdin: impl AsyncWrite + Send + Unpin + 'static,
) -> Screened<impl Transport<RoleClient, Error = io::Error>> {
    let screen = Screen::default();
    let unparsed = Arc::clone(&screen.unparsed);
    let lines = StreamReader::new(FramedRead::new(stdout, screen));
    Screened { transport: AsyncRwTransport::new_client(lines, stdin), unparsed }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Screened<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await;
        *self.unparsed.lock() = None;
        message
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}

#[derive(Default)]
struct Screen {
    searched: usize,
    /// Such a line is passed on as it comes, since rmcp refuses it without holding it.
    is_in_long_line: bool,
    unparsed: Unparsed,
}

impl Decoder for Screen {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, read: &mut BytesMut) -> io::Result<Option<Bytes>> {
        // rmcp reads on only when it is done with the line before.
        let passed_over = self.unparsed.lock().take();
        if let Some(error) = passed_over.and_then(|line| substitute(&line)) {
            return Ok(Some(error));
        }
        let from = mem::take(&mut self.searched);
        if let Some(end) = memchr::memchr(b'\n', &read[from..]) {
            let line = read.split_to(from + end + 1).freeze();
            if mem::take(&mut self.is_in_long_line) {
                return Ok(Some(line));
            }
            *self.unparsed.lock() = Some(line.clone());
            return Ok(Some(if check_size(&line).is_ok() { line } else { "\n".into() }));
        }
        self.is_in_long_line |= read.len() > DEFAULT_MAX_LINE_LENGTH;
        if self.is_in_long_line && !read.is_empty() {
            return Ok(Some(read.split().freeze()));
        }
        self.searched = read.len();
        Ok(None)
    }

    fn decode_eof(&mut self, read: &mut BytesMut) -> io::Result<Option<Bytes>> {
        self.decode(read)
    }
}

/// The line to pass on in place of this one, if this is a faulty reply to a known request.
pub fn substitute(line: &[u8]) -> Option<Bytes> {
    let fault = check(line).err()?;
    let mut envelope = Envelope::default();
    // It stops at the fault, and what came before may be enough.
    serde_json::Deserializer::from_slice(line).deserialize_map(&mut envelope).ok();
    let id = envelope.id.filter(|_| envelope.is_reply)?;
    let error = ErrorData::parse_error(format!("its reply cannot be read: {fault}"), None);
    let json = serde_json::to_string(&ServerJsonRpcMessage::error(error, Some(id))).ok()?;
    Some((json + "\n").into())
}

/// Gives back JSON that is not too large to parse.
pub fn check_size(json: &[u8]) -> Result<&[u8], String> {
    shape::check_values(json).map(|()| json).map_err(|excess| format!("it is {excess}"))
}

fn check(line: &[u8]) -> Result<(), String> {
    let message: Value =
        serde_json::from_slice(check_size(line)?).map_err(|error| error.to_string())?;
    let error = &message["error"];
    if message["jsonrpc"].is_string() && !error.is_null() && ErrorData::deserialize(error).is_err()
    {
        return Err(format!("its error is {error}"));
    }
    Ok(())
}

#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    is_reply: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut message: A) -> Result<(), A::Error> {
        while let Some(key) = message.next_key::<String>()? {
            self.is_reply |= key == "result" || key == "error";
            if key == "id" {
                self.id = message.next_value()?;
            } else {
                message.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
