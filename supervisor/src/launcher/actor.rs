//! The actor that owns the fork server.

use std::io;
use std::process::Child;
use std::sync::Arc;

use brood_child_host::os::fork_server;
use brood_protocol::api::Node;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::net::UnixDatagram;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::Launcher;
use super::strays::{KnownPid, KnownPids};
use crate::base::panics;
use crate::base::service::{Describe, describe, spawn_for};

/// Enough for a thousand runs, each with a keeper, a link and a model connection.
const EXPECTED_DESCRIPTORS: u64 = 4096;

/// A packet socket, which tokio has no type of its own for.
type ServerSocket = Arc<UnixDatagram>;

/// Makes this process fit to be a supervisor. Call it while there is only one thread.
pub fn prepare_process() -> io::Result<()> {
    prctl::set_child_subreaper(true)?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    // Once there are threads, each doubling of the descriptor table stalls for milliseconds.
    let last = most.min(EXPECTED_DESCRIPTORS) as i32 - 1;
    if let Ok(high) = fcntl(io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(last)) {
        nix::unistd::close(high)?;
    }
    Ok(())
}

pub fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & 1 != 0)
}

pub struct LauncherActor;

pub enum LauncherMessage {
    /// Callers send their own requests, so that a busy fork server never holds up this actor.
    Socket(RpcReplyPort<ServerSocket>),
    /// The fork server on this socket lost a request.
    Suspect(ServerSocket, RpcReplyPort<()>),
    /// A child of the supervisor ended: the fork server, or something adopted.
    ChildEnded,
    Describe(RpcReplyPort<Node>),
}

impl Describe for LauncherMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct ForkServer {
    process: Child,
    socket: ServerSocket,
    pid: KnownPid,
    known: Arc<KnownPids>,
    _watching: AbortOnDropHandle<()>,
}

impl Actor for LauncherActor {
    type Msg = LauncherMessage;
    type State = ForkServer;
    type Arguments = Launcher;

    async fn pre_start(
        &self,
        myself: ActorRef<LauncherMessage>,
        Launcher { known, tag, .. }: Launcher,
    ) -> Result<ForkServer, ActorProcessingErr> {
        let mut endings = signal(SignalKind::child())?;
        let _watching = spawn_for(&myself.clone(), async move {
            while endings.recv().await.is_some() {
                myself.cast(LauncherMessage::ChildEnded).ok();
            }
        });
        panics::inject("Launcher start");
        let (process, ours) = fork_server::start()
            .map_err(|error| format!("cannot start the fork server: {error}"))?;
        fcntl(&ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        if let Err(error) = tag.put_on(process.id()) {
            tracing::warn!("processes that outlive their keepers will not be found: {error}");
        }
        let pid = known.enrol(Pid::from_raw(process.id().cast_signed()));
        Ok(ForkServer {
            process,
            socket: Arc::new(UnixDatagram::from_std(ours.into())?),
            pid,
            known,
            _watching,
        })
    }

    async fn handle(
        &self,
        _: ActorRef<LauncherMessage>,
        message: LauncherMessage,
        server: &mut ForkServer,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            LauncherMessage::Socket(reply) => drop(reply.send(Arc::clone(&server.socket))),
            LauncherMessage::Suspect(socket, _) if Arc::ptr_eq(&socket, &server.socket) => {
                return Err("the fork server lost a request".into());
            }
            LauncherMessage::Suspect(_, reply) => drop(reply.send(())),
            LauncherMessage::ChildEnded => {
                if let Some(status) = server.process.try_wait()? {
                    return Err(format!("the fork server ended ({status})").into());
                }
                tokio::spawn(Arc::clone(&server.known).kill_strays());
            }
            LauncherMessage::Describe(reply) => {
                let detail = format!("fork server pid {}", server.pid.get());
                describe(Node::service("Launcher", detail), reply);
            }
        }
        Ok(())
    }
}

impl Drop for ForkServer {
    /// Keepers do not depend on it, so their runs go on.
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
