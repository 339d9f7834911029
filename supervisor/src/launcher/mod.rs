//! The one way to start a process: through the fork server, below a keeper.
//!
//! This folder is the supervisor's Linux-specific part.

mod actor;
mod footprint;
mod keeper;
mod placement;
pub mod presence;
mod secret_commands;
mod strays;
mod survivors;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};
use std::sync::Arc;

use brood_child_host::os::fork_server;
use brood_protocol::keeper::{CommandOrders, Exit, Orders, Report, SandboxSpec, Support};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

pub use self::actor::{LauncherActor, LauncherMessage, ignores_hangup, prepare_process};
pub use self::footprint::private_memory;
pub use self::keeper::KeeperHandle;
pub use self::placement::{Keeper, Launched, Placement, Stream, cannot_start};
pub use self::secret_commands::{resolve_secret, run_for_secret};
use self::strays::KnownPids;
pub use self::survivors::ProcessTag;
use crate::base::service::Service;

/// A fork server that dies takes its unread requests with it. They are safe to send again.
const ATTEMPTS: usize = 3;

/// The most of each stream that [`Launcher::output`] keeps.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Launcher {
    pub service: Service<LauncherMessage>,
    known: Arc<KnownPids>,
    tag: ProcessTag,
}

impl Launcher {
    pub fn new(tag: ProcessTag) -> Self {
        Self { service: Service::new("Launcher"), known: Arc::default(), tag }
    }

    /// Starts a keeper and gives it `orders`, with the descriptors that those call for.
    pub async fn launch(
        &self,
        orders: &Orders,
        mut descriptors: Vec<OwnedFd>,
    ) -> io::Result<KeeperHandle> {
        for _ in 0..ATTEMPTS {
            // The actor may learn of its fork server's death with this still in its mailbox.
            let Ok(server) = self.service.call(LauncherMessage::Socket).await else { continue };
            let (ours, theirs) = socket_pair()?;
            descriptors.insert(0, theirs);
            let request = || fork_server::request_keeper(server.as_fd(), &descriptors);
            let requested = server.async_io(Interest::WRITABLE, request).await;
            descriptors.remove(0);
            if requested.is_ok()
                && let Some(keeper) =
                    KeeperHandle::instruct(ours, orders, Arc::clone(&self.known)).await?
            {
                return Ok(keeper);
            }
            self.service.call(|reply| LauncherMessage::Suspect(server, reply)).await.ok();
        }
        Err(io::Error::other("the fork server keeps dying"))
    }

    /// Makes a sandbox and says how it is confined, or fails as a run in it would.
    pub async fn probe(&self, sandbox: SandboxSpec) -> io::Result<Support> {
        let mut keeper = self.launch(&Orders::Probe(Box::new(sandbox)), Vec::new()).await?;
        let last = keeper.end().await;
        keeper.stop().await;
        match last {
            Some(Report::Probed(support)) => Ok(support),
            Some(Report::Failed(reason)) => Err(io::Error::other(reason)),
            _ => Err(io::Error::other("its keeper was killed")),
        }
    }

    /// Runs a program with no input, to its end or until `stop`. Dropping the future also stops it
    /// and all that it started, but does not wait for that.
    pub async fn output(
        &self,
        command: CommandOrders,
        sandbox: Option<SandboxSpec>,
        stop: &CancellationToken,
    ) -> io::Result<Output> {
        self.filter(command, sandbox, File::open("/dev/null")?, MAX_OUTPUT_BYTES, stop).await
    }

    /// The same with `stdin` as its input, keeping up to `max_bytes` of its stdout.
    pub async fn filter(
        &self,
        command: CommandOrders,
        sandbox: Option<SandboxSpec>,
        stdin: File,
        max_bytes: u64,
        stop: &CancellationToken,
    ) -> io::Result<Output> {
        let (stdout, their_stdout) = io::pipe()?;
        let running = self.redirect(command, sandbox, stdin, their_stdout.into(), stop);
        let (output, stdout) = tokio::join!(running, read_all(stdout, max_bytes));
        Ok(Output { stdout: stdout?, ..output? })
    }

    /// The same, with its stdout going to `stdout`.
    pub async fn redirect(
        &self,
        command: CommandOrders,
        sandbox: Option<SandboxSpec>,
        stdin: File,
        stdout: OwnedFd,
        stop: &CancellationToken,
    ) -> io::Result<Output> {
        let (stderr, their_stderr) = io::pipe()?;
        let stdio = vec![stdin.into(), stdout, their_stderr.into()];
        let orders = Orders::Command { command, sandbox: sandbox.map(Box::new) };
        let mut keeper = self.launch(&orders, stdio).await?;
        let status = async {
            let status = match stop.run_until_cancelled(keeper.end()).await {
                None => Err(io::Error::new(io::ErrorKind::Interrupted, "it was stopped")),
                Some(report) => exit_status(report),
            };
            keeper.stop().await;
            status
        };
        let (status, stderr) = tokio::join!(status, read_all(stderr, MAX_OUTPUT_BYTES));
        Ok(Output { status: status?, stdout: Vec::new(), stderr: stderr? })
    }
}

fn exit_status(last: Option<Report>) -> io::Result<ExitStatus> {
    match last {
        Some(Report::Exited(Exit::Code(code))) => Ok(ExitStatus::from_raw(code << 8)),
        Some(Report::Exited(Exit::Signal(signal))) => Ok(ExitStatus::from_raw(signal)),
        Some(Report::Failed(reason) | Report::Unconfinable(reason)) => {
            Err(io::Error::other(reason))
        }
        Some(Report::Exceeded(_)) => Err(io::Error::other("it took too much memory or processes")),
        _ => Err(io::Error::other("its keeper was killed")),
    }
}

/// Our end, for async use, and an end that blocks, for another process.
fn socket_pair() -> io::Result<(tokio::net::UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((tokio::net::UnixStream::from_std(ours)?, theirs.into()))
}

async fn read_all(reader: io::PipeReader, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?.take(max_bytes);
    reader.read_to_end(&mut bytes).await?;
    Ok(bytes)
}
