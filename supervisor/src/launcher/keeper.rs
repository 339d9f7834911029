//! The supervisor's end of one keeper, and the one way to stop a process.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::keeper::{Orders, Report};
use brood_protocol::link::Codec;
use futures_util::{SinkExt, StreamExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::process::{PidfdFlags, pidfd_open};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::time::timeout;
use tokio_util::codec::Framed;

use super::strays::{KnownPid, KnownPids, reap};
use crate::base::{files, panics};

/// A keeper that takes longer than this to stop is itself stuck.
const KEEPER_PATIENCE: Duration = Duration::from_secs(5);

/// A keeper and everything below it. Dropping this stops them too, without waiting.
pub struct KeeperHandle {
    control: Framed<UnixStream, Codec<Report>>,
    keeper: KnownPid,
    /// Which a keeper that is killed cannot remove.
    scratch: Option<PathBuf>,
    clean: bool,
}

impl KeeperHandle {
    /// Gives a new keeper its orders. `None` means that no keeper was made.
    pub(super) async fn instruct(
        control: UnixStream,
        orders: &Orders,
        known: Arc<KnownPids>,
    ) -> io::Result<Option<Self>> {
        let mut control = Framed::with_capacity(control, Codec::default(), 256);
        // If this fails, what the other side said first tells why.
        let sent = control.send(orders).await;
        *control.write_buffer_mut() = Default::default();
        match control.next().await {
            Some(Ok(Report::Keeping { pid })) => {
                sent.map_err(io::Error::other)?;
                let keeper = known.enrol(Pid::from_raw(pid.cast_signed()));
                let scratch = orders.sandbox().map(|it| it.confinement.scratch.clone());
                Ok(Some(Self { control, keeper, scratch, clean: false }))
            }
            Some(Ok(Report::Failed(reason))) => Err(io::Error::other(reason)),
            _ => Ok(None),
        }
    }

    pub fn keeper(&self) -> Pid {
        self.keeper.get()
    }

    /// The next report, or `None` once the keeper has exited. It is safe to cancel.
    pub async fn report(&mut self) -> Option<Report> {
        let report = self.control.next().await?.ok()?;
        self.clean |= report == Report::Clean;
        Some(report)
    }

    /// The report that says that the payload will do no more. It is safe to cancel.
    pub async fn end(&mut self) -> Option<Report> {
        loop {
            match self.report().await {
                Some(Report::Started { .. } | Report::Memory(_)) => {}
                last => return last,
            }
        }
    }

    /// Returns when the keeper and everything below it is gone, with the reports not yet read.
    pub async fn stop(mut self) -> Vec<Report> {
        let (keeper, mut reports) = (self.keeper(), Vec::new());
        self.control.get_mut().shutdown().await.ok();
        let last_words = async {
            while let Some(report) = self.report().await {
                reports.push(report);
            }
        };
        if timeout(KEEPER_PATIENCE, last_words).await.is_err() {
            kill(keeper, Signal::SIGKILL).ok();
        }
        timeout(KEEPER_PATIENCE, vanished(keeper)).await.ok();
        if !self.clean {
            self.keeper.known().kill_strays().await;
            if let Some(scratch) = self.scratch {
                panics::blocking(move || files::remove_tree(&scratch).ok()).await.ok();
            }
        }
        reports
    }
}

/// A process closes its socket a moment before it hands over its children and ends.
async fn vanished(pid: Pid) {
    let process = rustix::process::Pid::from_raw(pid.as_raw())
        .map(|pid| pidfd_open(pid, PidfdFlags::NONBLOCK));
    // tokio has no safe type of its own for such a descriptor, and this one only polls it.
    if let Some(Ok(ending)) =
        process.and_then(Result::ok).map(pipe::Receiver::from_owned_fd_unchecked)
    {
        ending.readable().await.ok();
    }
    // It is the supervisor's own child if the fork server has died.
    reap(pid);
}
