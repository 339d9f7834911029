//! A Pod's PID 1. The kernel ends all of a container when that exits, so it only waits: for the
//! link's process to arrive, and then for that to go.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::ExitCode;
use std::time::Duration;

use brood_protocol::link::VERSION;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

/// The first argument of PID 1. The second is the supervisor's [`version`].
pub const ARGUMENT: &str = "__pod";

/// The only argument of the process that carries the link.
pub const LINK_ARGUMENT: &str = "__pod-link";

/// The exit code if the versions differ.
pub const OTHER_VERSION: u8 = 3;

/// The exit code if the link's process was killed.
pub const LINK_KILLED: u8 = 4;

/// The exit code if its node has told it to stop.
pub const STOPPED: u8 = 5;

/// A Pod whose supervisor has not come by then ends itself.
pub const ARRIVAL_LIMIT: Duration = Duration::from_secs(60);

/// The link's process may start before PID 1 listens.
const HOLD_ATTEMPTS: usize = 500;
const HOLD_INTERVAL: Duration = Duration::from_millis(10);

pub fn version() -> String {
    format!("{}+link{VERSION}", env!("CARGO_PKG_VERSION"))
}

pub async fn wait(supervisors_version: &str) -> io::Result<ExitCode> {
    if supervisors_version != version() {
        eprintln!("this is brood {}", version());
        return Ok(OTHER_VERSION.into());
    }
    let mut termination = signal(SignalKind::terminate())?;
    let listener = UnixListener::bind_addr(&address()?)?;
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    let held = async {
        let (mut holder, _) = timeout(ARRIVAL_LIMIT, listener.accept()).await??;
        drop(listener);
        io::Result::Ok(holder.read_u8().await.map_or(LINK_KILLED, |_| 0))
    };
    tokio::select! {
        _ = termination.recv() => Ok(STOPPED.into()),
        code = held => Ok(code.map_or(ExitCode::SUCCESS, Into::into)),
    }
}

/// The Pod lives for as long as the result does. Only one process can ever hold it.
pub fn hold() -> io::Result<UnixStream> {
    for _ in 0..HOLD_ATTEMPTS {
        if let Ok(stream) = UnixStream::connect_addr(&address()?) {
            return Ok(stream);
        }
        std::thread::sleep(HOLD_INTERVAL);
    }
    UnixStream::connect_addr(&address()?)
}

/// Ends the Pod, and tells it that nothing was killed.
pub fn release(mut held: UnixStream) -> io::Result<()> {
    held.write_all(&[0])
}

fn address() -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name("brood-pod")
}
