//! Where a run's process is. All that the run needs of it is one byte stream and a keeper.

use std::os::fd::OwnedFd;

use async_trait::async_trait;
use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::keeper::{Orders, Report};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{KeeperHandle, Launcher, socket_pair};

#[async_trait]
pub trait Placement: Send + Sync {
    /// `proxy` is the socket that a sandbox with `has_proxy` calls for.
    async fn start(&self, orders: Orders, proxy: Option<OwnedFd>) -> Result<Launched, Error>;
}

pub struct Launched {
    pub link: Box<dyn Stream>,
    pub keeper: Box<dyn Keeper>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// A keeper and everything below it. Dropping it stops them too, without waiting.
#[async_trait]
pub trait Keeper: Send {
    /// The next report, or `None` once the keeper has exited. It is safe to cancel.
    async fn report(&mut self) -> Option<Report>;

    /// After a failure: what became of the place where it ran, if that is gone.
    async fn loss(&mut self) -> Option<Error> {
        None
    }

    /// Returns when the keeper and everything below it is gone, with the reports not yet read.
    async fn stop(self: Box<Self>) -> Vec<Report>;
}

pub fn cannot_start(error: std::io::Error) -> Error {
    ErrorCode::ChildFailed.with(format!("cannot start its process: {error}"))
}

/// This machine.
#[async_trait]
impl Placement for Launcher {
    async fn start(&self, orders: Orders, proxy: Option<OwnedFd>) -> Result<Launched, Error> {
        let (link, theirs) = socket_pair().map_err(cannot_start)?;
        let descriptors = [theirs].into_iter().chain(proxy).collect();
        let keeper = self.launch(&orders, descriptors).await.map_err(cannot_start)?;
        Ok(Launched { link: Box::new(link), keeper: Box::new(keeper) })
    }
}

#[async_trait]
impl Keeper for KeeperHandle {
    async fn report(&mut self) -> Option<Report> {
        KeeperHandle::report(self).await
    }

    async fn stop(self: Box<Self>) -> Vec<Report> {
        KeeperHandle::stop(*self).await
    }
}
