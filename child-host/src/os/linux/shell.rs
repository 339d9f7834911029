//! The child host's way to its shell sandbox.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use brood_protocol::keeper::{CommandOrders, Exit};
use brood_protocol::link::Codec;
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
pub const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// What a sandbox is asked to start.
#[derive(Serialize, Deserialize)]
pub enum Launch {
    /// A line for bash, in the run's working directory.
    Shell(String),
    Program(CommandOrders),
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exited(Exit),
    /// It was stopped, with all that it had started.
    Stopped,
    /// The same, because it printed more than [`MAX_OUTPUT_BYTES`].
    Flooded,
    Failed(String),
}

pub struct Shell {
    keeper: OwnedFd,
}

impl Shell {
    pub fn new(keeper: OwnedFd) -> Self {
        Self { keeper }
    }

    /// Runs a command and hands its output to `take`. It is stopped after `limit`, or a flood.
    pub async fn run(
        &self,
        command: &str,
        limit: Duration,
        mut take: impl FnMut(&[u8]),
    ) -> io::Result<Outcome> {
        let ((socket, theirs), (output, sink)) = (UnixStream::pair()?, io::pipe()?);
        sys::send_descriptors(
            self.keeper.as_fd(),
            &[theirs.into(), sink.try_clone()?.into(), sink.into()],
        )?;
        socket.set_nonblocking(true)?;
        let socket = tokio::net::UnixStream::from_std(socket)?;
        let mut socket = Framed::with_capacity(socket, Codec::<Outcome>::default(), 64);
        let mut output = pipe::Receiver::from_owned_fd(output.into())?;
        // If this fails, the answer says why.
        socket.send(Launch::Shell(command.into())).await.ok();

        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let mut printed = 0;
        let (mut open, mut answer, mut expiry) = (true, None, std::pin::pin!(sleep(limit)));
        while answer.is_none() && printed <= MAX_OUTPUT_BYTES {
            chunk.clear();
            tokio::select! {
                biased;
                answered = socket.next() => answer = Some(answered),
                () = &mut expiry => break,
                read = output.read_buf(&mut chunk), if open => {
                    open = read? > 0;
                    take(&chunk);
                    printed += chunk.len();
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
        // Closing the pipe kills a background process at its next write, which only a flood earns.
        let is_flood = printed > MAX_OUTPUT_BYTES;
        tokio::spawn(async move {
            while printed <= MAX_OUTPUT_BYTES
                && let Ok(length @ 1..) = output.read(&mut chunk).await
            {
                printed += length;
            }
        });

        match answer {
            Some(Some(Ok(Outcome::Stopped))) if is_flood => Ok(Outcome::Flooded),
            Some(Some(Ok(outcome))) => Ok(outcome),
            Some(_) => Ok(Outcome::Failed("the shell was killed".into())),
            None => Ok(Outcome::Failed("it could not be stopped".into())),
        }
    }
}
