//! A runner's private home and its stderr, between its Pod and this machine.
//!
//! The home comes back when the agent's processes are gone, as an archive that only a Pod unpacks.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brood_protocol::api::Error;
use brood_protocol::keeper::Orders;
use ignore::WalkBuilder;

use super::files::PodFiles;
use super::wire::{self, Answer, MAX_HOME_BYTES, MAX_LOG_BYTES, Request};
use crate::cluster::channel::Channel;
use crate::policy::runners;
use crate::runs::RunHandle;

/// It exists only while no Pod has a newer home.
pub fn home_archive(run: &RunHandle) -> PathBuf {
    runners::directory(&run.services().places, &run.id).join("home.tar")
}

pub struct AgentFiles {
    home: PathBuf,
    log: PathBuf,
    archive: PathBuf,
}

impl AgentFiles {
    pub fn of(run: &RunHandle, orders: &Orders) -> Option<Self> {
        let Orders::Agent(agent) = orders else { return None };
        let home = agent.sandbox.confinement.home.clone()?;
        Some(Self { home, log: agent.log.clone(), archive: home_archive(run) })
    }

    pub async fn send(&self, channel: &mut Channel<Answer>) -> io::Result<()> {
        // An earlier Pod's would be taken for this one's.
        fs::remove_file(&self.log).ok();
        let archive = match File::open(&self.archive) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        let request = Request::Home { path: self.home.clone(), bytes: archive.metadata()?.len() };
        wire::send_with(channel, request, vec![archive]).await
    }

    pub async fn fetch_home(&self, files: Arc<PodFiles>) -> Result<(), Error> {
        let request = Request::PackHome(self.home.clone());
        files.download(request, MAX_HOME_BYTES, self.archive.clone()).await
    }

    pub async fn fetch_log(&self, files: Arc<PodFiles>) -> Result<(), Error> {
        files.download(Request::Log(self.log.clone()), MAX_LOG_BYTES, self.log.clone()).await
    }
}

/// Its files, directories and symlinks. A socket or a pipe is of no use without its process.
pub fn pack(home: &Path) -> io::Result<File> {
    let mut archive = tar::Builder::new(BufWriter::new(tempfile::tempfile()?));
    archive.follow_symlinks(false);
    let mut bytes = 0;
    for entry in WalkBuilder::new(home).standard_filters(false).build().skip(1) {
        let path = entry.map_err(io::Error::other)?.into_path();
        let metadata = path.symlink_metadata()?;
        bytes += metadata.len();
        if bytes > MAX_HOME_BYTES {
            return Err(io::Error::other(format!("it is over {} GiB", MAX_HOME_BYTES >> 30)));
        }
        if metadata.is_file() || metadata.is_dir() || metadata.is_symlink() {
            let name = path.strip_prefix(home).map_err(io::Error::other)?;
            archive.append_path_with_name(&path, name)?;
        }
    }
    Ok(archive.into_inner()?.into_inner()?)
}

pub fn unpack(mut archive: File, home: &Path) -> io::Result<()> {
    archive.rewind()?;
    tar::Archive::new(BufReader::new(archive)).unpack(home)
}

/// It is empty if the agent never started.
pub fn end_of_log(log: &Path) -> io::Result<File> {
    let mut end = tempfile::tempfile()?;
    if let Ok(mut log) = File::open(log) {
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(MAX_LOG_BYTES)))?;
        io::copy(&mut log.take(MAX_LOG_BYTES), &mut end)?;
    }
    Ok(end)
}
