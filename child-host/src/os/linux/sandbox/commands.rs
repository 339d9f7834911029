//! Starts commands, each below a watcher that can stop all that it started.
//!
//! A command arrives as descriptors: a socket, which carries a [`Launch`] one way and its
//! [`Outcome`] the other, then its stdout, its stderr and perhaps its stdin. Closing the socket
//! stops the command.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;

use brood_protocol::keeper::{CommandOrders, Environment};
use brood_protocol::link::{read_frame, write_frame};
use nix::errno::Errno;
use nix::sys::prctl;

use crate::os::linux::reaper::{GRACE, Reaper};
use crate::os::linux::shell::{Launch, Outcome};
use crate::os::linux::sys;

/// What every command starts with.
pub struct Setting<'a> {
    pub cwd: &'a Path,
    pub environment: Environment,
}

/// Starts the commands that arrive on `requests` and tells the warden of each, until the keeper
/// closes it and they are all gone.
pub fn serve(requests: &OwnedFd, warden: &OwnedFd, setting: &Setting) -> io::Result<()> {
    sys::reap_automatically(true)?;
    prctl::set_child_subreaper(true)?;
    while let Some(command) = sys::receive_descriptors(requests.as_fd())? {
        let socket = command.first().ok_or(Errno::EBADF)?.try_clone()?;
        match sys::fork(command, |command| watch(command, setting)) {
            Ok(_) => sys::send_descriptors(warden.as_fd(), &[])?,
            Err(error) => refuse(vec![socket], &error),
        }
    }
    // This process's end would kill them before their grace period is over.
    Reaper::new()?.wait_for_children(2 * GRACE);
    Ok(())
}

/// Answers a command that cannot be started.
pub fn refuse(command: Vec<OwnedFd>, error: &io::Error) {
    if let Some(socket) = command.into_iter().next() {
        write_frame(UnixStream::from(socket), &Outcome::Failed(error.to_string())).ok();
    }
}

/// A watcher's whole life. What a command leaves in the background passes to the process above.
fn watch(mut descriptors: Vec<OwnedFd>, setting: &Setting) -> i32 {
    let stdin = descriptors.drain(descriptors.len().min(3)..).next();
    let Ok([socket, stdout, stderr]) = <[_; 3]>::try_from(descriptors) else { return 1 };
    let socket = UnixStream::from(socket);
    let stdio = [stdin.map_or_else(Stdio::null, Stdio::from), stdout.into(), stderr.into()];
    let outcome = run(&socket, stdio, setting);
    let outcome = outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string()));
    write_frame(&socket, &outcome).is_err().into()
}

fn run(socket: &UnixStream, stdio: [Stdio; 3], setting: &Setting) -> io::Result<Outcome> {
    let reaper = Reaper::new()?;
    let mut orders = match read_frame(socket).map_err(io::Error::other)? {
        Launch::Program(orders) => orders,
        Launch::Shell(line) => CommandOrders {
            program: bash().into(),
            args: vec!["-c".into(), "--".into(), line.into()],
            cwd: setting.cwd.into(),
            environment: Environment::default(),
        },
    };
    orders.environment.0.splice(..0, setting.environment.0.iter().cloned());
    let payload = sys::spawn(orders, stdio)?;
    Ok(match reaper.watch(payload, socket.as_fd()) {
        Some(exit) => Outcome::Exited(exit),
        None => {
            reaper.stop_all();
            Outcome::Stopped
        }
    })
}

fn bash() -> &'static str {
    ["/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"]
        .into_iter()
        .find(|shell| Path::new(shell).exists())
        .unwrap_or("/bin/sh")
}
