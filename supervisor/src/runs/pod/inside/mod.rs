//! The Pod's side: it makes the workspace, and has an ordinary keeper carry out the run's orders.

mod files;
mod process;

use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;

use brood_protocol::api::SupervisorId;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use ractor::Actor;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

use self::files::Files;
use self::process::Process;
use super::wire::Answer;
use crate::base::panics;
use crate::base::service::start_failure;
use crate::cluster::channel::Channel;
use crate::cluster::clearing::Baseline;
use crate::cluster::init;
use crate::cluster::link::Link;
use crate::launcher::{Launcher, LauncherActor, ProcessTag, prepare_process};
use crate::runs::worktree::Parcel;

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
    let pod = init::hold()?;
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
    let link = Link::to_supervisor(stdio).await?;
    let launcher = Launcher::new(ProcessTag::of(&SupervisorId::random()));
    let started = Actor::spawn(None, LauncherActor, launcher.clone()).await;
    launcher.service.install(started.map_err(|it| io::Error::other(start_failure(it)))?.0);
    let baseline = Baseline::take()?;
    let work = async { while serve_run(&link, &launcher, &baseline).await.is_ok() {} };
    tokio::select! {
        () = link.closed() => {}
        // The supervisor has given up on the files, and must not take the Pod for lost.
        () = work => link.closed().await,
    }
    init::release(pod)
}

/// Returns when the Pod is ready for another run.
async fn serve_run(link: &Link, launcher: &Launcher, baseline: &Baseline) -> io::Result<()> {
    let (outputs, ended_calls) = mpsc::unbounded_channel();
    let mut files = Files::new(Channel::new(link.accept().await?), launcher.clone(), ended_calls);
    let config = files.until_created().await?;
    let (control, child) = (Channel::new(link.accept().await?), link.accept().await?);
    let process = Process { launcher: launcher.clone(), link: link.clone(), config };
    let keeping = tokio::spawn(process.keep(control, child, outputs));
    let (mut channel, volumes) = files.until_over().await?;
    keeping.abort();
    let baseline = baseline.clone();
    let cleared = panics::blocking(move || baseline.restore(&volumes)).await;
    // After a failure the stream just ends, and the supervisor deletes the Pod.
    cleared.map_err(io::Error::other)??;
    channel.send(Answer::Parcel(Parcel::default())).await
}
