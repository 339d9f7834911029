//! What a supervisor and a Pod say about a run's files.
//!
//! For each run, the supervisor opens three streams, in this order: one for these frames, one for
//! the keeper's orders and reports, and the run's link. Requests are answered in their order.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use brood_protocol::api::Error;
use brood_protocol::link::CallNumber;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cluster::channel::Channel;
use crate::cluster::failure;
use crate::runs::worktree::{Origin, Parcel};

/// The most that one parcel may hold.
const MAX_PARCEL_BYTES: u64 = 4 << 30;
const MAX_PARTS: usize = 1000;

pub const MAX_HOME_BYTES: u64 = 1 << 30;
pub const MAX_LOG_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// A skill's file or an attachment, whose bytes follow. It gets no answer.
    File {
        path: PathBuf,
        mode: u32,
        bytes: u64,
    },
    /// Make the workspace. The parcel's packs follow, as they do wherever one is sent.
    Create {
        origin: Box<Origin>,
        parcel: Parcel,
        settings: Settings,
    },
    Unpack(Parcel),
    Pack,
    /// The same, but only once this call has its output, or at [`Self::Hurry`].
    PackAfter(CallNumber),
    /// It gets no answer of its own.
    Hurry,
    /// An archive of a runner's home, whose bytes follow. It gets no answer.
    Home {
        path: PathBuf,
        bytes: u64,
    },
    /// Answered with an archive of this directory.
    PackHome(PathBuf),
    /// Answered with the end of this file.
    Log(PathBuf),
    /// Empty these volumes, check that nothing of the run is left, and wait for the next.
    Clear(Vec<PathBuf>),
    /// Run git in a sandbox, as a trial.
    Check(Settings),
}

/// The part of `[sandbox]` that holds in a Pod.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub is_enabled: bool,
    /// Names only. The values are the Pod's own.
    pub variables: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// It is empty unless one was asked for, and something has changed.
    Parcel(Parcel),
    /// So many bytes follow.
    File(u64),
    Failed(String),
}

/// Sends a frame, and then the files that it tells of.
pub async fn send_with<In: DeserializeOwned>(
    channel: &mut Channel<In>,
    frame: impl Serialize,
    packs: Vec<File>,
) -> io::Result<()> {
    channel.send(frame).await?;
    for pack in packs {
        let bytes = pack.metadata()?.len();
        channel.send_file(pack, bytes).await?;
    }
    Ok(())
}

pub fn check_size(parcel: &Parcel) -> Result<(), Error> {
    let bytes = parcel.parts.iter().fold(0, |sum, it| it.pack_bytes.saturating_add(sum));
    if bytes > MAX_PARCEL_BYTES || parcel.parts.len() > MAX_PARTS {
        let limit = MAX_PARCEL_BYTES >> 30;
        return Err(failure(format!(
            "its files are over the limit of {limit} GiB or {MAX_PARTS} submodules"
        )));
    }
    Ok(())
}

pub async fn receive_packs<In: DeserializeOwned>(
    channel: &mut Channel<In>,
    parcel: &Parcel,
    spool: impl Fn() -> Result<File, Error>,
) -> Result<Vec<File>, Error> {
    check_size(parcel)?;
    let mut packs = Vec::new();
    for part in &parcel.parts {
        let pack = spool()?;
        channel.receive_file(&pack, part.pack_bytes).await.map_err(failure)?;
        packs.push(pack);
    }
    Ok(packs)
}
