//! What a supervisor and a Pod say about a run's files.
//!
//! After the heartbeat, the supervisor opens three streams, in this order: one for these frames,
//! one for the keeper's orders and reports, and the run's link.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use brood_protocol::api::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cluster::channel::Channel;
use crate::cluster::failure;
use crate::runs::worktree::{Origin, Parcel};

/// The most that one parcel may hold.
const MAX_PARCEL_BYTES: u64 = 4 << 30;
const MAX_PARTS: usize = 1000;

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
        origin: Origin,
        parcel: Parcel,
        settings: Settings,
    },
    Unpack(Parcel),
    Pack,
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

/// Only [`Request::Pack`] gets a parcel that has anything in it.
pub type Answer = Result<Parcel, String>;

/// Sends a frame that holds a parcel, and then that parcel's packs.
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
