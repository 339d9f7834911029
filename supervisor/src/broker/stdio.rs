//! A server that is a process, below a keeper of its own.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::keeper::{CommandOrders, Orders, Report, SandboxSpec};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::ServerFailure;
use crate::base::secrets;
use crate::launcher::{KeeperHandle, Launcher};
use crate::network::{ListGate, Proxy};
use crate::policy::confinement;

/// More is kept than is shown, so that a secret is masked before it is cut.
const KEPT_LOG_BYTES: usize = 64 << 10;
const SHOWN_LOG_BYTES: usize = 1000;

/// A pause after each read, so that a flood slows its writer and not the supervisor.
const LOG_PACE: Duration = Duration::from_millis(1);

/// How long a server whose pipes have closed may take to exit.
const CAUSE_PATIENCE: Duration = Duration::from_secs(1);

pub struct Process {
    pub pid: u32,
    keeper: KeeperHandle,
    log: Arc<Mutex<Vec<u8>>>,
    logger: AbortOnDropHandle<()>,
    _proxy: Option<Proxy>,
}

impl Process {
    /// Also gives the server's stdout and stdin.
    pub async fn start(
        launcher: &Launcher,
        orders: &CommandOrders,
        mut sandbox: Option<Box<SandboxSpec>>,
    ) -> Result<(Self, (Receiver, Sender)), ServerFailure> {
        if let Some(sandbox) = &mut sandbox {
            sandbox.is_guarded = true;
            confinement::own_scratch(sandbox);
        }
        let started = async {
            let ((their_stdin, stdin), (stdout, their_stdout), (stderr, their_stderr)) =
                (io::pipe()?, io::pipe()?, io::pipe()?);
            let mut stdio = vec![their_stdin.into(), their_stdout.into(), their_stderr.into()];
            let listed = sandbox.as_deref_mut().filter(|it| !it.confinement.hosts.is_empty());
            let (_proxy, socket) = listed.map(start_proxy).transpose()?.unzip();
            stdio.extend(socket);
            let command = Orders::Command { command: orders.clone(), sandbox };
            let mut keeper = launcher.launch(&command, stdio).await?;
            let pid = match keeper.report().await {
                Some(Report::Started { pid }) => pid,
                Some(Report::Failed(reason) | Report::Unconfinable(reason)) => {
                    keeper.stop().await;
                    return Err(io::Error::other(reason));
                }
                _ => return Err(io::Error::other("its keeper was killed")),
            };
            let (log, stderr) = (Arc::default(), Receiver::from_owned_fd(stderr.into())?);
            let logger = AbortOnDropHandle::new(tokio::spawn(keep_log(stderr, Arc::clone(&log))));
            let pipes =
                (Receiver::from_owned_fd(stdout.into())?, Sender::from_owned_fd(stdin.into())?);
            Ok((Self { pid, keeper, log, logger, _proxy }, pipes))
        };
        started.await.map_err(|error| {
            secrets::mask(&format!("`{}` cannot be run: {error}", orders.program.display())).into()
        })
    }

    /// Why its pipes have closed.
    pub async fn cause(&mut self) -> ServerFailure {
        let exit = async {
            let cause = match self.keeper.end().await {
                Some(Report::Exited(exit)) => format!("it {exit}"),
                Some(Report::Failed(reason)) => {
                    format!("it cannot be run: {}", secrets::mask(&reason))
                }
                Some(Report::Exceeded(_)) => "it took too much memory or processes".into(),
                _ => "its keeper was killed".into(),
            };
            timeout(CAUSE_PATIENCE / 2, &mut self.logger).await.ok();
            cause
        };
        timeout(CAUSE_PATIENCE, exit).await.unwrap_or_else(|_| "it closed its stdout".into())
    }

    /// The end of its stderr, masked, as a clause to follow a failure.
    pub fn last_words(&self) -> String {
        let log = secrets::mask(String::from_utf8_lossy(&self.log.lock()).trim()).into_owned();
        match &log[log.ceil_char_boundary(log.len().saturating_sub(SHOWN_LOG_BYTES))..] {
            "" => String::new(),
            end => format!("; its stderr ends: {end}"),
        }
    }

    /// Returns when it is gone, with all that it started.
    pub async fn stop(self) {
        tracing::debug!("the MCP server with pid {} stops{}", self.pid, self.last_words());
        for report in self.keeper.stop().await {
            if let Report::ProtectedChanges(paths) = report {
                tracing::warn!("protected files changed while an MCP server ran: {paths:?}");
            }
        }
    }
}

fn start_proxy(sandbox: &mut SandboxSpec) -> io::Result<(Proxy, OwnedFd)> {
    let setting = "this server's `network` under [sandbox.mcp] in brood's global config".into();
    let gate = ListGate { hosts: sandbox.confinement.hosts.clone(), setting };
    Proxy::start(sandbox, Arc::new(gate))
}

async fn keep_log(mut stderr: Receiver, log: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = Vec::with_capacity(KEPT_LOG_BYTES);
    while stderr.read_buf(&mut chunk).await.is_ok_and(|bytes| bytes > 0) {
        {
            let mut log = log.lock();
            log.append(&mut chunk);
            let excess = log.len().saturating_sub(KEPT_LOG_BYTES);
            log.drain(..excess);
        }
        sleep(LOG_PACE).await;
    }
}
