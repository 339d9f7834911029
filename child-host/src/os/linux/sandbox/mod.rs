//! The sandbox, which a keeper makes for a confined program or for a run's first command, and again
//! if it has died.
//!
//! Landlock and seccomp confine it everywhere. What Landlock cannot see (modes, times, other
//! processes) is out of reach in namespaces of its own, and is otherwise put to a [`syscalls::SyscallHandler`].

mod commands;
mod filter;
mod memory;
mod namespaces;
mod packages;
mod path_rules;
mod probe;
mod sys;
mod syscalls;
mod toolchains;
mod usage;
mod warden;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use brood_protocol::keeper::{Excess, SandboxSpec};
use brood_protocol::link::read_frame;
use nix::unistd::Pid;
pub(super) use probe::probe;
use serde::{Deserialize, Serialize};
pub use toolchains::TOOLCHAIN_VARIABLES;

use super::landlock::Landlock;
use super::processes::Process;
use super::sys::{fork, packet_pair, send_descriptors};
use crate::common::protected::Fingerprints;

/// How a shell is kept from what Landlock does not cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Isolation {
    Namespaces,
    Handler,
    /// The user turned the sandbox off, and Landlock with it.
    None,
}

/// What the keeper is told when a sandbox has been made, or could not be.
#[derive(Serialize, Deserialize)]
enum Made {
    Ready { has_handler: bool },
    NoNamespaces(String),
    Failed(String),
}

/// What a warden tells its keeper.
#[derive(Serialize, Deserialize)]
pub(super) enum Measured {
    /// The bytes that the commands hold now.
    Memory(u64),
    Excess(Excess),
}

/// The keeper's handle.
pub(super) struct Sandbox<'a> {
    spec: &'a SandboxSpec,
    /// Takes what is [`Measured`] to the keeper.
    alarm: OwnedFd,
    requests: Option<OwnedFd>,
    /// From before the first command.
    protected: Option<Fingerprints>,
}

impl<'a> Sandbox<'a> {
    pub fn new(spec: &'a SandboxSpec, alarm: OwnedFd) -> Self {
        Self { spec, alarm, requests: None, protected: None }
    }

    /// Fails if it cannot be made. Only in doubt is it made to find out.
    pub fn check(&mut self) -> io::Result<()> {
        if !self.spec.confinement.unsandboxed && self.need_for_namespaces()?.is_some() {
            self.requests = Some(self.make()?);
        }
        Ok(())
    }

    /// Starts the command that these descriptors stand for, or answers why it cannot.
    pub fn start(&mut self, command: Vec<OwnedFd>) {
        let send = |requests: &OwnedFd| send_descriptors(requests.as_fd(), &command);
        if self.requests.as_ref().is_none_or(|requests| send(requests).is_err())
            && let Err(error) = self.make().and_then(|made| send(self.requests.insert(made)))
        {
            commands::refuse(command, &error);
        }
    }

    /// Lets the sandbox end once it is empty, and gives the protected files as it found them.
    pub fn close(self) -> Option<Fingerprints> {
        self.protected
    }

    /// Why only namespaces will do, if that is so. An error means that not even they will.
    fn need_for_namespaces(&self) -> io::Result<Option<String>> {
        let landlock = Landlock::available(self.spec.max_landlock_abi);
        if !landlock.is_usable() {
            return Err(io::Error::other("this system lacks Landlock 2 (Linux 5.19)"));
        }
        if !sys::has_seccomp() {
            return Err(io::Error::other("this system lacks seccomp"));
        }
        let confinement = &self.spec.confinement;
        // A mount over the root would cover nothing, and be an unmasked copy at `/..`.
        if path_rules::writable(confinement).iter().any(|path| path == Path::new("/")) {
            return Err(io::Error::other(
                "it could write all of /, so work in a narrower directory",
            ));
        }
        let mut exposed = path_rules::secrets_in_reach(confinement).peekable();
        let refusal = |(secret, root): (&Path, &Path)| {
            let (secret, root) = (secret.display(), root.display());
            format!("{secret} cannot be hidden inside {root}, so work in a narrower directory")
        };
        let first = exposed.peek().copied().map(refusal);
        // A file loses its mask when its owner replaces it, and a writer is granted all around it.
        if let Some(file) = exposed.find(|(secret, _)| !confinement.read_only && !secret.is_dir()) {
            return Err(io::Error::other(refusal(file)));
        }
        Ok(if !landlock.covers_truncation() {
            Some("Landlock before Linux 6.2 cannot stop writes".into())
        } else if Process::read(Pid::from_raw(1)).is_none() {
            Some("the `hidepid` of /proc keeps a run's commands from being measured".into())
        } else {
            first
        })
    }

    fn make(&mut self) -> io::Result<OwnedFd> {
        let outcome = if self.spec.confinement.unsandboxed {
            self.attempt(Isolation::None)?
        } else {
            let need = self.need_for_namespaces()?;
            match (self.attempt(Isolation::Namespaces)?, need) {
                ((Made::NoNamespaces(_), _), None) => self.attempt(Isolation::Handler)?,
                ((Made::NoNamespaces(why), _), Some(need)) => {
                    let reason = format!("without user namespaces ({why}), {need}");
                    return Err(io::Error::other(reason));
                }
                (outcome, _) => outcome,
            }
        };
        match outcome {
            (Made::Ready { .. }, requests) => Ok(requests),
            (Made::NoNamespaces(why) | Made::Failed(why), _) => Err(io::Error::other(why)),
        }
    }

    fn attempt(&mut self, isolation: Isolation) -> io::Result<(Made, OwnedFd)> {
        let ((requests, theirs), (made, tell)) = (packet_pair()?, io::pipe()?);
        let descriptors = vec![theirs, tell.into(), self.alarm.try_clone()?];
        fork(descriptors, |descriptors| warden::guard(self.spec, isolation, descriptors))?;
        let confinement = &self.spec.confinement;
        if !confinement.read_only && !confinement.unsandboxed {
            self.protected.get_or_insert_with(|| Fingerprints::take(confinement));
        }
        let died = |_| Made::Failed("the sandbox died as it was made".into());
        Ok((read_frame(made).unwrap_or_else(died), requests))
    }
}
