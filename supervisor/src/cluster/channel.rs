//! Frames on one stream of a link, with files between them.

use std::fs::File;
use std::io::{self, Seek};

use brood_protocol::link::Codec;
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_buf};
use tokio_util::codec::Framed;

use super::link::Substream;

const FRAME_BUFFER_BYTES: usize = 256;
const FILE_BUFFER_BYTES: usize = 256 << 10;

pub struct Channel<In>(Framed<Substream, Codec<In>>);

impl<In: DeserializeOwned> Channel<In> {
    pub fn new(stream: Substream) -> Self {
        Self(Framed::with_capacity(stream, Codec::default(), FRAME_BUFFER_BYTES))
    }

    pub async fn send(&mut self, frame: impl Serialize) -> io::Result<()> {
        self.0.send(frame).await.map_err(io::Error::other)
    }

    /// It is safe to cancel.
    pub async fn receive(&mut self) -> io::Result<In> {
        self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)
    }

    /// Says that nothing more will be sent.
    pub async fn finish(&mut self) {
        self.0.get_mut().shutdown().await.ok();
    }

    /// Discards all that arrives, until the stream ends.
    pub async fn drain(&mut self) {
        tokio::io::copy(self.0.get_mut(), &mut tokio::io::sink()).await.ok();
    }

    /// Sends the first `bytes` of a file. An earlier frame must have told their number.
    pub async fn send_file(&mut self, mut file: File, bytes: u64) -> io::Result<()> {
        file.rewind()?;
        copy_exactly(tokio::fs::File::from_std(file), self.0.get_mut(), bytes).await
    }

    pub async fn receive_file(&mut self, file: &File, bytes: u64) -> io::Result<()> {
        let buffer = self.0.read_buffer_mut();
        let early = buffer.split_to(buffer.len().min(bytes.try_into().unwrap_or(usize::MAX)));
        let mut target = tokio::fs::File::from_std(file.try_clone()?);
        copy_exactly(AsyncReadExt::chain(&early[..], self.0.get_mut()), &mut target, bytes).await
    }
}

async fn copy_exactly(
    from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    bytes: u64,
) -> io::Result<()> {
    let mut from = BufReader::with_capacity(FILE_BUFFER_BYTES, from.take(bytes));
    if copy_buf(&mut from, to).await? < bytes {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}
