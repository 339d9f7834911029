//! The supervisor's side of a run's files: what a new Pod is sent, and the way back for its work.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_child_host::common::Reach;
use brood_protocol::api::Error;
use brood_protocol::link::CallNumber;
use brood_protocol::snapshot::Snapshot;
use ignore::WalkBuilder;
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use super::wire::{self, Answer, Request};
use crate::base::panics;
use crate::cluster::channel::Channel;
use crate::cluster::failure;
use crate::cluster::link::Link;
use crate::policy::RunSpec;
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
    /// The call after which the Pod is to send its changes.
    expected: Option<CallNumber>,
}

enum Step {
    Expect(CallNumber),
    Fetch(Option<CallNumber>),
    Push,
    Download { request: Box<Request>, max_bytes: u64, to: PathBuf },
}

impl PodFiles {
    pub fn new(link: Link, channel: Channel<Answer>, replica: Replica) -> Arc<Self> {
        let exchange = Exchange { channel, replica, expected: None };
        Arc::new(Self { link, exchange: Mutex::new(Ok(exchange)) })
    }

    pub async fn is_lost(&self) -> bool {
        self.link.is_lost().await
    }

    /// Has the Pod send its changes along with this call's output. A failure shows in the fetch.
    pub async fn expect(self: Arc<Self>, call: CallNumber) {
        self.take(Step::Expect(call)).await.ok();
    }

    /// Brings what has changed in the Pod to the worktree here, and says what it had to leave out.
    /// `after` is the call that has just ended.
    pub async fn fetch(
        self: Arc<Self>,
        after: Option<CallNumber>,
    ) -> Result<Option<String>, Error> {
        self.take(Step::Fetch(after)).await
    }

    /// Sends what has changed here.
    pub async fn push(self: Arc<Self>) -> Result<(), Error> {
        self.take(Step::Push).await.map(drop)
    }

    /// Saves the file that answers `request`, whole or not at all.
    pub(super) async fn download(
        self: Arc<Self>,
        request: Request,
        max_bytes: u64,
        to: PathBuf,
    ) -> Result<(), Error> {
        self.take(Step::Download { request: request.into(), max_bytes, to }).await.map(drop)
    }

    /// The full names of the run's other branches, its tags and its stashes.
    pub(super) fn kept_refs(&self) -> Vec<String> {
        let state = self.exchange.try_lock();
        state.iter().flat_map(|it| &**it).flat_map(|it| it.replica.kept_refs()).collect()
    }

    /// Gives up the channel, if no exchange has failed or is under way.
    pub(super) fn close(&self) -> Option<Channel<Answer>> {
        let mut state = self.exchange.try_lock().ok()?;
        let exchange = std::mem::replace(&mut *state, Err(failure("its run has ended"))).ok()?;
        exchange.expected.is_none().then_some(exchange.channel)
    }

    /// In a task of its own, so that a cancel cannot leave the worktree half changed.
    async fn take(self: Arc<Self>, step: Step) -> Result<Option<String>, Error> {
        let task = tokio::spawn(async move {
            let mut state = self.exchange.lock().await;
            let exchange = state.as_mut().map_err(|error| error.clone())?;
            exchange.take(step).await.inspect_err(|error| *state = Err(error.clone()))
        });
        task.await.map_err(failure)?
    }
}

impl Exchange {
    async fn take(&mut self, step: Step) -> Result<Option<String>, Error> {
        if let Some(call) = self.expected.take() {
            // As a rule the answer is on its way already.
            self.channel.send(Request::Hurry).await.map_err(failure)?;
            let left_out = self.take_parcel().await?;
            if matches!(step, Step::Fetch(after) if after == Some(call)) {
                return Ok(left_out);
            }
        }
        let (request, packs) = match step {
            Step::Expect(call) => {
                self.expected = Some(call);
                self.channel.send(Request::PackAfter(call)).await.map_err(failure)?;
                return Ok(None);
            }
            Step::Download { request, max_bytes, to } => {
                return self.download(*request, max_bytes, &to).await.map(|()| None);
            }
            Step::Fetch(_) => (Request::Pack, Vec::new()),
            Step::Push => {
                self.replica.pack().await.map(|(it, packs)| (Request::Unpack(it), packs))?
            }
        };
        wire::send_with(&mut self.channel, request, packs).await.map_err(failure)?;
        self.take_parcel().await
    }

    async fn take_parcel(&mut self) -> Result<Option<String>, Error> {
        let Self { channel, replica, .. } = self;
        let parcel = receive_parcel(channel).await?;
        let packs = wire::receive_packs(channel, &parcel, || replica.spool()).await?;
        let refused = replica.unpack(parcel.parts, packs).await?;
        Ok(refused.into_iter().chain(parcel.left_out).reduce(|one, other| one + ", and " + &other))
    }

    async fn download(&mut self, request: Request, max_bytes: u64, to: &Path) -> Result<(), Error> {
        self.channel.send(request).await.map_err(failure)?;
        let bytes = match self.channel.receive().await.map_err(failure)? {
            Answer::File(bytes) if bytes <= max_bytes => bytes,
            other => return Err(unexpected(other)),
        };
        let file = NamedTempFile::new_in(to.with_file_name("")).map_err(failure)?;
        self.channel.receive_file(file.as_file(), bytes).await.map_err(failure)?;
        file.persist(to).map(drop).map_err(failure)
    }
}

/// For a request whose answer says only whether it has been carried out.
pub async fn ask(
    channel: &mut Channel<Answer>,
    request: Request,
    packs: Vec<File>,
) -> Result<(), Error> {
    wire::send_with(channel, request, packs).await.map_err(failure)?;
    receive_parcel(channel).await.map(drop)
}

pub async fn receive_parcel(channel: &mut Channel<Answer>) -> Result<Parcel, Error> {
    match channel.receive().await.map_err(failure)? {
        Answer::Parcel(parcel) => Ok(parcel),
        other => Err(unexpected(other)),
    }
}

fn unexpected(answer: Answer) -> Error {
    match answer {
        Answer::Failed(cause) => failure(format!("in its Pod, {cause}")),
        Answer::Parcel(_) | Answer::File(_) => failure("its Pod sent what was not asked for"),
    }
}

/// The directories that hold a run's skills and attachments.
pub fn resource_directories(snapshot: &Snapshot) -> impl Iterator<Item = PathBuf> {
    let files = snapshot.skills.iter().map(|it| &it.path).chain(&snapshot.confinement.attachments);
    files.filter_map(|file| Some(file.parent()?.into()))
}

/// Sends a run's skills and attachments. Only what it could read here is sent.
pub async fn send_resources(channel: &mut Channel<Answer>, spec: &RunSpec) -> Result<(), Error> {
    let (snapshot, denied) = (&spec.snapshot, spec.denied_files());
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
    let allowed = panics::blocking(list).await?.into_iter().filter(|it| !denied.cover(it));
    for path in allowed.chain(confinement.attachments.iter().cloned()) {
        let Ok((file, _)) = Reach(&confinement).open(&path) else { continue };
        let metadata = file.metadata().map_err(failure)?;
        let (mode, bytes) = (metadata.mode(), metadata.len());
        channel.send(Request::File { path, mode, bytes }).await.map_err(failure)?;
        channel.send_file(file, bytes).await.map_err(failure)?;
    }
    Ok(())
}
