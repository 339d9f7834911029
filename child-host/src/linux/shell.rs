//! The child host's way to its shell sandbox.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::keeper::{Excess, Exit};
use brood_protocol::link::{Codec, write_frame};
use futures_util::{SinkExt, StreamExt};
use nix::fcntl::{FcntlArg, fcntl};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::{sleep, timeout};
use tokio_util::codec::Framed;

use super::sys;

/// How long a command that was told to stop may take to be gone.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

const CHUNK_BYTES: usize = 64 << 10;

/// The most that one command may print, with what it leaves in the background.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exited(Exit),
    /// It was stopped, with all that it had started.
    Stopped,
    Failed(String),
}

pub struct Shell {
    keeper: OwnedFd,
    alarm: Arc<UnixStream>,
}

/// Counts one command's output.
struct Meter {
    bytes: u64,
    alarm: Arc<UnixStream>,
}

impl Meter {
    /// Past the limit this never returns, and the keeper stops the run.
    async fn count(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        if self.bytes > MAX_OUTPUT_BYTES {
            write_frame(&*self.alarm, &Excess::Output(MAX_OUTPUT_BYTES)).ok();
            std::future::pending().await
        }
    }
}

impl Shell {
    pub fn new(keeper: OwnedFd, alarm: OwnedFd) -> Self {
        Self { keeper, alarm: Arc::new(alarm.into()) }
    }

    /// Runs a command and hands its output to `take`. It is stopped after `limit`.
    pub async fn run(
        &self,
        command: &str,
        limit: Duration,
        mut take: impl FnMut(&[u8]),
    ) -> io::Result<Outcome> {
        let ((socket, theirs), (output, sink)) = (UnixStream::pair()?, io::pipe()?);
        sys::send_descriptors(self.keeper.as_fd(), &[theirs.into(), sink.into()])?;
        socket.set_nonblocking(true)?;
        let socket = tokio::net::UnixStream::from_std(socket)?;
        let mut socket = Framed::with_capacity(socket, Codec::<Outcome>::default(), 64);
        let mut output = pipe::Receiver::from_owned_fd(output.into())?;
        // If this fails, the answer says why.
        socket.send(command).await.ok();

        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let mut meter = Meter { bytes: 0, alarm: Arc::clone(&self.alarm) };
        let (mut open, mut answer, mut expiry) = (true, None, std::pin::pin!(sleep(limit)));
        while answer.is_none() {
            chunk.clear();
            tokio::select! {
                biased;
                answered = socket.next() => answer = Some(answered),
                () = &mut expiry => break,
                read = output.read_buf(&mut chunk), if open => {
                    open = read? > 0;
                    take(&chunk);
                    meter.count(chunk.len()).await;
                }
            }
        }
        if answer.is_none() {
            socket.get_mut().shutdown().await.ok();
            answer = timeout(STOP_PATIENCE, socket.next()).await.ok();
        }

        // All that the command wrote is in the pipe by now, so one read of the pipe's size takes
        // it, however fast a background process goes on writing.
        chunk.resize(fcntl(&output, FcntlArg::F_GETPIPE_SZ)?.unsigned_abs() as usize, 0);
        let length = nix::unistd::read(&output, &mut chunk).unwrap_or(0);
        take(&chunk[..length]);
        // Closing the pipe would kill a background process at its next write.
        tokio::spawn(async move {
            while let Ok(length @ 1..) = output.read(&mut chunk).await {
                meter.count(length).await;
            }
        });

        match answer {
            Some(Some(Ok(outcome))) => Ok(outcome),
            Some(_) => Ok(Outcome::Failed("the shell was killed".into())),
            None => Ok(Outcome::Failed("it timed out, and could not be stopped".into())),
        }
    }
}
