//! The Pod's side: it makes the workspace, and has an ordinary keeper carry out the run's orders.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;

use brood_child_host::os::proxy_socket;
use brood_protocol::api::{Error, SupervisorId};
use brood_protocol::keeper::{FileHistory, Orders, Report};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use ractor::Actor;
use tokio::io::copy_bidirectional;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::wire::{self, Answer, Request, Settings};
use crate::base::places::{Places, Project, create_directory};
use crate::base::service::start_failure;
use crate::cluster::channel::Channel;
use crate::cluster::link::{Link, Substream, accept};
use crate::cluster::{failure, init, tunnels};
use crate::config::Config;
use crate::launcher::{Launched, Launcher, LauncherActor, Placement, ProcessTag, prepare_process};
use crate::network::ProxySocket;
use crate::policy::confinement::environment;
use crate::runs::worktree::{Git, Parcel, Replica};

/// `None` unless this process is one of a Pod's two.
pub fn main() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let first = arguments.next().filter(|it| it == init::ARGUMENT || it == init::LINK_ARGUMENT)?;
    let mut run = || {
        prepare_process()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ending = match first == init::ARGUMENT {
            true => runtime
                .block_on(init::wait(&arguments.next().unwrap_or_default().to_string_lossy())),
            false => runtime.block_on(Box::pin(serve())).map(|()| ExitCode::SUCCESS),
        };
        runtime.shutdown_background();
        ending
    };
    Some(run().unwrap_or_else(|error: io::Error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    }))
}

/// Returns when the link has closed, and the Pod ends with it.
async fn serve() -> io::Result<()> {
    let _pod = init::hold()?;
    let (stdin, stdout) =
        (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    for end in [&stdin, &stdout] {
        fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    }
    // A runtime may give sockets in place of pipes, and those work alike.
    let stdio = tokio::io::join(
        pipe::Receiver::from_owned_fd_unchecked(stdin)?,
        pipe::Sender::from_owned_fd_unchecked(stdout)?,
    );
    let (link, mut incoming) = Link::to_supervisor(stdio).await?;
    let launcher = Launcher::new(ProcessTag::of(&SupervisorId::random()));
    let started = Actor::spawn(None, LauncherActor, launcher.clone()).await;
    launcher.service.install(started.map_err(|it| io::Error::other(start_failure(it)))?.0);
    let work = async {
        let mut files = Files {
            channel: Channel::new(accept(&mut incoming).await?),
            launcher,
            config: Config::default(),
            replica: None,
        };
        while files.replica.is_none() {
            files.answer().await?;
        }
        let (control, child) =
            (Channel::new(accept(&mut incoming).await?), accept(&mut incoming).await?);
        tokio::spawn(keep(
            control,
            child,
            files.launcher.clone(),
            files.config.clone(),
            link.clone(),
        ));
        loop {
            files.answer().await?;
        }
    };
    tokio::select! {
        () = link.closed() => {}
        // The supervisor has given up on the files, and must not take the Pod for lost.
        Err::<(), io::Error>(_) = work => link.closed().await,
    }
    Ok(())
}

struct Files {
    channel: Channel<Request>,
    launcher: Launcher,
    config: Config,
    replica: Option<Replica>,
}

impl Files {
    async fn answer(&mut self) -> io::Result<()> {
        let request = self.channel.receive().await?;
        let (answer, packs): (Answer, _) = match self.carry_out(request).await {
            Ok(None) => return Ok(()),
            Ok(Some((parcel, packs))) => (Ok(parcel), packs),
            Err(error) => (Err(error.message), Vec::new()),
        };
        let has_failed = answer.is_err();
        wire::send_with(&mut self.channel, answer, packs).await?;
        if has_failed {
            // The rest of a file may be on its way, and the supervisor reads only once it is sent.
            self.channel.drain().await;
        }
        Ok(())
    }

    async fn carry_out(&mut self, request: Request) -> Result<Option<(Parcel, Vec<File>)>, Error> {
        let spool = || tempfile::tempfile().map_err(failure);
        match (request, &mut self.replica) {
            (Request::File { path, mode, bytes }, _) => {
                let unwritable =
                    |error| failure(format!("{} cannot be written: {error}", path.display()));
                let file = create(&path, mode).map_err(unwritable)?;
                self.channel.receive_file(&file, bytes).await.map_err(unwritable)?;
                return Ok(None);
            }
            (Request::Check(settings), _) => drop(self.git(settings)?.run(&["--version"]).await?),
            (Request::Create { origin, parcel, settings }, _) => {
                let packs = wire::receive_packs(&mut self.channel, &parcel, spool).await?;
                self.replica =
                    Some(Replica::create(self.git(settings)?, origin, parcel, packs).await?);
            }
            (Request::Unpack(parcel), Some(replica)) => {
                let packs = wire::receive_packs(&mut self.channel, &parcel, spool).await?;
                replica.unpack(parcel.parts, packs).await?;
            }
            (Request::Pack, Some(replica)) => return replica.pack().await.map(Some),
            (Request::Unpack(_) | Request::Pack, None) => {
                return Err(failure("there is no workspace"));
            }
        }
        Ok(Some(Default::default()))
    }

    /// Here too a run can write to its repository, so git is confined.
    fn git(&mut self, settings: Settings) -> Result<Git, Error> {
        (self.config.sandbox.enabled, self.config.sandbox.env) =
            (settings.is_enabled, settings.variables);
        let places = Places::from_environment()?;
        let nowhere = Project { cwd: "/tmp/.brood-git".into(), root: "/tmp/.brood-git".into() };
        Git::new(&self.launcher, &places, &self.config, &nowhere, &CancellationToken::new())
    }
}

fn create(path: &Path, mode: u32) -> io::Result<File> {
    create_directory(&path.with_file_name("")).map_err(io::Error::other)?;
    File::options().write(true).create(true).truncate(true).mode(mode & 0o777 | 0o600).open(path)
}

/// Passes a keeper's reports on, until it is gone or the supervisor says to stop it.
async fn keep(
    mut control: Channel<Orders>,
    mut child: Substream,
    launcher: Launcher,
    config: Config,
    link: Link,
) -> io::Result<()> {
    let orders = control.receive().await?;
    let Launched { link: mut host, mut keeper } =
        match launch(orders, &launcher, &config, link).await {
            Ok(launched) => launched,
            Err(error) => return control.send(Report::Failed(error.to_string())).await,
        };
    tokio::spawn(async move { copy_bidirectional(&mut child, &mut host).await });
    loop {
        let report = tokio::select! {
            report = keeper.report() => report,
            _ = control.receive() => None,
        };
        let Some(report) = report else { break };
        control.send(report).await?;
    }
    for report in keeper.stop().await {
        control.send(report).await?;
    }
    control.finish().await;
    Ok(())
}

async fn launch(
    mut orders: Orders,
    launcher: &Launcher,
    config: &Config,
    link: Link,
) -> io::Result<Launched> {
    let Orders::Run(run) = &mut orders else { return Err(io::ErrorKind::Unsupported.into()) };
    let confinement = &run.sandbox.confinement;
    create_directory(&confinement.scratch.with_file_name("")).map_err(io::Error::other)?;
    // The session's directory may hold no tracked file.
    fs::create_dir_all(&confinement.cwd)?;
    run.sandbox.environment = environment::of(confinement, config);
    // Every file has just been written, which is no change that the model has missed.
    run.files = FileHistory { began: SystemTime::now(), seen: Vec::new() };
    let mut proxy = None;
    if run.sandbox.has_proxy {
        let (ours, theirs) = proxy_socket::pair()?;
        tokio::spawn(tunnels::send(ProxySocket::from_std(ours.into())?, link));
        proxy = Some(theirs);
    }
    launcher.start(orders, proxy).await.map_err(io::Error::other)
}
