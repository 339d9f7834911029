//! The child host's way to its shell sandbox.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use brood_protocol::keeper::Exit;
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

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exited(Exit),
    /// It was stopped, with all that it had started.
    Stopped,
    Failed(String),
}

pub struct Shell {
    keeper: OwnedFd,
}

impl Shell {
    pub fn new(keeper: OwnedFd) -> Self {
        Self { keeper }
    }

    /// Runs a command and hands its output to `take`. It is stopped after `limit`, or once `take`
    /// fails.
    pub async fn run(
        &self,
        command: &str,
        limit: Duration,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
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
        let (mut open, mut taken, mut expiry) = (true, Ok(()), std::pin::pin!(sleep(limit)));
        let mut answer = None;
        while answer.is_none() && taken.is_ok() {
            chunk.clear();
            tokio::select! {
                biased;
                answered = socket.next() => answer = Some(answered),
                () = &mut expiry => break,
                read = output.read_buf(&mut chunk), if open => {
                    open = read? > 0;
                    taken = take(&chunk);
                }
            }
        }
        if answer.is_none() {
            socket.get_mut().shutdown().await.ok();
            answer = timeout(STOP_PATIENCE, socket.next()).await.ok();
        }
        taken?;

        // All that the command wrote is in the pipe by now, so one read of the pipe's size takes
        // it, however fast a background process goes on writing.
        chunk.resize(fcntl(&output, FcntlArg::F_GETPIPE_SZ)?.unsigned_abs() as usize, 0);
        let length = nix::unistd::read(&output, &mut chunk).unwrap_or(0);
        take(&chunk[..length])?;
        // Closing the pipe would kill a background process at its next write.
        tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });

        match answer {
            Some(Some(Ok(outcome))) => Ok(outcome),
            Some(_) => Ok(Outcome::Failed("the shell was killed".into())),
            None => Ok(Outcome::Failed("it timed out, and could not be stopped".into())),
        }
    }
}
