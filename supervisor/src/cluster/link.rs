//! The one connection to a Pod, which carries many streams. Either end closes it after a silence.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::sync::CancellationToken;
use yamux::{Config, Connection, DEFAULT_CREDIT, Mode};

use crate::launcher::Stream;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// A Pod that has heard nothing for so long ends itself.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(30);

const LOSS_PATIENCE: Duration = Duration::from_secs(1);

/// A proxy's connections, and a few more.
const MAX_STREAMS: usize = 300;

/// What a Pod can make the supervisor hold, beyond each stream's first window.
const EXTRA_WINDOW_BYTES: usize = 16 << 20;

pub type Substream = Compat<yamux::Stream>;

type Openings = mpsc::UnboundedReceiver<oneshot::Sender<Substream>>;

/// It closes when its last clone is dropped.
#[derive(Clone)]
pub struct Link {
    openings: mpsc::UnboundedSender<oneshot::Sender<Substream>>,
    /// The streams that the other end opens, in its order.
    incoming: Arc<Mutex<mpsc::UnboundedReceiver<Substream>>>,
    closed: CancellationToken,
}

impl Link {
    /// The supervisor's end. `owner` is kept for as long as `stream` is in use.
    pub fn to_pod(stream: impl Stream, owner: impl Send + 'static) -> Self {
        let link = Self::new(stream, Mode::Client, owner);
        let heartbeat = link.open();
        link.close_after(async move {
            let mut heartbeat = heartbeat.await?;
            loop {
                // The first byte is the one that `open` sent.
                timeout(SILENCE_LIMIT, heartbeat.read_u8()).await??;
                sleep(HEARTBEAT_INTERVAL).await;
                heartbeat.write_u8(0).await?;
            }
        });
        link
    }

    /// The Pod's end.
    pub async fn to_supervisor(stream: impl Stream) -> io::Result<Self> {
        let link = Self::new(stream, Mode::Server, ());
        let mut heartbeat = timeout(SILENCE_LIMIT, link.accept()).await??;
        link.close_after(async move {
            loop {
                heartbeat.write_u8(0).await?;
                timeout(SILENCE_LIMIT, heartbeat.read_u8()).await??;
            }
        });
        Ok(link)
    }

    fn new(stream: impl Stream, mode: Mode, owner: impl Send + 'static) -> Self {
        let mut config = Config::default();
        config.set_max_num_streams(MAX_STREAMS);
        config.set_max_connection_receive_window(Some(
            MAX_STREAMS * DEFAULT_CREDIT as usize + EXTRA_WINDOW_BYTES,
        ));
        let connection = Connection::new(stream.compat(), config, mode);
        let ((openings, opened), (accepted, incoming)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let incoming = Arc::new(Mutex::new(incoming));
        let link = Self { openings, incoming, closed: CancellationToken::new() };
        link.close_after(async move {
            let _owner = owner;
            carry(connection, opened, accepted).await.map_err(io::Error::other)
        });
        link
    }

    /// Does `work` until the link closes, and closes the link if `work` ends first.
    fn close_after(&self, work: impl Future<Output = io::Result<()>> + Send + 'static) {
        let closed = self.closed.clone();
        tokio::spawn(async move {
            let mut work = std::pin::pin!(work);
            closed.run_until_cancelled(&mut work).await;
            // Before `work` is dropped, so that whoever sees a stream end can tell why.
            closed.cancel();
        });
    }

    /// The other end must [`Self::accept`] it.
    pub fn open(&self) -> impl Future<Output = io::Result<Substream>> + use<> {
        let (reply, opened) = oneshot::channel();
        self.openings.send(reply).ok();
        async move {
            let mut stream: Substream = opened.await.map_err(|_| closed())?;
            // yamux announces a stream only with its first byte.
            stream.write_u8(0).await?;
            Ok(stream)
        }
    }

    pub async fn accept(&self) -> io::Result<Substream> {
        let mut stream = self.incoming.lock().await.recv().await.ok_or_else(closed)?;
        stream.read_u8().await?;
        Ok(stream)
    }

    /// Ends the streams that the other end has opened, and that nobody has accepted.
    pub async fn refuse_waiting(&self) {
        let mut incoming = self.incoming.lock().await;
        while incoming.try_recv().is_ok() {}
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    /// For after a failure. A dying Pod's streams may end a moment before its link does.
    pub async fn is_lost(&self) -> bool {
        timeout(LOSS_PATIENCE, self.closed()).await.is_ok()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

/// yamux moves bytes only while it is polled for inbound streams.
async fn carry(
    mut connection: Connection<Compat<impl Stream>>,
    mut openings: Openings,
    accepted: mpsc::UnboundedSender<Substream>,
) -> yamux::Result<()> {
    let mut opening = None;
    poll_fn(|context| {
        loop {
            if opening.is_none() {
                match openings.poll_recv(context) {
                    Poll::Ready(None) => return Poll::Ready(Ok(())),
                    Poll::Ready(next) => opening = next,
                    Poll::Pending => {}
                }
            }
            if opening.is_some()
                && let Poll::Ready(stream) = connection.poll_new_outbound(context)?
                && let Some(reply) = opening.take()
            {
                reply.send(stream.compat()).ok();
                continue;
            }
            match std::task::ready!(connection.poll_next_inbound(context)?) {
                Some(stream) => drop(accepted.send(stream.compat())),
                None => return Poll::Ready(Ok(())),
            }
        }
    })
    .await
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the link has closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn streams_arrive_in_order_and_end_with_the_link() -> io::Result<()> {
        let (ours, theirs) = tokio::io::duplex(64);
        let link = Link::to_pod(ours, ());
        let far = Link::to_supervisor(theirs).await?;
        let (mut first, mut second) = (link.open().await?, link.open().await?);
        second.write_u8(2).await?;
        first.write_u8(1).await?;
        let (mut one, mut two) = (far.accept().await?, far.accept().await?);
        assert_eq!((one.read_u8().await?, two.read_u8().await?), (1, 2));
        drop(link);
        far.closed().await;
        assert!(one.read_u8().await.is_err());
        Ok(())
    }
}
