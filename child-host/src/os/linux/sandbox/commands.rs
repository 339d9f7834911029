//! Starts commands, each below a watcher that can stop all that it started.
//!
//! A command arrives as descriptors: a socket, which carries a [`Launch`] one way and its
//! [`Outcome`] the other, then its stdout, its stderr and perhaps its stdin. Closing the socket
//! stops the command.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use brood_protocol::keeper::{CommandOrders, Environment, Exit, SandboxSpec};
use brood_protocol::link::{read_frame, write_frame};
use nix::errno::Errno;
use nix::sys::prctl;

use super::copy::WorkspaceCopy;
use super::{caches, overlays, packages, pnpm, proxy_variables};
use crate::os::linux::reaper::{GRACE, Reaper};
use crate::os::linux::shell::{Launch, Outcome};
use crate::os::linux::sys;

/// Asks the warden to refresh the overlays, and to answer. Any other byte tells it of a new command.
pub const REFRESH: u8 = 1;

/// What every command starts with.
pub struct Setting<'a> {
    spec: &'a SandboxSpec,
    environment: Environment,
    /// The directories that have an overlay.
    overlaid: Vec<PathBuf>,
}

impl<'a> Setting<'a> {
    pub fn new(spec: &'a SandboxSpec, overlaid: Vec<PathBuf>) -> Self {
        Self { spec, environment: packages::environment(spec), overlaid }
    }

    /// The copy in which shell commands run, if they need one.
    fn copy(&self) -> Option<WorkspaceCopy<'a>> {
        let confinement = &self.spec.confinement;
        (confinement.builds_in_place() && !self.overlaid.contains(&confinement.workspace))
            .then(|| WorkspaceCopy::new(confinement))
    }

    /// Makes the copy and the cache links that a command line needs.
    fn prepare(&self, line: &str) -> io::Result<()> {
        // The handler cannot answer a process that it cannot look into.
        prctl::set_dumpable(true)?;
        caches::link_for(line, self.spec, &self.overlaid);
        self.copy().map_or(Ok(()), |copy| copy.make())
    }

    fn needs_preparing(&self, line: &str) -> bool {
        self.copy().is_some_and(|copy| !copy.exists())
            || caches::to_link(line, self.spec, &self.overlaid).next().is_some()
    }
}

/// Starts the commands that arrive on `requests` and tells the warden of each, until the keeper
/// closes it and they are all gone.
pub fn serve(requests: &OwnedFd, warden: &OwnedFd, setting: &Setting) -> io::Result<()> {
    sys::reap_automatically(true)?;
    prctl::set_child_subreaper(true)?;
    while let Some(command) = sys::receive_descriptors(requests.as_fd())? {
        let socket = command.first().ok_or(Errno::EBADF)?.try_clone()?;
        if overlays::are_shared(&setting.spec.confinement) {
            sys::send_packet(warden.as_fd(), &[REFRESH], &[])?;
            sys::receive_descriptors(warden.as_fd())?;
        }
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
    let stdin = stdin.map_or_else(|| File::open("/dev/null").map(OwnedFd::from), Ok);
    let outcome = stdin.and_then(|stdin| run(&socket, [stdin, stdout, stderr], setting));
    let outcome = outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string()));
    write_frame(&socket, &outcome).is_err().into()
}

fn run(socket: &UnixStream, stdio: [OwnedFd; 3], setting: &Setting) -> io::Result<Outcome> {
    let reaper = Reaper::new()?;
    let wait = |process| match reaper.watch(process, socket.as_fd()) {
        Some(exit) => Outcome::Exited(exit),
        None => {
            reaper.stop_all();
            Outcome::Stopped
        }
    };
    let line = match read_frame(socket).map_err(io::Error::other)? {
        Launch::Program(mut orders) => {
            orders.environment.0.splice(..0, setting.environment.0.iter().cloned());
            // The program's own variables may name the user's proxy, which it cannot reach.
            if setting.spec.has_proxy {
                proxy_variables::add(&mut orders.environment, &setting.spec.confinement.hosts);
            }
            return Ok(wait(sys::spawn(orders, stdio.map(Stdio::from))?));
        }
        Launch::Shell(line) => line,
    };
    // In a process of its own, this can be stopped like the command itself.
    if setting.needs_preparing(&line) {
        let prepare = |mut stderr: Vec<OwnedFd>| {
            let Err(error) = setting.prepare(&line) else { return 0 };
            writeln!(File::from(stderr.remove(0)), "cannot copy the workspace to $TMPDIR: {error}")
                .ok();
            1
        };
        match wait(sys::fork(vec![stdio[2].try_clone()?], prepare)?) {
            Outcome::Exited(Exit::Code(0)) => {}
            failed => return Ok(failed),
        }
    }
    let Setting { spec, overlaid, .. } = setting;
    let (mut cwd, mut environment) = (spec.confinement.cwd.clone(), setting.environment.clone());
    if let Some(copy) = setting.copy() {
        cwd = copy.translate(&cwd);
        copy.translate_all(&mut environment);
    }
    let store = pnpm::Store::select(&line, &cwd, spec, overlaid);
    if let Some(store) = &store {
        store.add_to(&mut environment);
    }
    let args = vec!["-c".into(), "--".into(), line.into()];
    let orders = CommandOrders { program: bash().into(), args, cwd, environment };
    Ok(wait(sys::spawn(orders, stdio.map(Stdio::from))?))
}

fn bash() -> &'static str {
    ["/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"]
        .into_iter()
        .find(|shell| Path::new(shell).exists())
        .unwrap_or("/bin/sh")
}
