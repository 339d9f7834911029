//! Starts commands, each below a watcher that can stop all that it started.
//!
//! A command arrives as two descriptors: a socket, which carries its text one way and its
//! [`Outcome`] the other, and the pipe for its output. Closing the socket stops the command.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use brood_protocol::keeper::Environment;
use brood_protocol::link::{read_frame, write_frame};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::unistd::Pid;

use crate::linux::reaper::{GRACE, Reaper};
use crate::linux::shell::Outcome;
use crate::linux::sys;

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
fn watch(command: Vec<OwnedFd>, setting: &Setting) -> i32 {
    let Ok([socket, output]) = <[_; 2]>::try_from(command) else { return 1 };
    let socket = UnixStream::from(socket);
    let outcome = run(&socket, output, setting);
    let outcome = outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string()));
    write_frame(&socket, &outcome).is_err().into()
}

fn run(socket: &UnixStream, output: OwnedFd, setting: &Setting) -> io::Result<Outcome> {
    let reaper = Reaper::new()?;
    let text: String = read_frame(socket).map_err(io::Error::other)?;
    let shell = ["/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"]
        .into_iter()
        .find(|shell| Path::new(shell).exists())
        .unwrap_or("/bin/sh");
    let shell = sys::die_with_parent(&mut Command::new(shell))
        .args(["-c", "--", &text])
        .current_dir(setting.cwd)
        .envs(setting.environment.0.iter().cloned())
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(0)
        .spawn()?
        .id();
    Ok(match reaper.watch(Pid::from_raw(shell.cast_signed()), socket.as_fd()) {
        Some(exit) => Outcome::Exited(exit),
        None => {
            reaper.stop_all();
            Outcome::Stopped
        }
    })
}
