//! Makes keepers by `fork`, which takes a third of the time and a fifth of the memory of `exec`.
//!
//! Every child inherits this process's heap, so it is given nothing but descriptors. A keeper reads
//! its orders from the first of them, after the fork.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use brood_protocol::keeper::Report;
use brood_protocol::link::write_frame;
use nix::sys::prctl;
use nix::unistd::{chdir, setsid};

use super::{keeper, sys};

/// The only argument of a `brood` that is to be a fork server.
pub const ARGUMENT: &str = "__fork-server";

/// Starts a fork server, and gives it with the packet socket for requests. Closing that ends it.
pub fn start() -> io::Result<(Child, OwnedFd)> {
    let (ours, theirs) = sys::packet_pair()?;
    // This path is the running binary even after an upgrade has replaced its file.
    let process = Command::new("/proc/self/exe")
        .arg0("brood")
        .arg(ARGUMENT)
        .env_clear()
        .stdin(theirs)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((process, ours))
}

/// Asks the fork server on `socket` for a keeper. `descriptors` begins with the keeper's socket.
pub fn request_keeper(socket: BorrowedFd<'_>, descriptors: &[OwnedFd]) -> io::Result<()> {
    sys::send_descriptors(socket, descriptors)
}

/// Serves requests from the packet socket on stdin until the supervisor is gone.
pub fn serve() -> io::Result<()> {
    // The supervisor's launcher may have leaked descriptors into it.
    sys::close_inherited()?;
    setsid()?;
    chdir("/")?;
    prctl::set_name(c"brood-forks")?;
    sys::reap_automatically(true)?;

    let requests = io::stdin().as_fd().try_clone_to_owned()?;
    // Stdout is /dev/null. No descendant may keep the socket, or it could ask for keepers.
    nix::unistd::dup2_stdin(io::stdout())?;

    while let Some(descriptors) = sys::receive_descriptors(requests.as_fd())? {
        let Some(control) = descriptors.first() else { continue };
        let control = UnixStream::from(control.try_clone()?);
        if let Err(error) = sys::fork(descriptors, keeper::keep) {
            write_frame(&control, &Report::Failed(format!("cannot fork: {error}"))).ok();
        }
    }
    Ok(())
}
