//! Answers the supervisor's requests about one run's files.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use brood_protocol::api::Error;
use brood_protocol::link::CallNumber;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::base::panics;
use crate::base::places::{Places, Project, create_directory, find_program};
use crate::cluster::channel::Channel;
use crate::cluster::failure;
use crate::config::Config;
use crate::launcher::Launcher;
use crate::runs::pod::home;
use crate::runs::pod::wire::{self, Answer, Request, Settings};
use crate::runs::worktree::{Git, Parcel, Replica};

/// An answer, and the files that follow it.
type Reply = (Answer, Vec<File>);

pub struct Files {
    channel: Channel<Request>,
    launcher: Launcher,
    config: Config,
    replica: Option<Replica>,
    /// Each call comes here before its output goes to the supervisor.
    ended_calls: mpsc::UnboundedReceiver<CallNumber>,
    pack_after: Option<CallNumber>,
}

impl Files {
    pub fn new(
        channel: Channel<Request>,
        launcher: Launcher,
        ended_calls: mpsc::UnboundedReceiver<CallNumber>,
    ) -> Self {
        let (config, replica, pack_after) = Default::default();
        Self { channel, launcher, config, replica, ended_calls, pack_after }
    }

    /// Answers until there is a workspace, and gives the settings that came with it.
    pub async fn until_created(&mut self) -> io::Result<Config> {
        while self.replica.is_none() {
            let request = self.channel.receive().await?;
            self.answer(request).await?;
        }
        Ok(self.config.clone())
    }

    /// Answers until the Pod is to be cleared, and gives the volumes to empty.
    pub async fn until_over(mut self) -> io::Result<(Channel<Request>, Vec<PathBuf>)> {
        loop {
            let request = tokio::select! {
                // First, so that an earlier turn's call is never taken for one with its number.
                biased;
                Some(call) = self.ended_calls.recv() => match self.pack_after == Some(call) {
                    true => Request::Hurry,
                    false => continue,
                },
                request = self.channel.receive() => request?,
            };
            match request {
                Request::Clear(volumes) => return Ok((self.channel, volumes)),
                request => self.answer(request).await?,
            }
        }
    }

    async fn answer(&mut self, request: Request) -> io::Result<()> {
        match self.carry_out(request).await {
            Ok(None) => {}
            Ok(Some((answer, files))) => wire::send_with(&mut self.channel, answer, files).await?,
            Err(error) => {
                self.channel.send(Answer::Failed(error.message)).await?;
                // The rest of a file may be on its way, and the supervisor reads only once it is sent.
                self.channel.drain().await;
            }
        }
        Ok(())
    }

    async fn carry_out(&mut self, request: Request) -> Result<Option<Reply>, Error> {
        let spool = || tempfile::tempfile().map_err(failure);
        match (request, &mut self.replica) {
            (Request::File { path, mode, bytes }, _) => {
                let file = create(&path, mode).map_err(unwritable(&path))?;
                self.channel.receive_file(&file, bytes).await.map_err(unwritable(&path))?;
                return Ok(None);
            }
            (Request::Home { path, bytes }, _) => {
                let archive = spool()?;
                self.channel.receive_file(&archive, bytes).await.map_err(failure)?;
                let unpack = move || home::unpack(archive, &path).map_err(unwritable(&path));
                return panics::blocking(unpack).await?.map(|()| None);
            }
            (Request::PackHome(path), _) => return file(move || home::pack(&path)).await,
            (Request::Log(path), _) => return file(move || home::end_of_log(&path)).await,
            (Request::Check(settings), _) => drop(self.git(settings)?.run(&["--version"]).await?),
            (Request::Create { origin, parcel, settings }, _) => {
                let packs = wire::receive_packs(&mut self.channel, &parcel, spool).await?;
                self.replica =
                    Some(Replica::create(self.git(settings)?, *origin, parcel, packs).await?);
            }
            (Request::Unpack(parcel), Some(replica)) => {
                let packs = wire::receive_packs(&mut self.channel, &parcel, spool).await?;
                replica.unpack(parcel.parts, packs).await?;
            }
            (Request::PackAfter(call), _) => {
                self.pack_after = Some(call);
                return Ok(None);
            }
            (Request::Hurry, _) if self.pack_after.take().is_none() => return Ok(None),
            (Request::Pack | Request::Hurry, Some(replica)) => {
                let (parcel, packs) = replica.pack().await?;
                return Ok(Some((Answer::Parcel(parcel), packs)));
            }
            (Request::Unpack(_) | Request::Pack | Request::Hurry, None)
            | (Request::Clear(_), _) => {
                return Err(failure("there is no workspace"));
            }
        }
        Ok(Some((Answer::Parcel(Parcel::default()), Vec::new())))
    }

    /// Here too a run can write to its repository, so git is confined.
    fn git(&mut self, settings: Settings) -> Result<Git, Error> {
        find_program("git").ok_or_else(|| failure("the image has no `git` on its PATH"))?;
        (self.config.sandbox.enabled, self.config.sandbox.env) =
            (settings.is_enabled, settings.variables);
        let places = Places::from_environment()?;
        let nowhere = Project { cwd: "/tmp/.brood-git".into(), root: "/tmp/.brood-git".into() };
        Git::new(&self.launcher, &places, &self.config, &nowhere, &CancellationToken::new())
    }
}

async fn file(
    make: impl FnOnce() -> io::Result<File> + Send + 'static,
) -> Result<Option<Reply>, Error> {
    let file = panics::blocking(make).await?.map_err(failure)?;
    Ok(Some((Answer::File(file.metadata().map_err(failure)?.len()), vec![file])))
}

fn create(path: &Path, mode: u32) -> io::Result<File> {
    create_directory(&path.with_file_name("")).map_err(io::Error::other)?;
    File::options().write(true).create(true).truncate(true).mode(mode & 0o777 | 0o600).open(path)
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| failure(format!("{} cannot be written: {error}", path.display()))
}
