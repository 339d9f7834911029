//! The supervisor's side of a run's files: what a new Pod is sent, and the way back for its work.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use brood_child_host::common::Reach;
use brood_protocol::api::Error;
use brood_protocol::snapshot::Snapshot;
use ignore::WalkBuilder;
use tokio::sync::Mutex;

use super::wire::{self, Answer, Request};
use crate::base::panics;
use crate::cluster::channel::Channel;
use crate::cluster::failure;
use crate::cluster::link::Link;
use crate::runs::worktree::{Parcel, Replica};

/// The files in a run's present Pod.
pub struct PodFiles {
    link: Link,
    /// After a failure, the two sides no longer agree on what they share.
    exchange: Mutex<Result<Exchange, Error>>,
}

struct Exchange {
    channel: Channel<Answer>,
    replica: Replica,
}

#[derive(Clone, Copy)]
enum Direction {
    FromPod,
    ToPod,
}

impl PodFiles {
    pub fn new(link: Link, channel: Channel<Answer>, replica: Replica) -> Arc<Self> {
        Arc::new(Self { link, exchange: Mutex::new(Ok(Exchange { channel, replica })) })
    }

    pub async fn is_lost(&self) -> bool {
        self.link.is_lost().await
    }

    /// Brings what has changed in the Pod to the worktree here, and says what it had to leave out.
    pub async fn fetch(self: Arc<Self>) -> Result<Option<String>, Error> {
        self.exchange(Direction::FromPod).await
    }

    /// Sends what has changed here.
    pub async fn push(self: Arc<Self>) -> Result<(), Error> {
        self.exchange(Direction::ToPod).await.map(drop)
    }

    /// In a task of its own, so that a cancel cannot leave the worktree half changed.
    async fn exchange(self: Arc<Self>, direction: Direction) -> Result<Option<String>, Error> {
        let task = tokio::spawn(async move {
            let mut state = self.exchange.lock().await;
            let exchange = state.as_mut().map_err(|error| error.clone())?;
            exchange.carry_out(direction).await.inspect_err(|error| *state = Err(error.clone()))
        });
        task.await.map_err(failure)?
    }
}

impl Exchange {
    async fn carry_out(&mut self, direction: Direction) -> Result<Option<String>, Error> {
        let Self { channel, replica } = self;
        let (request, packs) = match direction {
            Direction::FromPod => (Request::Pack, Vec::new()),
            Direction::ToPod => {
                replica.pack().await.map(|(it, packs)| (Request::Unpack(it), packs))?
            }
        };
        let parcel = ask(channel, request, packs).await?;
        let packs = wire::receive_packs(channel, &parcel, || replica.spool()).await?;
        replica.unpack(parcel.parts, packs).await?;
        Ok(parcel.left_out)
    }
}

pub async fn ask(
    channel: &mut Channel<Answer>,
    request: Request,
    packs: Vec<std::fs::File>,
) -> Result<Parcel, Error> {
    wire::send_with(channel, request, packs).await.map_err(failure)?;
    channel
        .receive()
        .await
        .map_err(failure)?
        .map_err(|cause| failure(format!("in its Pod, {cause}")))
}

/// The directories that hold a run's skills and attachments.
pub fn resource_directories(snapshot: &Snapshot) -> impl Iterator<Item = PathBuf> {
    let files = snapshot.skills.iter().map(|it| &it.path).chain(&snapshot.confinement.attachments);
    files.filter_map(|file| Some(file.parent()?.into()))
}

/// Sends a run's skills and attachments. Only what it could read here is sent.
pub async fn send_resources(
    channel: &mut Channel<Answer>,
    snapshot: &Snapshot,
) -> Result<(), Error> {
    let confinement = snapshot.full_confinement();
    let skills =
        Vec::from_iter(snapshot.skills.iter().filter_map(|it| it.path.parent()).map(PathBuf::from));
    let list = move || {
        let walk = |skill| {
            WalkBuilder::new(skill)
                .standard_filters(false)
                .filter_entry(|it| it.file_name() != ".git")
                .build()
        };
        Vec::from_iter(skills.into_iter().flat_map(walk).flatten().map(ignore::DirEntry::into_path))
    };
    for path in
        panics::blocking(list).await?.into_iter().chain(confinement.attachments.iter().cloned())
    {
        let Ok((file, _)) = Reach(&confinement).open(&path) else { continue };
        let metadata = file.metadata().map_err(failure)?;
        let (mode, bytes) = (metadata.mode(), metadata.len());
        channel.send(Request::File { path, mode, bytes }).await.map_err(failure)?;
        channel.send_file(file, bytes).await.map_err(failure)?;
    }
    Ok(())
}
